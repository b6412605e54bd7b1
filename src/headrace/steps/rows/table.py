"""CSV as spreadsheets save it: any separator, and maybe a title above the header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice, tee

from headrace.model import HeadraceError
from headrace.steps.rows.cells import Line, split
from headrace.steps.rows.row import BadRow, Numbered, column_name, require

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50


class Table:
    """`wanted` are columns that the header must have. The rows can be read once."""

    def __init__(
        self, lines: Iterable[str], wanted: list[str], header_line: int | None = None
    ) -> None:
        lines = iter(lines)
        first, self._declared = next(lines, ""), None
        if declared := re.match(r'(?i)"?sep=(.)"?\1*(?=\n)', first):
            first, self._declared = "\n", declared[1]
        (self._text,) = tee(chain([first], lines), 1)  # copies of it read ahead
        self._wanted, self._header_line = wanted, header_line

    def rows(self, separator: str | None = None, usual: str = ",") -> Numbered:
        """Raises if there is no telling the header."""
        separator = self._declared or separator or self._separator(usual)
        sample = self._sample(separator)
        lines = self._lines(self._text, separator)
        found = self._header(sample)
        header = next((line for line in lines if found in (None, line)), None)
        if header is None:
            return
        if isinstance(header, BadRow):
            raise header
        if not self._wanted and not self._header_line:
            _check_title(header, sample)
        names = _names(header)
        require(self._wanted, names, f"the header on line {header.number} has no column")
        for line in lines:
            if isinstance(line, BadRow):
                yield line
            elif line.doubtful and len(line.cells) < len(names):
                yield BadRow(
                    line.number, "may be the rest of a cell above; mend that cell's quotes"
                )
            elif len(line.cells) > len(names) and line.width > len(names):
                doubt = "" if self._wanted else ", or set header_line or separator"
                yield BadRow(
                    line.number,
                    f"has {line.width} cells, but the header on line {header.number} has "
                    f"{len(names)}; put quotes around a cell that holds {separator!r}, "
                    f"or name every column{doubt}",
                )
            elif line.cells != header.cells or len(names) == 1:  # joined files repeat the header
                cells = zip(names, line.cells, strict=False)
                yield line.number, {name: cell for name, cell in cells if cell}

    def _separator(self, usual: str) -> str:
        """The one that gives the wanted columns, makes a table soonest, and then the widest."""
        scores = {}
        for separator in _SEPARATORS:
            sample = self._sample(separator)
            header = self._header(sample)
            if header and header.width > 1:
                is_table = _is_table(header, sample)
                scores[separator] = self._has_wanted(header), is_table, -header.number, header.width
        best = [separator for separator in scores if scores[separator] == max(scores.values())]
        if len(best) > 1:
            raise HeadraceError(
                f"line {-scores[best[0]][2]} could be split at {best[0]!r} or at {best[1]!r}; "
                f"set separator, or start the file with a line such as sep={best[0]}"
            )
        return best[0] if best else usual

    def _has_wanted(self, line: Line) -> bool:
        return bool(self._wanted) and set(self._wanted) <= set(map(column_name, line.cells))

    def _header(self, sample: list[Line]) -> Line | None:
        if self._header_line:
            return sample[0] if sample else None
        for line in filter(self._has_wanted, sample):
            return line
        # A title fills one cell. So does the header of one column, but then no table follows.
        for line in sample:
            if line.width > 1 and _is_table(line, sample):
                return line
            if line.filled > 1:
                break
        return sample[0] if sample else None

    def _sample(self, separator: str) -> list[Line]:
        """The first rows, up to a quote out of place, which a wrong separator brings about."""
        sample = []
        for line in islice(self._lines(copy(self._text), separator), _SAMPLE_ROWS):
            if isinstance(line, BadRow):
                break
            sample.append(line)
        return sample

    def _lines(self, text: Iterator[str], separator: str) -> Iterator[Line | BadRow]:
        start = self._header_line or 1
        return split(islice(text, start - 1, None), separator, start)


def _is_table(header: Line, sample: list[Line]) -> bool:
    fits = [
        len(line.cells) > 1 and line.width <= header.width
        for line in sample
        if line.number > header.number
    ]
    return fits[0] and 2 * sum(fits) >= len(fits) if fits else True


def _check_title(header: Line, sample: list[Line]) -> None:
    """Lone cells right above the header may be a title, or the start of a single column."""
    above = [line for line in sample if line.number < header.number]
    if above and len(above[-1].cells) == 1 and above[-1].number == header.number - 1:
        raise HeadraceError(
            f"the header could be line {above[0].number} or line {header.number}; "
            "set header_line, or name a column in id or text"
        )


def _names(header: Line) -> list[str]:
    cells = enumerate(header.cells[: header.width], start=1)
    names = [column_name(cell) or f"column_{number}" for number, cell in cells]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise HeadraceError(f"line {header.number} has {count} columns named '{name}'; rename one")
    return names
