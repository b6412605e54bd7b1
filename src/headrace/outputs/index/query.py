"""What a typed query asks for. Only quotes and a leading minus are syntax, so none is invalid."""

import re
from collections.abc import Mapping
from itertools import groupby, pairwise
from typing import TypeAlias

from msgspec import Struct

from headrace.outputs.index.words import UNSPACED, fold

Phrase: TypeAlias = tuple[str, ...]
"""One or more folded words, side by side."""

_LONGEST_QUERY = 10_000
_MOST_TERMS = 64
_QUOTES = '"“”„«»'
_SEPARATORS = rf"\s{_QUOTES},;:!?|()\[\]{{}}<>=，、。；：！？（）「」—"
_TERM = re.compile(
    rf"(?P<minus>(?<!\S)-(?!-))?"
    rf"(?:[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]|(?P<bare>[^{_SEPARATORS}]+))"
)
_WORD = re.compile(rf"[^{_SEPARATORS}!-/:-@\[-`{{-~‘’]+")  # up to any usual punctuation
_FILLERS = re.compile(
    "a|about|an|and|are|as|at|be|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in|is|it"
    "|me|my|of|on|or|our|should|that|the|there|this|to|was|we|were|what|what s|when|where|which"
    "|who|why|will|with|would|you|your"
)


class Terms(Struct):
    words: list[Phrase] = []
    """Each is wanted. One typed word may be several in the index, such as `e-mail`."""
    required: list[Phrase] = []
    excluded: list[Phrase] = []
    wording: Phrase = ()
    """The unquoted words as typed, fillers too. A record that has them so is a better match."""
    spellings: dict[Phrase, str] = {}
    """How each word or phrase was typed."""

    @property
    def fragments(self) -> list[Phrase]:
        """The words, cut up where they may be whole sentences of a script without spaces."""
        pieces = (piece for word in self.words for piece in _fragments(word))
        return list(dict.fromkeys(pieces))[:_MOST_TERMS]


def parse(query: str) -> Terms:
    terms = Terms()
    fillers: list[Phrase] = []
    for found in _TERM.finditer(query[:_LONGEST_QUERY]):
        typed = found["quoted"] or found["bare"] or ""
        if not (phrase := tuple(fold(typed).split())):
            continue
        terms.spellings[phrase] = typed
        if found["minus"]:
            terms.excluded.append(phrase)
        elif found["quoted"]:
            terms.required.append(phrase)
        else:
            terms.wording += phrase
            (fillers if _is_filler(typed, phrase) else terms.words).append(phrase)
    if not terms.words and not terms.required:
        terms.words = fillers
    terms.words = list(dict.fromkeys(terms.words))[:_MOST_TERMS]
    terms.wording = terms.wording[:_MOST_TERMS]
    return terms


def sought(query: str) -> str:
    """The query without its exclusions, which in a vector would attract what they name."""
    terms = parse(query)
    if not terms.excluded:
        return query
    if not terms.words and not terms.required:
        return ""
    kept = _TERM.sub(lambda found: "" if found["minus"] else found[0], query[:_LONGEST_QUERY])
    return " ".join(kept.split())


def reworded(query: str, corrections: Mapping[str, str]) -> str:
    """The query as typed, but for some folded words that it seeks."""

    def word(found: re.Match[str]) -> str:
        folded = fold(found[0]).split()
        if corrections.keys().isdisjoint(folded):
            return found[0]
        return "-".join(corrections.get(piece, piece) for piece in folded)

    return _TERM.sub(lambda term: term[0] if term["minus"] else _WORD.sub(word, term[0]), query)


def _is_filler(typed: str, phrase: Phrase) -> bool:
    is_acronym = typed.isupper() and typed not in ("A", "I", "AND", "OR")  # IT, WHO
    return bool(_FILLERS.fullmatch(" ".join(phrase))) and not is_acronym


def _fragments(word: Phrase) -> list[Phrase]:
    pieces: list[Phrase] = []
    for unspaced, group in groupby(word, key=lambda part: bool(UNSPACED.match(part))):
        run = tuple(group)
        pieces += pairwise(run) if unspaced and len(run) > 1 else [run]
    return pieces
