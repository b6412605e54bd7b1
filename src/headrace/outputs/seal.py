"""Telling whether a record is as written, in a store that keeps part of it or rounds its values."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from operator import mul
from typing import Any

from msgspec import Struct, json, to_builtins
from xxhash import xxh3_64_hexdigest

from headrace.model import Record

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")
_NUMBER = re.compile(r"[+-]?\d{1,30}(\.\d{0,30})?([eE][+-]?\d{1,3})?")
_TOLERANCE = 0.005  # above the error of 16-bit floats


class Seal(Struct, omit_defaults=True, gc=False):
    """Stored with a record, as JSON."""

    content: str
    bearing: float | None = None
    key: str = ""
    id: str = ""
    part: str = ""
    digest: str = ""

    def fits(self, content: str, vector: Sequence[float] | None) -> bool:
        if self.bearing is None or not vector:
            return content == self.content and self.bearing is None and not vector
        return content == self.content and abs(bearing(vector) - self.bearing) < _TOLERANCE


class Sealed(Record, gc=False):
    """A record read back, whose seal answers for whatever is missing or rounded."""

    intact: bool = False

    def checksum(self) -> str:
        return self.digest if self.intact else ""

    def checksum_of_content(self) -> str:
        return Record.checksum(self)


def bearing(vector: Sequence[float]) -> float:
    """One number for a vector's direction, which survives scaling to length 1 and rounding."""
    along: float = sum(map(mul, vector, _weights(len(vector))))
    return round(along / (math.hypot(*vector) or 1), 4)


def summary(values: Sequence[object]) -> str:
    """A digest that is blind to what a typed field does to a value.

    It may wrap it in a list, sort the list, turn text into a number or back, or respell a date.
    """
    return xxh3_64_hexdigest(json.encode([sorted(set(_spellings(value))) for value in values]))


def instant(value: object) -> object:
    """A date or its text in UTC, to the millisecond. Anything else is left as it is."""
    text = to_builtins(value)
    if isinstance(text, str) and _DATE.fullmatch(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value


@cache
def _weights(size: int) -> list[float]:
    return [math.sin(n * n) for n in range(1, size + 1)]


def _spellings(value: Any) -> Iterator[str]:
    match value:
        case None | "":
            return
        case bool():
            yield str(value).lower()
        case str() if not _NUMBER.fullmatch(value):
            yield str(instant(value))
        case str() | int() | float() | Decimal():
            with suppress(OverflowError):
                if math.isfinite(number := array("f", [float(value)])[0]):  # JSON has no others
                    yield repr(number + 0.0)
        case list() | tuple():
            for item in value:
                yield from _spellings(item)
        case dict():
            for name, item in value.items():
                yield from (f"{name}={spelling}" for spelling in _spellings(item))
        case _:
            yield from _spellings(to_builtins(value))
