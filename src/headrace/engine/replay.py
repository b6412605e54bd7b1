"""Which stored documents are safe to replay."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from headrace.engine.agenda import PAGE
from headrace.engine.job import Definition
from headrace.engine.policy import Policy
from headrace.ledger import Book, Entry
from headrace.model import NOBODY, Item, Notice, Ref
from headrace.model.access import narrowed
from headrace.model.text import escape


def replayable(job: Definition, book: Book) -> Iterator[Item]:
    """A collection that missed a revocation must not bring the readers back."""
    policy = replace(job.policy, mode=job.access_mode)
    refs, left_out = (ref for ref in job.source.scan(None) if isinstance(ref, Ref)), 0
    while page := {escape(ref.id): ref for ref in islice(refs, PAGE)}:
        entries = book.lookup(page).values()
        behind = {entry.id for entry in entries if _too_open(entry, job.replays, policy)}
        left_out += len(behind)
        yield from (ref for id, ref in page.items() if id not in behind)
    if left_out:
        advice = "stored with readers that they have since lost; sync first"
        yield Notice(f"left out {left_out:,} of the documents, {advice}", problem=True)


def _too_open(entry: Entry, store: str, policy: Policy) -> bool:
    stored = entry.deliveries.get(store)
    now = NOBODY if entry.closed or entry.gone else policy.effective(entry.access)
    if stored is None or stored.access == now:
        return False
    return not all(
        sent.access_confirmed and narrowed(sent.access, now) == sent.access
        for sent in stored.records.values()
    )
