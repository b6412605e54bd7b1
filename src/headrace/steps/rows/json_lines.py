"""JSON Lines: an object on each line."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import DecodeError, json

from headrace.steps.rows.row import LONGEST_ROW, BadRow, Numbered, Row, as_text, damaged, too_long

_NOT_A_NUMBER = re.compile(r"[:,\[] ?(NaN|-?Infinity)[,\]}]")
_decode = json.Decoder(dict[str, Any]).decode


def json_rows(lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, start=1):
        if len(line) > LONGEST_ROW:
            yield too_long(number)
        elif line.strip():
            try:
                yield number, _decode(line)
            except UnicodeError:
                yield damaged(number)
            except (DecodeError, RecursionError) as error:
                odd = _NOT_A_NUMBER.search(line)  # as Python's own json module writes it
                fix = f"write null for {odd[1]}" if odd else "put one object on each line"
                yield BadRow(number, f"is not a JSON object ({error}); {fix}")


def flatten(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Fields are flat: objects give dotted names, and within a list stay JSON."""
    for key, value in row.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            items = (item for item in value if item is not None)
            yield prefix + key, [as_text(i) if isinstance(i, dict | list) else i for i in items]
        elif value is not None:
            yield prefix + key, value
