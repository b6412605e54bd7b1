"""What a search returns."""

from collections.abc import Callable, Iterable
from functools import cached_property

from headrace.model import Record


class Hit(Record):
    """A whole record, with how well and where it matches."""

    score: float = 0.0
    """Higher is better. Scores compare only within one search."""
    snippet: str = ""
    """A short passage of the text, as plain text on one line."""
    highlights: list[tuple[int, int]] = []
    """Where the query's words are: each is `snippet[start:end]`."""


class Hits(list[Hit]):
    """A list of hits, best first."""

    def __init__(
        self, hits: Iterable[Hit] = (), suggest: Callable[[], str | None] | None = None
    ) -> None:
        super().__init__(hits)
        self._suggest = suggest

    @cached_property
    def suggestion(self) -> str | None:
        """The query spelled better, if it seems misspelt. It costs nothing until it is read."""
        return self._suggest() if self._suggest else None
