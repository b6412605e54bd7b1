"""The passage of a text that best shows why it was found.

Tantivy's own snippets would quote the folded words, and tokenise all of a long text to find them.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from heapq import nlargest
from itertools import accumulate
from typing import NamedTuple

from headrace.outputs.index.query import Phrase, Terms
from headrace.outputs.index.words import COMPOSING, fold

_LENGTH = 200
_LEAD = 50
_BLOCK = 2000
_MOST_BLOCKS = 100
_MATCHES_AHEAD = 30
_CHARACTER = re.compile(f"(?s).{COMPOSING}*")
_fold_character = lru_cache(maxsize=10_000)(fold)


class _Match(NamedTuple):
    start: int
    end: int
    phrase: Phrase


class Snippets:
    def __init__(self, terms: Terms) -> None:
        self._phrases = list(dict.fromkeys(terms.required + terms.fragments))
        self._clues = [_clues(phrase, terms.spellings) for phrase in self._phrases]

    def of(self, text: str) -> tuple[str, list[tuple[int, int]]]:
        """A snippet, and where in it the query's words are."""
        block = " ".join(self._best_block(text).split())
        matches = self._matches(block)
        start, end = _window(block, matches)
        highlights: list[tuple[int, int]] = []
        for match in matches:
            if start <= match.start < end:
                left, right = match.start - start, min(match.end, end) - start
                if highlights and left <= highlights[-1][1]:
                    left, earlier = highlights.pop()
                    right = max(right, earlier)
                highlights.append((left, right))
        return block[start:end], highlights

    def _best_block(self, text: str) -> str:
        if len(text) <= _BLOCK or not self._phrases:
            return text.lstrip()[:_BLOCK]
        best, most = text[:_BLOCK], 0
        for block in self._likely_blocks(text):
            words = f" {' '.join(fold(block).split())} "
            found = sum(f" {' '.join(phrase)} " in words for phrase in self._phrases)
            if found > most:
                best, most = block, found
            if found == len(self._phrases):
                break
        return best

    def _likely_blocks(self, text: str) -> Iterator[str]:
        """Folding all of a long text is slow, so a plain search for clues says where to look."""
        doubtful, given = [], 0
        for start in range(0, len(text), _BLOCK):
            block = _block(text, start)
            lowered = block.lower()
            count = sum(any(map(lowered.__contains__, clues)) for clues in self._clues)
            if count < len(self._clues):
                doubtful.append((count, -start))
                continue
            yield block
            if (given := given + 1) == _MOST_BLOCKS:
                return
        for _, start in nlargest(_MOST_BLOCKS - given, doubtful):
            yield _block(text, -start)

    def _matches(self, block: str) -> list[_Match]:
        if block.isascii():
            return sorted(self._find(fold(block)))
        # Folding changes lengths, so note where each character went.
        characters = _CHARACTER.findall(block)
        folded = list(map(_fold_character, characters))
        origins = [0, *accumulate(map(len, characters))]
        places = [0, *accumulate(map(len, folded))]

        def original(match: _Match) -> _Match:
            first = bisect_right(places, match.start) - 1
            # Accents fold to nothing, and stay with the letter that they follow.
            after = bisect_right(places, places[bisect_right(places, match.end - 1)]) - 1
            return _Match(origins[first], origins[after], match.phrase)

        return sorted(map(original, self._find("".join(folded))))

    def _find(self, folded: str) -> Iterator[_Match]:
        for phrase in self._phrases:
            if len(phrase) == 1:  # compiling a pattern would cost more than all of its uses
                padded, word, start = f" {folded} ", f" {phrase[0]} ", -1
                while (start := padded.find(word, start + 1)) >= 0:
                    yield _Match(start, start + len(phrase[0]), phrase)
            elif phrase[0] in folded:
                for found in _pattern(phrase).finditer(folded):
                    yield _Match(found.start(), found.end(), phrase)


@lru_cache(maxsize=256)
def _pattern(phrase: Phrase) -> re.Pattern[str]:
    # A pattern that starts with plain text is sought much faster, so it looks behind only then.
    first, *rest = map(re.escape, phrase)
    return re.compile(" +".join([rf"{first}(?<!\S{first})", *rest]) + r"(?!\S)")


def _clues(phrase: Phrase, spellings: dict[Phrase, str]) -> set[str]:
    """How the phrase is likely to be written, in lower case."""
    spaced = " ".join(phrase)
    return {spaced, "".join(phrase), spellings.get(phrase, spaced).lower()}


def _block(text: str, start: int) -> str:
    """Blocks overlap, so that no phrase is lost between two, and begin with a whole word."""
    if start and (space := text.rfind(" ", start - _LEAD, start)) >= 0:
        start = space
    return text[start : start + _BLOCK + _LENGTH]


def _window(block: str, matches: list[_Match]) -> tuple[int, int]:
    """The range that holds the most different matches, cut at spaces where there are any."""

    def variety(index: int) -> int:
        reach = matches[index].start + _LENGTH - _LEAD
        following = matches[index : index + _MATCHES_AHEAD]
        return len({match.phrase for match in following if match.end <= reach})

    first = last = 0
    if matches:
        alike = len({match.phrase for match in matches}) == 1
        first, last, _ = matches[0 if alike else max(range(len(matches)), key=variety)]
    start = max(0, min(first - _LEAD, len(block) - _LENGTH))
    if start:
        start = block.find(" ", start - 1, first) + 1 or start
    end = start + _LENGTH
    if end < len(block) and (space := block.rfind(" ", max(last, end - _LEAD), end + 1)) >= 0:
        end = space
    return start, end
