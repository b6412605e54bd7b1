"""Putting records in order: by their words, by two rankings at once, and by document."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from tantivy import DocAddress, Occur, Query

from headrace.outputs.index.query import Phrase, Terms
from headrace.outputs.index.schema import SCHEMA, WEIGHTS
from headrace.outputs.index.snapshot import Ranked, Snapshot
from headrace.outputs.index.view import View

Ranking: TypeAlias = Callable[[Query, int], Ranked]
"""Gives the best of the records in a scope, down to a depth."""

EVERYTHING = Query.all_query()
"""The scope without filters, which a ranking need not check."""

_FUSION_DEPTH = 100
_FUSION_DAMPING = 60  # the customary constant of reciprocal rank fusion


def by_words(view: View, terms: Terms, scope: Query, depth: int) -> Ranked:
    """Records with all the words, scoring above 1, and then those with some, scoring below."""
    if not terms.words and not terms.required:
        return []
    base = _syntax(terms)
    if scope is not EVERYTHING:
        base.append((Occur.Must, Query.const_score_query(scope, 0)))
    every = _clauses(Occur.Must, terms.words)
    wording = _clauses(Occur.Should, [terms.wording] if len(terms.wording) > 1 else [])
    complete = view.top(Query.boolean_query(base + every + wording), depth)
    ranked = [(1 + score, address) for score, address in complete]
    fragments = terms.fragments
    if len(ranked) < depth and fragments and len(fragments) + len(terms.required) > 1:
        some = Query.boolean_query(_clauses(Occur.Should, fragments))
        query = Query.boolean_query([*base, (Occur.Should if terms.required else Occur.Must, some)])
        seen = {_place(address) for _, address in complete}
        partial = (hit for hit in view.top(query, depth) if _place(hit[1]) not in seen)
        ranked += [(score / (1 + score), address) for score, address in partial]
    return ranked[:depth]


def obeying(terms: Terms, scope: Query) -> Query:
    """The scope, narrowed by the query's quoted phrases and exclusions."""
    return Query.boolean_query([(Occur.Must, scope), *_syntax(terms)])


def fused(rankings: Iterable[Ranking], scope: Query, depth: int) -> Ranked:
    scores: dict[tuple[int, int], float] = defaultdict(float)
    for ranking in rankings:
        for rank, (_, address) in enumerate(ranking(scope, max(depth, _FUSION_DEPTH)), start=1):
            scores[_place(address)] += 1 / (_FUSION_DAMPING + rank)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:depth]
    return [(scores[place], DocAddress(*place)) for place in best]


def by_document(
    snapshot: Snapshot, ranking: Ranking, scope: Query, limit: int, parts: int
) -> Ranked:
    """The best parts of the best documents, each document's together."""
    depth = (10 if parts > 1 else 2) * limit
    while True:
        ranked = ranking(scope, depth)
        documents = _group(snapshot, ranked)
        if len(ranked) < depth or len(documents) >= limit:
            break
        depth *= 10
    if len(ranked) == depth and parts > 1:  # the winners may have more parts further down
        winners = Query.term_set_query(SCHEMA, "document", list(documents)[:limit])
        ranked = ranking(scope.and_must_match(winners), snapshot.count(winners))
        documents = _group(snapshot, ranked)
    return [part for found in list(documents.values())[:limit] for part in found[:parts]]


def _group(snapshot: Snapshot, ranked: Ranked) -> dict[int, Ranked]:
    documents = defaultdict(list)
    numbers = snapshot.numbers("document", [address for _, address in ranked])
    for number, part in zip(numbers, ranked, strict=True):
        documents[number].append(part)
    return documents


def _place(address: DocAddress) -> tuple[int, int]:
    return address.segment_ord, address.doc


def _syntax(terms: Terms) -> list[tuple[Occur, Query]]:
    return _clauses(Occur.Must, terms.required) + _clauses(Occur.MustNot, terms.excluded)


def _clauses(occur: Occur, phrases: Iterable[Phrase]) -> list[tuple[Occur, Query]]:
    return [(occur, anywhere(phrase)) for phrase in phrases]


def anywhere(phrase: Phrase) -> Query:
    fields = (Query.boost_query(_within(name, phrase), weight) for name, weight in WEIGHTS.items())
    return Query.boolean_query([(Occur.Should, field) for field in fields])


def _within(field: str, phrase: Phrase) -> Query:
    if len(phrase) == 1:
        return Query.term_query(SCHEMA, field, phrase[0], index_option="freq")
    return Query.phrase_query(SCHEMA, field, list(phrase))
