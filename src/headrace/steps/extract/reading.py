"""What every reader takes and gives."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from headrace.model import Skip

# Skips are grouped by their reason, so reasons say nothing about the particular file.
DAMAGED = "damaged"
ENCRYPTED = "encrypted"
UNSUPPORTED = "unsupported format"
NEEDS_OCR = "text in images is read only with ocr = true"
TOO_LARGE = "larger than max_size"
TOO_DEEP = "nested deeper than max_depth"
TOO_MANY = "more parts than max_parts"
EXPANDS_TOO_FAR = "expands too far"

# Real documents expand some twentyfold and bombs a thousandfold; small files may do as they like.
_GREATEST_RATIO = 200
_HARMLESS_SIZE = 32 << 20
# Likewise for members: even an empty one takes some bytes, unless archives repeat one another.
_LEAST_PER_PART = 8
_HARMLESS_PARTS = 10_000


class Settings(Struct, frozen=True):
    """The arguments of `Extract`."""

    ocr: bool
    western: bool
    max_size: int
    max_depth: int
    max_parts: int
    max_expanded: int


class Budget(Struct, gc=False):
    """What one source document has unpacked so far, at every depth together."""

    settings: Settings
    packed: int
    expanded: int = 0
    parts: int = 0

    @property
    def room(self) -> int:
        plausible = max(_HARMLESS_SIZE, _GREATEST_RATIO * self.packed)
        return min(plausible, self.settings.max_expanded) - self.expanded

    def spend(self, size: int) -> None:
        if size > self.room:
            raise Skip(EXPANDS_TOO_FAR)
        self.expanded += max(size, 0)

    def count_part(self) -> None:
        if self.parts >= self.settings.max_parts:
            raise Skip(TOO_MANY)
        if self.parts >= max(_HARMLESS_PARTS, self.packed // _LEAST_PER_PART):
            raise Skip(EXPANDS_TOO_FAR)
        self.parts += 1


class File(Struct, gc=False):
    """A source document, or a file found inside one."""

    data: bytes
    type: str
    settings: Settings
    budget: Budget
    charset: str | None = None
    """As declared by what holds the file."""
    hint: str = ""
    """What `type` was before the bytes were looked at."""


class Member(Struct):
    """A file inside another, which is unpacked only if the limits allow."""

    name: str
    size: int
    unpack: Callable[[], bytes]
    type: str = ""
    charset: str | None = None

    @classmethod
    def of(cls, name: str, data: bytes, type: str = "", charset: str | None = None) -> "Member":
        return cls(name, len(data), lambda: data, type, charset)


class Reading(Struct):
    """What a reader found in a file."""

    type: str
    text: str = ""
    title: str = ""
    fields: dict[str, Any] = {}
    members: Iterable[Member] = ()
    skipped: list[tuple[str, str]] = []
    """The name of each member or page that was left out, and the reason."""

    def describe(self, title: str | None = None, **fields: object) -> None:
        """Take the title and those fields that are known."""
        self.title = one_line(title or "") or self.title
        for name, value in fields.items():
            if value := one_line(value) if isinstance(value, str) else value:
                self.fields[name] = value


def is_hidden(path: str) -> bool:
    """Whether an archive's member is a dot file, lies in a dot folder, or is macOS's own."""
    names = (name for name in path.split("/") if name not in (".", ".."))
    return any(name.startswith(".") or name == "__MACOSX" for name in names)


def one_line(text: str) -> str:
    return " ".join(text.replace("\0", "").split())


def paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, texts)))


def heading(text: str, level: int = 1) -> str:
    text = one_line(text)
    return f"{'#' * min(max(level, 1), 6)} {text}" if text else ""


def iso_date(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat((text or "").strip())
    except ValueError:
        return None


def windows_date(ticks: int) -> datetime | None:
    """A FILETIME. Writers that keep no date put zero or rubbish there."""
    plausible = 10**17 < ticks < 10**18
    start = datetime(1601, 1, 1, tzinfo=UTC)
    return start + timedelta(microseconds=ticks // 10) if plausible else None
