"""Results go to standard output and messages to standard error. Users' text stays text."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from headrace.engine.report import Group

# Control characters, and those that break or reorder the text around them.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_STYLES = {"bold": "1", "dim": "2", "match": "1;33"}
_GROUPS_SHOWN = 8


class Styled(str):
    """Text that is safe to print as it is."""


class Terminal:
    def __init__(self) -> None:
        self.json = False
        self.out, self._err = sys.stdout, sys.stderr
        self._colour = self.out.isatty() and not os.environ.get("NO_COLOR")

    def line(self, *pieces: str) -> None:
        """A line of results for people. With --json there are none."""
        if not self.json:
            _write(self.out, "".join(map(_safe, pieces)))

    def data(self, value: object) -> None:
        """A line of results for programs."""
        if self.json:
            from headrace.store.export import json_line

            _write(self.out, json_line(value))

    def note(self, message: str) -> None:
        with suppress(OSError):
            self.out.flush()  # keeps the order when both streams go to one file
        _write(self._err, _safe(message))

    def styled(self, text: str, style: str) -> Styled:
        return Styled(
            f"\x1b[{_STYLES[style]}m{_safe(text)}\x1b[0m" if self._colour else _safe(text)
        )


def grouped_lines(what: str, groups: "list[Group]") -> Iterable[str]:
    for group in groups[:_GROUPS_SHOWN]:
        more = group.count - len(group.ids)
        ending = f" and {more:,} more" if more > 0 else ""
        yield f"  {what} ({group.reason}): {', '.join(group.ids)}{ending}"
    if rest := sum(group.count for group in groups[_GROUPS_SHOWN:]):
        yield f"  {what} for other reasons: {rest:,} more; see --json"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def typable(word: str) -> str:
    """As it would be typed in a shell."""
    from shlex import quote

    return quote(word)


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else "never"


def _safe(text: str) -> str:
    if isinstance(text, Styled):
        return text
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
