"""The `filter` step: leave documents out by what the source says of them, or by what they hold."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase
from typing import Any

from headrace.model import ConfigError, Document, Ref, Skip, Step
from headrace.model.globs import anchored, matcher


class Filter(Step):
    """Keeps the documents that pass every rule given.

    Rules on type, size, URL, id and date judge the source document, if possible before it is
    fetched, and pass what is unknown. Rules on fields and text judge what reaches the step.
    """

    version = 1
    portable = True

    def __init__(
        self,
        *,
        types: str | list[str] | None = None,
        exclude_types: str | list[str] | None = None,
        urls: str | list[str] | None = None,
        exclude_urls: str | list[str] | None = None,
        ids: str | list[str] | None = None,
        exclude_ids: str | list[str] | None = None,
        min_size: int = 0,
        max_size: int | None = None,
        modified_after: Any = None,  # msgspec cannot convert to `date | datetime`
        modified_before: Any = None,
        where: dict[str, Any] | None = None,
        where_not: dict[str, Any] | None = None,
        min_length: int = 0,
    ) -> None:
        self._types = _Globs("types", types, exclude_types, _matches_type)
        self._urls = _Globs("urls", urls, exclude_urls, fnmatchcase)
        self._ids = _Globs("ids", ids, exclude_ids, _matches_path)
        self._min_size, self._max_size, self._min_length = min_size, max_size, min_length
        self._after = _moment("modified_after", modified_after)
        self._before = _moment("modified_before", modified_before)
        self._where = _choices("where", where or {})
        self._where_not = _choices("where_not", where_not or {})
        self.reads = [f"fields.{name}" for name in self._where | self._where_not]
        if min_length:
            self.reads.append("text")

        for name, value in ("min_size", min_size), ("min_length", min_length):
            if value < 0:
                raise ConfigError(f"{name} must be 0 or more, not {value}")
        if max_size is not None and max_size < min_size:
            raise ConfigError(f"max_size must be at least min_size ({min_size}), not {max_size}")
        if self._after and self._before and self._after >= self._before:
            raise ConfigError("modified_after must be earlier than modified_before")

    def admit(self, ref: Ref) -> None:
        self._types.check(ref.type)
        self._urls.check(ref.url)
        self._ids.check(ref.id)
        if ref.size is not None:
            if ref.size < self._min_size:
                raise Skip(f"filtered: smaller than {self._min_size} bytes")
            if self._max_size is not None and ref.size > self._max_size:
                raise Skip(f"filtered: larger than {self._max_size} bytes")
        if ref.modified is not None:
            if self._after and _zoned(ref.modified) < self._after:
                raise Skip(f"filtered: modified before {self._after.isoformat()}")
            if self._before and _zoned(ref.modified) >= self._before:
                raise Skip(f"filtered: not modified before {self._before.isoformat()}")

    def applies(self, doc: Document) -> bool:
        return bool(self.reads)

    def __call__(self, doc: Document) -> Document:
        for name, wanted in self._where.items():
            if not _holds(doc, name, wanted):
                raise Skip(f"filtered: {name} is not a wanted value")
        for name, unwanted in self._where_not.items():
            if _holds(doc, name, unwanted):
                raise Skip(f"filtered: {name} is an excluded value")
        if self._min_length and len(doc.text.strip()) < self._min_length:
            raise Skip(f"filtered: text shorter than {self._min_length} characters")
        return doc


class _Globs:
    """A pair of settings, such as `types` and `exclude_types`."""

    def __init__(
        self,
        setting: str,
        include: str | list[str] | None,
        exclude: str | list[str] | None,
        matches: Callable[[str, str], bool],
    ) -> None:
        if include == []:
            raise ConfigError(f"{setting} is empty, so nothing would pass; list some or remove it")
        self._setting, self._matches = setting, matches
        self._include, self._exclude = _listed(include), _listed(exclude)

    def check(self, value: str) -> None:
        if not value:
            return
        if self._include and not any(self._matches(value, glob) for glob in self._include):
            raise Skip(f"filtered: not in {self._setting}")
        if any(self._matches(value, glob) for glob in self._exclude):
            raise Skip(f"filtered: in exclude_{self._setting}")


def _matches_type(type: str, glob: str) -> bool:
    return fnmatchcase(type.partition(";")[0].strip().lower(), glob.lower())


def _matches_path(path: str, glob: str) -> bool:
    return bool(matcher([anchored(glob)]).match(path.lstrip("/")))


def _moment(setting: str, value: object) -> datetime | None:
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    match value:
        case None:
            return None
        case datetime():
            return _zoned(value)
        case date():
            return datetime.combine(value, time(), UTC)
    raise ConfigError(
        f"{setting} must be a date such as 2024-01-31 or 2024-01-31T09:00:00Z, not {value!r}"
    )


def _zoned(moment: datetime) -> datetime:
    """UTC unless it says otherwise, so that the result is the same on every machine."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _choices(setting: str, rules: Mapping[str, object]) -> dict[str, Sequence[object]]:
    for name, value in rules.items():
        if isinstance(value, dict):
            raise ConfigError(
                f"{setting}.{name} must be a value or a list of values, not a table; "
                "put a field name that holds a dot in quotes"
            )
    return {name: _listed(value) for name, value in rules.items()}


def _holds(doc: Document, field: str, choices: Sequence[object]) -> bool:
    return any(value in choices for value in _listed(doc.fields.get(field)))


def _listed(value: object) -> Sequence[Any]:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)
