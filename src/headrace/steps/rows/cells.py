"""Lines of text to rows of cells."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from headrace.steps.rows.row import LONGEST_ROW, BadRow, too_long


class Line(NamedTuple):
    number: int
    cells: list[str]
    doubtful: bool = False
    """A bad row's quote reached this far, so it may be a piece of that row."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """Up to the last cell that holds anything, since spreadsheets pad their rows."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


def split(text: Iterator[str], separator: str, number: int) -> Iterator[Line | BadRow]:
    """The rows that hold anything, each with the line that it starts on, counted from `number`."""
    csv.field_size_limit(2**31 - 1)  # it can be set only for the whole process
    taken: list[str] = []
    returned: deque[str] = deque()

    def feed() -> Iterator[str]:
        size = 0
        while (line := returned.popleft() if returned else next(text, None)) is not None:
            size = size + len(line) if taken else len(line)
            taken.append(line)
            if size > LONGEST_ROW:
                raise too_long(number)
            yield line
            if taken and returned:  # a quote left open again: no line is to be read a third time
                return

    reached = 0
    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator, skipinitialspace=True, strict=True
            ):
                if any(cells := [cell.strip() for cell in cells]):
                    yield Line(number, cells, number < reached)
                number += len(taken)
                taken.clear()
            return
        except BadRow as bad:
            yield bad
        except csv.Error as error:
            yield BadRow(
                number,
                f"has a quote out of place ({error}); "
                'put the whole cell in quotes, and write "" for a quote within it',
            )
        # An open quote swallows the rows that follow it. Give them back.
        if taken[-1].count('"') % 2:  # then it may have been one cell after all
            reached = max(reached, number + len(taken))
        returned.extendleft(reversed(taken[1:]))
        taken.clear()
        number += 1
