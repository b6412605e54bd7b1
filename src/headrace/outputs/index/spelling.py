"""Did you mean. Only the records in a searcher's view and scope have any say in the answer."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from tantivy import Query

from headrace.outputs.index import dictionary
from headrace.outputs.index.query import parse, reworded
from headrace.outputs.index.ranking import anywhere
from headrace.outputs.index.schema import WEIGHTS
from headrace.outputs.index.snippets import Snippets
from headrace.outputs.index.values import describe_fields
from headrace.outputs.index.view import View
from headrace.outputs.index.words import fold, is_spelled, letters

_LENGTHS = range(3, 41)
_LONG_WORD = 6  # from so many letters on, a word is still recognised after two slips
_MOST_CHECKED = 64
_MOST_CORRECTED = 8
_BLOCK = 128  # an alphabet lies within so many code points


def suggestion(view: View, scope: Query, query: str) -> str | None:
    """The query, with each word that no record has replaced by the likeliest that some have."""
    terms = parse(query)
    words = dict.fromkeys(word for phrase in terms.required + terms.words for word in phrase)
    unknown = [
        word
        for word in islice(words, _MOST_CHECKED)
        if len(word) in _LENGTHS and is_spelled(word) and not view.top(_having(scope, word), 1)
    ]
    corrections = {
        word: _as_written(view, scope, likeliest)
        for word in unknown[:_MOST_CORRECTED]
        if (likeliest := _likeliest(view, scope, word))
    }
    better = reworded(query, corrections)
    return None if better == query else better


def _likeliest(view: View, scope: Query, word: str) -> str | None:
    slips = set(_one_slip(word))
    found = _commonest(view, scope, filter(is_spelled, slips))
    if found or len(word) < _LONG_WORD:
        return found
    return _commonest(view, scope, _two_slips(word, dictionary.words(view.snapshot, word[0])))


def _commonest(view: View, scope: Query, candidates: Iterable[str]) -> str | None:
    """The one in the most records, and of equals the first in the alphabet."""
    frequency = view.snapshot.searcher.doc_freq
    # Counts over the whole index are free, and spare counting those that cannot win.
    ceilings = {word: sum(frequency(field, word) for field in WEIGHTS) for word in candidates}
    best, most = "", 0
    for word in sorted(ceilings, key=ceilings.__getitem__, reverse=True):
        if ceilings[word] < max(most, 1):
            break
        count = view.count(_having(scope, word))
        if count > most or (count == most and word < best):
            best, most = word, count
    return best or None


def _having(scope: Query, word: str) -> Query:
    return anywhere((word,)).and_must_match(scope)


def _one_slip(word: str) -> Iterator[str]:
    """What the word would be with a letter dropped, added, changed, or swapped with the next."""
    start = ord(word[0]) // _BLOCK * _BLOCK
    alphabet = {*word, *letters(range(start, start + _BLOCK))}
    for place in range(len(word) + 1):
        head, tail = word[:place], word[place:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in alphabet:
            yield head + letter + tail
            yield head + letter + tail[1:]


def _two_slips(word: str, lines: str) -> Iterator[str]:
    """Two slips bring in two new letters at most, which quickly rules out nearly all."""
    own = f"[{re.escape(word)}]*+"
    fitting = rf"^(?=.{{{len(word) - 2},{len(word) + 2}}}$){own}.?{own}.?{own}$"
    return (other for other in re.findall(fitting, lines, re.MULTILINE) if _near(word, other, 2))


def _near(one: str, other: str, slips: int) -> bool:
    if not slips or one == other or abs(len(one) - len(other)) > slips:
        return one == other
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    return (
        _near(one[1:], other[1:], slips - 1)
        or _near(one[1:], other, slips - 1)
        or _near(one, other[1:], slips - 1)
        or (one[:2] == other[1::-1] and _near(one[2:], other[2:], slips - 1))
    )


def _as_written(view: View, scope: Query, word: str) -> str:
    """The word with the accents that it has in some record."""
    ((_, address),) = view.top(Query.const_score_query(_having(scope, word), 0), 1)
    record = view.snapshot.record(address)
    snippets = Snippets(parse(word))
    for text in (record.title, record.text, record.id, *describe_fields(record.fields)[1]):
        snippet, highlights = snippets.of(text)
        for start, end in highlights:
            if fold(written := snippet[start:end].lower()) == word:
                return written
    return word
