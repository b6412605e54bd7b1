"""Searching the embedded index of a state folder."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import json

from headrace.config.access import tokens_of
from headrace.config.glance import job_states
from headrace.config.state import Place, state_folder
from headrace.engine.job import Definition
from headrace.ledger import IndexNote
from headrace.model import ConfigError, HeadraceError, Person, Unavailable
from headrace.model.errors import describe, suggest
from headrace.outputs import index
from headrace.outputs.index import DEFAULT_FOLDER, Hits, Index

if TYPE_CHECKING:
    from headrace.steps.embed import Embed


def search(
    query: str,
    *,
    state: Place = None,
    limit: int = 10,
    job: str | None = None,
    where: Mapping[str, object] | None = None,
    user: str | Person | None = None,
    mode: Literal["text", "vector", "hybrid"] | None = None,
    vector: Sequence[float] | None = None,
    per_document: int | None = None,
) -> Hits:
    """The best records, whole. Without `user`, the state folder's owner sees everything.

    If the jobs searched embed their text, so is the query, and the search is hybrid. If that
    fails and no `mode` is given, it goes by words alone and logs a warning.

    The list's `suggestion` is the query spelled better, or None.
    """
    folder = state_folder(state)
    notes = {name: job.index for name, job in job_states(folder).items() if job.index}
    if job is not None and job not in notes:
        raise ConfigError(
            f"no job '{job}' has written to the embedded index; {suggest(job, notes)}"
        )
    searched = [note for name, note in notes.items() if job in (None, name)]
    paths = {note.path for note in searched} or {None}
    if len(paths) > 1:
        raise ConfigError(
            f"the jobs write to different indexes; name one of {', '.join(notes)} with --job"
        )
    if vector is None and mode != "text":
        from headrace.outputs.index.query import sought  # loads Tantivy, which a sync may not need

        required = mode in ("vector", "hybrid")
        if required and not query.strip():
            raise ConfigError(f"the query is empty; a {mode} search needs words to embed")
        if (text := sought(query)).strip():
            vector = _query_vector(text, searched, required=required)
        elif required:
            mode = "text"  # exclusions alone find nothing
    path = paths.pop()
    return index.search(
        Path(os.fsdecode(path)) if path else folder / DEFAULT_FOLDER,
        query,
        limit=limit,
        job=job,
        where=where,
        tokens=None if user is None else tokens_of(user, folder),
        vector=vector,
        mode=mode,
        per_document=per_document,
    )


def index_note(job: Definition) -> IndexNote | None:
    """What `search` will need to know of a job, so that it needs no configuration."""
    for branch in job.branches:
        if isinstance(branch.output, Index):
            recipes = [step.recipe() for step in branch.steps if hasattr(step, "recipe")]
            path = branch.output.path
            return IndexNote(os.fsencode(path) if path else None, recipes[-1] if recipes else None)
    return None


def _query_vector(query: str, notes: list[IndexNote], *, required: bool) -> list[float] | None:
    """Unless a mode that needs it was asked for, a search can do without."""
    recipes = {json.encode(note.embedder, order="sorted") for note in notes if note.embedder}
    if not (recipes or required):
        return None
    try:
        if not recipes:
            raise ConfigError("no job searched has an embed step, so only a text search can work")
        if len(recipes) > 1:
            raise ConfigError("the jobs embed with different models; name one job with --job")
        return _embedder(recipes.pop()).embed_query(query)
    except HeadraceError as error:
        if not required:
            import logging

            logging.getLogger("headrace").warning("Searching by words only: %s", describe(error))
            return None
        if isinstance(error, ConfigError):
            raise
        raise Unavailable(f"cannot embed the query: {describe(error)}") from error


@lru_cache(4)
def _embedder(recipe: bytes) -> "Embed":
    from headrace.steps.embed import Embed

    return Embed(**json.decode(recipe))
