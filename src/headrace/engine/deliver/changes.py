"""What to send to turn one delivery into another, and what the ledger says meanwhile. All pure."""

from msgspec import Struct
from msgspec.structs import replace

from headrace.engine.process.tasks import Product
from headrace.ledger import Delivery, Sent
from headrace.model import Record, Tokens
from headrace.model.access import narrowed

NOTHING = Delivery()


class Change(Struct, gc=False):
    """The work for one document at one output."""

    after: Delivery | None
    """What the ledger says once it is all durable."""
    puts: list[Record] = []
    deletes: list[str] = []
    access: dict[str, Tokens] = {}
    """Goes first. Where the output cannot set access in place, these keys are deleted."""
    size: int = 0
    cache_keys: list[str] | None = None
    """All the cache entries in use afterwards, if that changes."""
    cache_adds: bool = False
    """They are used besides the earlier ones, which a failed document may need again."""

    @property
    def items(self) -> int:
        return len(self.puts) + len(self.deletes) + len(self.access)


def replacing(
    old: Delivery,
    product: Product,
    access: Tokens,
    stamp: int | None,
    epoch: int,
    *,
    in_place: bool,
) -> Change:
    """Put the records that differ, and delete those that no longer exist."""
    assert product.records is not None
    records: dict[str, Sent] = {}
    change = Change(
        Delivery(
            records,
            epoch,
            stamp,
            product.basis,
            access,
            product.bound,
            product.skipped,
            omitted=product.omitted,
        ),
        size=product.size,
    )
    for record in product.records:
        records[record.key] = Sent(record.part, record.digest, record.access)
        sent = old.records.get(record.key)
        moved = sent is not None and (sent.access != record.access or not sent.access_confirmed)
        differs = sent is None or sent.digest != record.digest or old.epoch != epoch
        if differs or (moved and not in_place):
            change.puts.append(record)
            if sent and moved:  # in case the put fails
                change.access[record.key] = narrowed(sent.access, record.access)
        elif moved:
            change.access[record.key] = record.access
    for key, sent in old.records.items():
        if key not in records:
            change.deletes.append(key)
            if records and old.access != access:  # they stay if a put fails
                change.access[key] = narrowed(sent.access, access)
    return change


def restricting(old: Delivery, access: Tokens, *, current: bool, in_place: bool) -> Change:
    """Apply an access to the records as they are. Unless they are current it can only narrow."""
    if old.access == access:
        return Change(old)
    exact = current and not old.bound
    records, change = dict(old.records), Change(None)
    for key, sent in old.records.items():
        wanted = access if exact else narrowed(sent.access, access)
        if wanted != sent.access or not sent.access_confirmed:
            change.access[key] = wanted
            records[key] = Sent(sent.part, sent.digest, wanted)
    change.after = replace(old, records=records, access=access if exact else None)
    if change.access and not in_place:
        kept = {key: sent for key, sent in records.items() if key not in change.access}
        change.after = replace(change.after, records=kept, stamp=None, basis=None)
    return change


def removing(old: Delivery) -> Change:
    return Change(None, deletes=list(old.records), cache_keys=[])


def removing_part(old: Delivery, part: str) -> Change:
    kept = {key: sent for key, sent in old.records.items() if sent.part != part}
    deletes = [key for key in old.records if key not in kept]
    return Change(replace(old, records=kept, basis=None) if deletes else old, deletes=deletes)


def yielding(old: Delivery, change: Change) -> Change:
    """What is left of a change whose new keys belong to another document: its old keys go."""
    kept = {key: sent for key, sent in old.records.items() if key not in change.deletes}
    access = {key: tokens for key, tokens in change.access.items() if key in kept}
    kept |= {key: Sent(kept[key].part, None, tokens) for key, tokens in access.items()}
    after = replace(old, records=kept, stamp=None, basis=None, access=None)
    return Change(after, deletes=change.deletes, access=access)


def foreseen(old: Delivery, change: Change, epoch: int) -> bool:
    """Whether the ledger needs no intent: it names every key, and since a reset it trusts none."""
    if old.epoch in (0, epoch) or change.access or change.cache_keys:
        return False
    return all(record.key in old.records for record in change.puts)


def intending(old: Delivery, change: Change, *, in_place: bool) -> Delivery:
    """What stays true whichever part of the change reaches the output."""
    records = dict(old.records)
    for key, access in change.access.items():
        sent = records[key]
        digest = sent.digest if in_place else None
        records[key] = Sent(sent.part, digest, narrowed(sent.access, access), False)
    for key in change.deletes:
        records[key] = replace(records[key], digest=None)
    for record in change.puts:
        known = records.get(record.key)
        records[record.key] = (
            replace(known, digest=None) if known else Sent(record.part, None, record.access)
        )
    same_access = change.after is not None and change.after.access == old.access
    access_now = old.access if same_access and not change.access else None
    cached = old.cached or bool(change.cache_keys)
    if change.puts or change.deletes or not in_place:
        # Digests from an earlier epoch stay void: the delivery keeps that epoch until confirmed.
        return Delivery(records, old.epoch, None, None, access_now, old.bound, None, cached)
    return replace(old, records=records, access=access_now, cached=cached)
