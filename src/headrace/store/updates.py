"""Merging updates into the stored parts of a document.

Applying an update twice gives the same as applying it once, so a crash does no harm.
"""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from headrace.model import Access, ConfigError, Document, Tokens
from headrace.model.access import narrowed, tokens
from headrace.model.document import Mode
from headrace.model.errors import suggest
from headrace.store.fields import values_of

_MODES = [mode for mode in get_args(Mode) if mode != "merged"]
_ATTRIBUTES = ("text", "title", "url", "type")


def check_mode(mode: str) -> None:
    if mode not in _MODES:
        raise ConfigError(f"there is no mode '{mode}'; {suggest(str(mode), _MODES)}")


def updated(stored: Iterable[Document], updates: Iterable[Document]) -> list[Document]:
    """All the parts afterwards. Those that are to go have the mode `delete`."""
    parts = {doc.part: doc.replace(mode="merged") for doc in stored}
    for update in updates:
        if update.mode in ("replace", "merged"):
            parts[update.part] = update.replace(mode="replace")
        elif update.mode == "delete":
            for name in [name for name in parts if within(name, update.part)]:
                parts[name] = Document(update.id, part=name, access=update.access, mode="delete")
        else:
            check_mode(update.mode)
            for name in _targets(parts, update):
                if name not in parts or parts[name].mode == "delete":
                    parts[name] = Document(update.id, part=name, mode="merged")
                _merge(parts[name], update)
            for doc in parts.values():
                if within(doc.part, update.part):
                    access = no_wider(doc.access, update.access)
                    # The update's own object tells the engine that the source's changes apply.
                    doc.access = update.access if access == update.access else access
    return list(parts.values())


def within(part: str, whole: str) -> bool:
    return not whole or part == whole or part.startswith(f"{whole}/")


def no_wider(held: Access | None, given: Access | None) -> Tokens | None:
    """Stored text may lose readers by an update, but never gains any."""
    known = [tokens(access) for access in (held, given) if access is not None]
    return narrowed(known[0], known[-1]) if known else None


def _targets(parts: dict[str, Document], update: Document) -> list[str]:
    """Of a document that was split up, each piece carries the document's fields."""
    if update.part in parts or update.size or update.vector is not None:
        return [update.part]
    pieces = [n for n, doc in parts.items() if within(n, update.part) and doc.mode != "delete"]
    return pieces or [update.part]


def _merge(doc: Document, update: Document) -> None:
    if update.mode == "partial":
        if update.text not in ("", None, doc.text) or update.content not in (None, doc.content):
            doc.vector = None  # it stood for what was there before
        for name in _ATTRIBUTES:
            setattr(doc, name, getattr(update, name) or getattr(doc, name))
        doc.content = doc.content if update.content is None else update.content
        doc.vector = doc.vector if update.vector is None else update.vector
    for name, given in update.replace().fields.items():
        value = _merged_value(doc.fields.get(name), given, update.mode)
        if value is None:
            doc.fields.pop(name, None)
        else:
            doc.fields[name] = value


def _merged_value(held: Any, given: Any, mode: Mode) -> Any:
    if mode == "partial":
        return given
    values = values_of(held)
    if mode == "remove":
        unwanted = set(map(_hashable, values_of(given)))
        kept = [value for value in values if _hashable(value) not in unwanted]
        return held if kept == values else kept or None
    present = set(map(_hashable, values))
    for value in values_of(given):
        if (key := _hashable(value)) not in present:
            present.add(key)
            values.append(value)
    return values or held


def _hashable(value: Any) -> object:
    if isinstance(value, Mapping):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return (
        tuple(map(_hashable, values_of(value))) if isinstance(value, list | tuple | set) else value
    )
