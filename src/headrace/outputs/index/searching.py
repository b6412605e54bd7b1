"""Searching the index."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from msgspec import structs
from tantivy import Occur, Query

from headrace.model import ConfigError
from headrace.model.errors import suggest
from headrace.outputs.index.folder import reporting_faults
from headrace.outputs.index.hit import Hit
from headrace.outputs.index.query import Terms, parse
from headrace.outputs.index.ranking import Ranking, by_document, by_words, fused, obeying
from headrace.outputs.index.schema import SCHEMA, any_keyword
from headrace.outputs.index.snapshot import Ranked, Snapshot, latest
from headrace.outputs.index.snippets import Snippets
from headrace.outputs.index.values import wanted_terms

Mode: TypeAlias = Literal["text", "vector", "hybrid"]


def search(
    folder: Path,
    query: str,
    *,
    limit: int = 10,
    job: str | None = None,
    where: Mapping[str, object] | None = None,
    tokens: Sequence[str] | None = None,
    vector: Sequence[float] | None = None,
    mode: Mode | None = None,
    per_document: int | None = None,
) -> list[Hit]:
    """The best records in the index in `folder`, among those that pass the filters.

    `tokens` are the searcher's, of which a record's access must have one; None sees everything.
    With `per_document`, `limit` counts documents, each with up to that many parts.
    """
    mode = mode or ("text" if vector is None else "hybrid")
    _check(mode, vector, limit, per_document)
    terms = parse(query)
    scope = _scope(job, where or {}, tokens)
    with reporting_faults(folder, "search"):
        snapshot = latest(Path(folder).absolute(), reuse=True)
        if not snapshot or not limit:
            return []
        ranking = _ranking(snapshot, terms, vector, mode)
        if per_document is None:
            ranked = ranking(scope, limit)
        else:
            ranked = by_document(snapshot, ranking, scope, limit, per_document)
        hits = [Hit(**structs.asdict(snapshot.record(at)), score=score) for score, at in ranked]
    snippets = Snippets(terms)
    for hit in hits:
        hit.snippet, hit.highlights = snippets.of(hit.text)
    return hits


def _check(mode: Mode, vector: object, limit: int, per_document: int | None) -> None:
    if mode not in get_args(Mode):
        raise ConfigError(f"there is no search mode {mode!r}; {suggest(mode, get_args(Mode))}")
    if mode != "text" and vector is None:
        raise ConfigError(f"a {mode} search needs the query's vector")
    if limit < 0:
        raise ConfigError(f"limit cannot be negative, but is {limit}")
    if per_document is not None and per_document < 1:
        raise ConfigError(f"per_document must be at least 1, but is {per_document}")


def _scope(job: str | None, where: Mapping[str, object], tokens: Sequence[str] | None) -> Query:
    filters = [
        Query.term_set_query(SCHEMA, "field_value", list(wanted_terms(name, wanted)))
        for name, wanted in where.items()
    ]
    if job is not None:
        filters.append(any_keyword("job", [job]))
    if tokens is not None:
        filters.append(any_keyword("access", [tokens] if isinstance(tokens, str) else tokens))
    if not filters:
        return Query.all_query()
    return Query.boolean_query([(Occur.Must, clause) for clause in filters])


def _ranking(
    snapshot: Snapshot, terms: Terms, vector: Sequence[float] | None, mode: Mode
) -> Ranking:
    words = partial(by_words, snapshot, terms)
    if mode == "text" or vector is None:
        return words

    from headrace.outputs.index.nearest import nearest

    binding = Terms(excluded=terms.excluded) if mode == "vector" else terms

    def meaning(scope: Query, depth: int) -> Ranked:
        return nearest(snapshot, vector, obeying(binding, scope), depth)

    return meaning if mode == "vector" else partial(fused, [words, meaning])
