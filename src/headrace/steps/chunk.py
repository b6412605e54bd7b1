"""The `chunk` step: split text into parts that mostly survive an edit.

Filling each chunk in turn would move every boundary after an edit. Instead each possible break is
ranked by a hash of the words that follow it, and a stretch that is too long is cut at its highest.
Whether a break is used thus depends on the text near it, not on its distance from the start.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

from xxhash import xxh3_64_hexdigest, xxh32_intdigest

from headrace.model import ConfigError, Document, Produced, Step

_CLOSERS = r"""["'’”»)\]」』）]*+"""
_STOP = rf"[.!?…।؟](?<!\b[^\W\d]\.)(?<!\n\d\.){_CLOSERS}"  # not an initial or a list's number
_WIDE_STOP = rf"[。！？｡]++{_CLOSERS}"  # needs no space after it
_BREAKS = (  # from the best to the worst; the cut comes after the match
    r"\n[^\S\n]*+\n\s*",
    rf"(?:{_STOP}|[。！？｡]{_CLOSERS})[^\S\n]*+\n\s*",
    rf"{_STOP}\s+|{_WIDE_STOP}\s*",
    r"\n\s*",
    r"\s+|[、，；]\s*",
)
_HEADING = r"#{1,6}[ \t]++(?P<heading>\S.*)"
_FENCE = r"`{3,}+[^`\n]*+$|~~~"
# Source code and data, in which `#` starts a comment or a value.
_WITHOUT_HEADINGS = re.compile(
    r"text/(?!plain|(?:x-)?markdown|html|rtf)"
    r"|application/(?:x-)?(?:c?sh|shellscript|python|perl|ruby|tcl|yaml|toml|sql|javascript|csv"
    r"|(?:nd)?jsonl?|xml)\b",
    re.IGNORECASE,
)
_LONGEST_HEADING = 200
_HORIZON = 16  # in chunks: looking no further for the highest break keeps the time linear


class Chunk(Step):
    """Splits text at pages and headings, and where needed at paragraphs, sentences and words."""

    version = 1
    portable = True
    reads = ("text", "type")

    def __init__(self, size: int = 1000, overlap: int = 0) -> None:
        if size < 1:
            raise ConfigError(f"size must be 1 or more characters, not {size}")
        if not 0 <= overlap <= size // 2:
            raise ConfigError(
                f"overlap must be from 0 to half of size ({size // 2}), not {overlap}"
            )
        self.size, self.overlap = size, overlap

    def applies(self, doc: Document) -> bool:
        return bool(doc.text) and not doc.text.isspace()

    def __call__(self, doc: Document) -> Produced:
        if not self.applies(doc):
            return doc
        chunks = []
        seen: Counter[str] = Counter()
        headed = not _WITHOUT_HEADINGS.match(doc.type)
        for section, fields in _sections(doc.text, headed):
            for text in self._texts(section.strip(), headed):
                name = xxh3_64_hexdigest(text.encode(errors="replace"))[:12]
                seen[name] += 1
                part = name if seen[name] == 1 else f"{name}-{seen[name]}"
                chunk = doc.replace(part=part, text=text, content=None, vector=None)
                chunk.fields.update(fields)
                chunks.append(chunk)
        return chunks

    def _texts(self, section: str, headed: bool) -> Iterator[str]:
        room = self.size if len(section) <= self.size else self.size - self.overlap
        # Headings stay with the text after them, unless they would fill much of a chunk.
        headings = re.match(rf"(?:{_HEADING}\s*)+", section) if headed else None
        keep = headings.end() if headings and headings.end() < room // 2 else 0
        start = 0
        for piece in _split(section, room, keep):
            if piece.strip():
                yield (self._lead_in(section, start) + piece).strip()
            start += len(piece)

    def _lead_in(self, section: str, start: int) -> str:
        """The overlap, in whole words if it holds any."""
        if start <= self.overlap:
            return section[:start]
        before = section[start - self.overlap - 1 : start]
        space = re.search(r"\s", before.rstrip())
        return before[space.end() if space else 1 :]


def _sections(text: str, headed: bool) -> Iterator[tuple[str, dict[str, object]]]:
    """The stretches between pages and headings, which no chunk crosses, each with its fields."""
    fields: dict[str, object] = {}
    pages = text.split("\f")
    for number, page in enumerate(pages, start=1):
        if len(pages) > 1:
            fields["page"] = number
        start = body = 0
        for heading in _headings(page) if headed else ():
            if page[body : heading.start()].strip():
                yield page[start : heading.start()], fields.copy()
                start = heading.start()
            body = heading.end()
            fields["heading"] = heading["heading"].strip()[:_LONGEST_HEADING]
        yield page[start:], fields.copy()


def _headings(page: str) -> Iterator[re.Match[str]]:
    in_code = False
    for match in re.finditer(rf"(?m)^(?:{_FENCE}|{_HEADING})", page):
        if match["heading"] is None:
            in_code = not in_code
        elif not in_code:
            yield match


def _split(text: str, room: int, keep: int, level: int = 0) -> Iterator[str]:
    """Pieces that add up to the text and, trailing space aside, fit the room.

    The first `keep` characters stay joined to what follows them.
    """
    if len(text.rstrip()) <= room:
        yield text
    elif level == len(_BREAKS):
        yield from (text[start : start + room] for start in range(0, len(text), room))
    else:
        places = array("q", (match.end() for match in re.finditer(_BREAKS[level], text)))
        for piece in _cut(text, room, places[bisect_right(places, keep) :]):
            yield from _split(piece, room, keep, level + 1)
            keep = 0


def _cut(text: str, room: int, places: "array[int]") -> Iterator[str]:
    """Cut at the highest of the places until each piece fits or has none left."""
    ranks = array("Q", (_rank(text, *span) for span in pairwise(chain(places, [len(text)]))))

    def best(start: int, end: int) -> int | None:
        for margin in max(room // 4, 1), 1:  # leave a small piece only as a last resort
            first = bisect_left(places, start + margin)
            last = bisect_right(places, end - margin)
            if first < last:
                last = bisect_right(places, places[first] + _HORIZON * room, first, last)
                fitting = bisect_right(places, start + room, first, last)
                # Text that repeats itself has ties, which go to the fullest piece.
                order = chain(reversed(range(first, fitting)), range(fitting, last))
                return places[max(order, key=ranks.__getitem__)]
        return None

    start, ends = 0, [len(text)]
    while ends:
        if ends[-1] - start > room and (cut := best(start, ends[-1])):
            ends.append(cut)
        else:
            yield text[start : ends[-1]]
            start = ends.pop()


def _rank(text: str, start: int, end: int) -> int:
    """The words up to the next break decide, so an edit changes few ranks. More settle a tie."""
    following = text[start : start + 200].encode(errors="replace")
    stop = following.find(b".", 12, 96)
    own = following[: max(min(end - start, stop if stop > 0 else 96), 12)]
    return xxh32_intdigest(own) << 32 | xxh32_intdigest(following)
