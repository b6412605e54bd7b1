"""What a search returns."""

from headrace.model import Record


class Hit(Record):
    """A whole record, with how well and where it matches."""

    score: float = 0.0
    """Higher is better. Scores compare only within one search."""
    snippet: str = ""
    """A short passage of the text, as plain text on one line."""
    highlights: list[tuple[int, int]] = []
    """Where the query's words are: each is `snippet[start:end]`."""
