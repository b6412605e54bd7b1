"""A cached step sees only what it reads, so that only what it writes is kept."""

from array import array
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from headrace.engine.process.calls import Outcome
from headrace.engine.process.tasks import Skipped, Trouble
from headrace.model import Document, Stream
from headrace.model.plugins import READABLE
from headrace.store import values
from headrace.store.cache import Cache, Overlay, Written

_WRITABLE = ("text", "title", "url", "type", "content", "vector", "access")


def view(doc: Document, reads: Sequence[str] | None) -> Document:
    """The id and the part are there for messages; they count only if they are declared."""
    seen = Document(doc.id, part=doc.part)
    for name in READABLE if reads is None else reads:
        field = name.removeprefix("fields.")
        if field == name:
            setattr(seen, name, getattr(doc, name))
        elif field in doc.fields:
            seen.fields[field] = doc.fields[field]
    return seen.replace()


def cache_key(step: str, seen: Document, reads: Sequence[str] | None) -> str:
    content = seen.content
    if isinstance(content, Stream):
        hasher = sha256()
        with content.open() as file:
            while piece := file.read(1 << 20):
                hasher.update(piece)
        content = hasher.digest()
    elif content is not None:
        content = sha256(content).digest()
    names = [getattr(seen, name) for name in ("id", "part") if reads is None or name in reads]
    vector = None if seen.vector is None else array("f", seen.vector).tobytes()  # as it is stored
    fields = sorted(seen.fields.items())
    inputs = [step, names, seen.text, seen.title, seen.url, seen.type, content, vector, fields]
    return sha256(values.pack([inputs, seen.access])).hexdigest()[:32]


def keep(
    cache: Cache, step: str, views: Mapping[str, Document], outcomes: Mapping[str, Outcome]
) -> dict[str, Written | Trouble]:
    """Cache what a step made of each view. A failure is never kept."""
    troubles = {key: one for key, one in outcomes.items() if isinstance(one, Trouble)}
    fresh = {}
    try:
        for key, outcome in outcomes.items():
            if isinstance(outcome, Skipped):
                fresh[key] = Written([], outcome.reason)
            elif isinstance(outcome, list):
                fresh[key] = Written([_written(views[key], part) for part in outcome])
        errors = cache.put(fresh)
    except Exception as error:
        errors = dict.fromkeys(outcomes, error)
    for key in fresh.keys() - errors.keys():
        for overlay in fresh[key].parts:
            if overlay.doc.vector is not None:  # as it will come back from the cache
                overlay.doc.vector = array("f", overlay.doc.vector)
    return fresh | {key: Trouble.of(error, step) for key, error in errors.items()} | troubles


def applied(doc: Document, result: Written | Trouble) -> Outcome:
    if isinstance(result, Trouble):
        return result
    if result.skipped is not None:
        return Skipped(result.skipped)
    return [_laid_over(doc, overlay) for overlay in result.parts]


def _written(seen: Document, result: Document) -> Overlay:
    overlay = Overlay(Document("", part=result.part, mode=result.mode), [])
    for name in _WRITABLE:
        before, after = getattr(seen, name), getattr(result, name)
        if _blank(after):
            if not _blank(before):
                overlay.cleared.append(name)
        elif not _same(before, after):
            setattr(overlay.doc, name, after)
    for name, value in result.fields.items():
        if name not in seen.fields or not _same(seen.fields[name], value):
            overlay.doc.fields[name] = value
    overlay.cleared += [f"fields.{name}" for name in seen.fields if name not in result.fields]
    return overlay


def _laid_over(doc: Document, overlay: Overlay) -> Document:
    result = doc.replace(part=overlay.doc.part)
    result.mode = doc.mode if overlay.doc.mode == "replace" else overlay.doc.mode
    result.fields |= overlay.doc.replace().fields
    for name in _WRITABLE:
        value = getattr(overlay.doc, name)
        if not _blank(value) or name in overlay.cleared:
            setattr(result, name, value)
    for name in overlay.cleared:
        if name.startswith("fields."):
            result.fields.pop(name.removeprefix("fields."), None)
    return result


def _blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _same(before: Any, after: Any) -> bool:
    return before is after or (type(before) is type(after) and (before == after) is True)
