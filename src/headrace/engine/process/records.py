"""From the documents at the end of a branch to its records."""

import math
from array import array
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct, json

from headrace.engine.policy import Inherited
from headrace.engine.process.keys import KeyTemplate
from headrace.engine.process.tasks import Product
from headrace.model import Document, HeadraceError, Record, Ref, Tokens
from headrace.model.access import tokens
from headrace.model.record import Payload, default_key
from headrace.model.text import escape, storable

_RECORD_OVERHEAD = 600
FLOAT_SIZE = 32  # as an output gets it
_REASONS = 3
_TEXT = frozenset([str])
_encode = json.Encoder().encode


class Outlet(Struct):
    """What a worker needs to know of an output."""

    name: str
    seed: int
    """Stands for the steps and the output's settings."""
    bound: bool
    """A step may read the access, or the output cannot change it in place."""
    key: KeyTemplate | None
    packer: Callable[[Document], Payload] | None
    checks: list[Callable[[Ref], None]]


def make_records(
    job: str, id: str, docs: list[Document], access: Tokens, outlet: Outlet
) -> Product:
    records: dict[str, Record] = {}
    bound, size, lacking = outlet.bound, 0, False
    for doc in docs:
        lacking |= "skipped" in doc.fields
        if doc.mode == "delete" and not outlet.packer:
            continue
        if doc.mode in ("partial", "append", "remove"):
            raise HeadraceError(f"mode '{doc.mode}' needs a later store step, to merge the update")
        record = Record("", job, id, doc.part and escape(doc.part), access=access)
        if not isinstance(doc.access, Inherited):
            record.access, bound = tokens(doc.access or ()), True
        if outlet.packer:
            record.payload = outlet.packer(doc)
            record.digest = record.payload.digest
            size += record.payload.size
        else:
            size += _fill(record, doc)
        if outlet.key:
            record.key = outlet.key(record)
        elif outlet.packer:  # keys in the order of the listing keep writes to their index local
            record.key = _encode((job, id, record.part)).decode()
        else:
            record.key = default_key(job, id, record.part)
        if record.key in records:
            raise HeadraceError(
                f"two parts have the key '{record.key}'; give each part its own name, "
                "and put {part} in the output's key"
            )
        records[record.key] = record
    size += _RECORD_OVERHEAD * len(records)
    omitted = _omitted(docs) if lacking else None
    return Product(list(records.values()), bound=bound, size=size, omitted=omitted)


def _omitted(docs: list[Document]) -> str | None:
    """Why members were left out, which a step says in the field `skipped` as `name: reason`."""
    reasons: set[str] = set()
    for doc in docs:
        if isinstance(members := doc.fields.get("skipped"), list):
            reasons.update(
                m.rpartition(": ")[2] for m in members if isinstance(m, str) and ": " in m
            )
    return storable("; ".join(sorted(reasons)[:_REASONS])) if reasons else None


def _fill(record: Record, doc: Document) -> int:
    try:
        record.url, record.title = storable(doc.url or ""), storable(doc.title or "")
        record.text = storable(doc.text or "")
    except (AttributeError, TypeError):
        raise HeadraceError("a document's text, title and url must be strings") from None
    record.fields = doc.fields
    try:
        encoded = _encode(doc.fields)
        plain = rb"\u0000" not in encoded and _TEXT.issuperset(map(type, doc.fields))
    except (UnicodeEncodeError, TypeError):
        plain = False
    if not plain:
        record.fields = _cleaned(doc.fields)
        try:
            encoded = _encode(record.fields)
        except TypeError as error:
            raise HeadraceError(
                f"fields must be text, numbers, booleans, dates or lists: {error}"
            ) from None
    if doc.vector is not None and len(doc.vector):
        record.vector = array("f", doc.vector)  # an eighth of the size of a list
        if not math.isfinite(sum(record.vector)):
            raise HeadraceError("its vector holds NaN or infinity")
    record.digest = record.checksum()
    text_size = len(record.text) * (1 if record.text.isascii() else 4)
    return text_size + len(encoded) + FLOAT_SIZE * len(record.vector or ())


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, Mapping):
        return {storable(str(name)): _cleaned(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return _cleaned(value.tolist()) if hasattr(value, "tolist") else value  # as NumPy's have
