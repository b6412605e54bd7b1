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
from headrace.outputs.index.hit import Hit, Hits
from headrace.outputs.index.query import Terms, parse
from headrace.outputs.index.ranking import (
    EVERYTHING,
    Ranking,
    by_document,
    by_words,
    fused,
    obeying,
)
from headrace.outputs.index.schema import SCHEMA, any_keyword
from headrace.outputs.index.snapshot import Ranked, latest
from headrace.outputs.index.snippets import Snippets
from headrace.outputs.index.values import wanted_terms
from headrace.outputs.index.view import View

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
) -> Hits:
    """The best records in the index in `folder`, among those that pass the filters.

    `tokens` are the searcher's, of which a record's access must have one; None sees everything.
    With `per_document`, `limit` counts documents, each with up to that many parts.
    """
    mode = mode or ("text" if vector is None else "hybrid")
    _check(mode, vector, limit, per_document)
    terms = parse(query)
    folder, where = Path(folder).absolute(), dict(where or {})
    tokens = [tokens] if isinstance(tokens, str) else tokens
    scope = _scope(job, where)
    with reporting_faults(folder, "search"):
        snapshot = latest(folder, reuse=True)
        if not snapshot or not limit:
            return Hits()
        ranking = _ranking(View(snapshot, tokens), terms, vector, mode)
        if per_document is None:
            ranked = ranking(scope, limit)
        else:
            ranked = by_document(snapshot, ranking, scope, limit, per_document)
        hits = [Hit(**structs.asdict(snapshot.record(at)), score=score) for score, at in ranked]
    snippets = Snippets(terms)
    for hit in hits:
        hit.snippet, hit.highlights = snippets.of(hit.text)
    if mode == "text" and hits and hits[0].score > 1:  # it has every word, so none is misspelt
        return Hits(hits)
    return Hits(hits, partial(_suggestion, folder, query, job, where, tokens))


def _suggestion(
    folder: Path,
    query: str,
    job: str | None,
    where: Mapping[str, object],
    tokens: Sequence[str] | None,
) -> str | None:
    from headrace.outputs.index.spelling import suggestion

    with reporting_faults(folder, "search"):
        snapshot = latest(folder, reuse=True)
        return suggestion(View(snapshot, tokens), _scope(job, where), query) if snapshot else None


def _check(mode: Mode, vector: object, limit: int, per_document: int | None) -> None:
    if mode not in get_args(Mode):
        raise ConfigError(f"there is no search mode {mode!r}; {suggest(mode, get_args(Mode))}")
    if mode != "text" and vector is None:
        raise ConfigError(f"a {mode} search needs the query's vector")
    if limit < 0:
        raise ConfigError(f"limit cannot be negative, but is {limit}")
    if per_document is not None and per_document < 1:
        raise ConfigError(f"per_document must be at least 1, but is {per_document}")


def _scope(job: str | None, where: Mapping[str, object]) -> Query:
    filters = [
        Query.term_set_query(SCHEMA, "field_value", list(wanted_terms(name, wanted)))
        for name, wanted in where.items()
    ]
    if job is not None:
        filters.append(any_keyword("job", [job]))
    if not filters:
        return EVERYTHING
    return Query.boolean_query([(Occur.Must, clause) for clause in filters])


def _ranking(view: View, terms: Terms, vector: Sequence[float] | None, mode: Mode) -> Ranking:
    words = partial(by_words, view, terms)
    if mode == "text" or vector is None:
        return words

    from headrace.outputs.index.nearest import nearest

    binding = Terms(excluded=terms.excluded) if mode == "vector" else terms

    def meaning(scope: Query, depth: int) -> Ranked:
        return nearest(view.snapshot, vector, view.narrow(obeying(binding, scope)), depth)

    return meaning if mode == "vector" else partial(fused, [words, meaning])
