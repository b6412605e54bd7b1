"""The job that a replay runs: the collection as its source, and whatever follows the collection."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from msgspec.structs import replace

from headrace.engine.job import Branch, Definition
from headrace.model import ConfigError, Step
from headrace.model.errors import suggest
from headrace.model.fingerprint import fingerprint
from headrace.outputs.collection import CollectionOutput
from headrace.sources.collection import CollectionSource


def stores(job: Definition) -> dict[str, Branch]:
    """The job's branches to collections, by collection."""
    return {b.output.collection: b for b in job.branches if isinstance(b.output, CollectionOutput)}


def replaying(
    job: Definition, collection: str, where: Mapping[str, Any] | None, from_step: str | None
) -> Definition:
    if not (store := stores(job).get(collection)):
        hint = suggest(collection, stores(job))
        raise ConfigError(f"job '{job.name}' stores no collection '{collection}'; {hint}")
    done = len(store.steps)
    following = [b for b in job.branches if b is not store and _same(b.steps[:done], store.steps)]
    if not following:
        raise ConfigError(f"no output of job '{job.name}' follows collection '{collection}'")
    branches = []
    for branch in following:
        names = [step.name for step in branch.steps]
        if from_step is None:
            branches.append(replace(branch, steps=branch.steps[done:]))
        elif from_step in names:
            start = names.index(from_step, done if from_step in names[done:] else 0)
            branches.append(replace(branch, steps=branch.steps[start:]))
    if not branches:
        hint = suggest(str(from_step), {step.name for b in following for step in b.steps})
        raise ConfigError(f"job '{job.name}' has no step '{from_step}'; {hint}")
    replay = copy(job)
    source = CollectionSource(collection, dict(where) if where else None)
    source.stored_by = job.name
    replay.source, replay.branches, replay.replays = source, branches, store.name
    return replay


def omissions(job: Definition, replay: Definition, collection: str) -> list[str]:
    """A note on the steps after the store that a replay passes over, if there are any."""
    done = len(stores(job)[collection].steps)
    names = dict.fromkeys(
        step.name
        for whole in job.branches
        for rest in replay.branches
        if rest.output is whole.output
        for step in whole.steps[done : len(whole.steps) - len(rest.steps)]
        if step.name != "store"  # it changes no record
    )
    if not names:
        return []
    return [
        f"the replay left out {', '.join(names)}, so its records may differ from a sync's; "
        "the next sync undoes that"
    ]


def _same(these: Sequence[Step], those: Sequence[Step]) -> bool:
    return fingerprint([s.fingerprint() for s in these]) == fingerprint(
        [s.fingerprint() for s in those]
    )
