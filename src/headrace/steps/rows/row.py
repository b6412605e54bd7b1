"""A row, and its columns' names."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias
from urllib.parse import quote

from msgspec import json

from headrace.model import HeadraceError
from headrace.model.errors import suggest

LONGEST_ROW = 1 << 25
"""In characters. Without a limit, one open quote would draw a whole file into memory."""

Row: TypeAlias = dict[str, Any]


class BadRow(HeadraceError):
    """A row that cannot be read, though those after it can. Takes its line and a complaint."""

    def __str__(self) -> str:
        return "line {} {}".format(*self.args)


Numbered: TypeAlias = Iterator[tuple[int, Row] | BadRow]
"""Rows, each with the line that it starts on."""


def too_long(line: int) -> BadRow:
    return BadRow(
        line, f"starts a row of over {LONGEST_ROW:,} characters; split it, or close its quote"
    )


def damaged(line: int) -> BadRow:
    return BadRow(line, "has bytes that are not UTF-8, unlike the lines around it; retype them")


def identify(row: Row, columns: list[str], line: int) -> str:
    values = []
    for column in columns:
        if not (value := spell(row, keys_of(row, [column]), "")):
            raise BadRow(line, f"has no '{column}'; fill it in, or choose another id")
        values.append(value)
    return values[0] if len(values) == 1 else ",".join(map(quote, values))


def require(wanted: list[str], present: Iterable[str], complaint: str) -> None:
    known = set(map(column_name, present))
    for column in wanted:
        if column not in known:
            raise HeadraceError(f"{complaint} '{column}'; {suggest(column, known)}")


def keys_of(row: Row, columns: list[str]) -> list[str]:
    """The row's own spelling of those of the columns that it has."""
    keys = (
        column if column in row else next((key for key in row if column_name(key) == column), None)
        for column in columns
    )
    return [key for key in keys if key is not None]


def spell(row: Row, keys: list[str], between: str) -> str:
    values = (row[key] if isinstance(row[key], list) else [row[key]] for key in keys)
    return between.join(", ".join(map(as_text, items)) for items in values)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def column_name(name: str) -> str:
    """`Unit Price`, `unit-price` and `UNIT_PRICE` are one column."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def column_names(setting: str | list[str] | None) -> list[str]:
    return list(map(column_name, [setting] if isinstance(setting, str) else setting or []))
