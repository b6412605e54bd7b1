"""What one searcher may read of a snapshot."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from tantivy import DocAddress, Occur, Query

from headrace.outputs.index.changes import decode_record
from headrace.outputs.index.schema import SCHEMA, any_keyword, number_of
from headrace.outputs.index.snapshot import Ranked, Snapshot
from headrace.outputs.index.values import keyword

_TOKENS_PER_MATCH = 4  # a clause costs as much for so many tokens as checking one match does
_FEW_TOKENS = 8  # which are quicker to follow one by one than to gather into a set
_FIRST_DEPTH = 8  # times the limit


class _Tokens:
    def __init__(self, tokens: tuple[str, ...]) -> None:
        self.names = frozenset(tokens)

    @cached_property
    def numbers(self) -> frozenset[int]:
        """With 0, which a record has unless its access is a single token."""
        return frozenset([0, *map(number_of, self.names)])

    @cached_property
    def clause(self) -> Query:
        if not 0 < len(self.names) <= _FEW_TOKENS:
            return Query.const_score_query(any_keyword("access", self.names), 0)
        terms = (Query.term_query(SCHEMA, "access", keyword(name), "basic") for name in self.names)
        return Query.const_score_query(Query.boolean_query([(Occur.Should, t) for t in terms]), 0)


_prepared = lru_cache(maxsize=32)(_Tokens)


class View:
    """`tokens` are the searcher's, of which a record's access must have one; None sees all."""

    def __init__(self, snapshot: Snapshot, tokens: Sequence[str] | None) -> None:
        self.snapshot = snapshot
        self._tokens = None if tokens is None else _prepared(tuple(tokens))
        # Tantivy compiles a set of tokens anew for each search. With thousands it is quicker to
        # check the access of the best matches, up to so many, and see whether that is enough.
        self._reach = len(tokens or ()) // _TOKENS_PER_MATCH

    def narrow(self, query: Query) -> Query:
        """The query, for readable records only. Its scores stay as they are."""
        return query.and_must_match(self._tokens.clause) if self._tokens else query

    def top(self, query: Query, limit: int) -> Ranked:
        if self._reach >= 2 * limit:
            for depth in sorted({min(_FIRST_DEPTH * limit, self._reach), self._reach}):
                best = self.snapshot.top(query, depth)
                readable = list(islice(self._readable(best), limit))
                if len(readable) == limit or len(best) < depth:
                    return readable
        return self.snapshot.top(self.narrow(query), limit)

    def count(self, query: Query) -> int:
        if self._reach and len(every := self.snapshot.top(query, self._reach)) < self._reach:
            return sum(1 for _ in self._readable(every))
        return self.snapshot.count(self.narrow(query))

    def _readable(self, ranked: Ranked) -> Iterator[tuple[float, DocAddress]]:
        """A number rules a record out cheaply, but only its stored access lets it in."""
        assert self._tokens
        numbers = self.snapshot.numbers("sole_token", [address for _, address in ranked])
        for hit, number in zip(ranked, numbers, strict=True):
            if number in self._tokens.numbers:
                access = decode_record(self.snapshot.entry(hit[1]).record).access
                if not self._tokens.names.isdisjoint(access):
                    yield hit
