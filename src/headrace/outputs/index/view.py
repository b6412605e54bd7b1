"""What one searcher may read of a snapshot."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from tantivy import DocAddress, Query

from headrace.outputs.index.changes import decode_record
from headrace.outputs.index.schema import any_keyword
from headrace.outputs.index.snapshot import Ranked, Snapshot

_TOKENS_PER_READ = 8  # a clause costs as much for so many tokens as reading one record does


class View:
    """`tokens` are the searcher's, of which a record's access must have one; None sees all."""

    def __init__(self, snapshot: Snapshot, tokens: Sequence[str] | None) -> None:
        self.snapshot = snapshot
        self._tokens = None if tokens is None else frozenset(tokens)
        # Tantivy compiles a set of tokens anew for each search. With thousands it is quicker to
        # read the access of the best matches, up to so many, and see whether that is enough.
        self._reach = len(self._tokens or ()) // _TOKENS_PER_READ

    def narrow(self, query: Query) -> Query:
        """The query, for readable records only. Its scores stay as they are."""
        return query if self._tokens is None else query.and_must_match(self._clause)

    def top(self, query: Query, limit: int) -> Ranked:
        if self._reach >= 2 * limit:
            best = self.snapshot.top(query, self._reach)
            readable = list(islice((hit for hit in best if self._may_read(hit[1])), limit))
            if len(readable) == limit or len(best) < self._reach:
                return readable
        return self.snapshot.top(self.narrow(query), limit)

    def count(self, query: Query) -> int:
        if self._reach and len(every := self.snapshot.top(query, self._reach)) < self._reach:
            return sum(self._may_read(address) for _, address in every)
        return self.snapshot.count(self.narrow(query))

    @cached_property
    def _clause(self) -> Query:
        return Query.const_score_query(any_keyword("access", self._tokens or ()), 0)

    def _may_read(self, address: DocAddress) -> bool:
        access = decode_record(self.snapshot.entry(address).record).access
        return self._tokens is None or not self._tokens.isdisjoint(access)
