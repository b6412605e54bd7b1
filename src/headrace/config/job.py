"""`Job`, as programs and configurations write it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import asdict, replace

from headrace.config.collection import Collection
from headrace.config.ledger import Ledger
from headrace.config.plugins import Spec, make_output, make_source, make_step
from headrace.config.schedule import Recheck, Schedule
from headrace.config.search import index_note
from headrace.config.settings import at
from headrace.config.state import Place
from headrace.engine import job as engine
from headrace.engine.job import Definition
from headrace.engine.policy import AccessMode
from headrace.engine.report import Observer, Report
from headrace.engine.retries import Retries
from headrace.engine.verify import Drift
from headrace.model import Access, ConfigError, Output, Source, Step
from headrace.model.functions import FunctionStep
from headrace.model.plugins import Limits
from headrace.sources.files import Files
from headrace.steps.store import Store

T = TypeVar("T")
StepLike: TypeAlias = Step | Callable[..., Any] | Spec
OutputLike: TypeAlias = Output | Collection | Spec


def Branch(to: OutputLike, steps: Sequence[StepLike] = (), key: str | None = None) -> engine.Branch:
    """An output with steps of its own, or with a template for its keys such as `{url}`."""
    return engine.Branch(_output(to), _steps(steps), key)


class Job(Definition):
    """One source, shared steps, and outputs. By default, extracted text into the index."""

    folder: Path | str | None = None
    """Set for a job that is a folder, or as text a URL, and no more. The ledger remembers it."""

    def __init__(
        self,
        name: str,
        source: Source | Collection | Spec | None = None,
        steps: Sequence[StepLike] = ("extract",),
        outputs: Sequence[OutputLike | engine.Branch] = ("index",),
        *,
        access: Access | None = None,
        access_mode: AccessMode = "fallback",
        retries: Retries | None = None,
        limits: Limits | None = None,
        workers: int | None = None,
        full_every: float = 24 * 3600,
        schedule: str | None = None,
        timezone: str | None = None,
        watch: bool = False,
        recheck: Recheck | None = None,
    ) -> None:
        if timezone is not None and schedule is None:
            raise ConfigError("a timezone goes only with a schedule; set one")
        with at("schedule"):
            self.schedule = None if schedule is None else Schedule(schedule, timezone)
        self.watched = watch
        """Whether `headrace serve` follows the source's live hints."""
        self.continuous = bool(self.schedule and self.schedule.continuous)
        self._recheck = recheck or Recheck()
        if recheck and not self.continuous:
            raise ConfigError('recheck goes only with schedule = "continuous"')
        if watch and self.continuous:
            raise ConfigError('choose either watch = true or schedule = "continuous"')
        shared = _steps(steps)
        branches = [
            o if isinstance(o, engine.Branch) else Branch(o) for o in _listed("outputs", outputs)
        ]
        branches = [replace(branch, steps=[*shared, *branch.steps]) for branch in branches]
        super().__init__(
            name,
            _source(source),
            branches + _stores([shared, *(b.steps for b in branches)]),
            access=access,
            access_mode=access_mode,
            retries=retries,
            limits=limits,
            workers=workers,
            full_every=full_every,
        )

    def sync(
        self,
        state: Place = None,
        *,
        dry_run: bool = False,
        full: bool = False,
        confirm_deletes: bool | str = False,
        observer: Observer | None = None,
    ) -> Report:
        """Bring the outputs in step. Trouble with documents and connections is in the report."""
        with Ledger(state).open(self, dry_run=dry_run) as session:
            session.book.state.folder = os.fsencode(self.folder) if self.folder else None
            report = session.sync(full=full, confirm_deletes=confirm_deletes, observer=observer)
        own = isinstance(self.source, Files) and self.source.permissions
        if own and self.access and self.access_mode == "fallback":
            report.notes.append(
                "the job's access has no effect, since every file has its own permissions; "
                'to use it, set access_mode to "append" or "override"'
            )
        return report

    def watch(self, state: Place = None, **options: Any) -> None:
        """Sync, and then follow the source's live hints until stopped."""
        from headrace.config.watching import watch

        watch(self, state, **options)

    def recheck(self, state: Place = None, **options: Any) -> None:
        """Sync, and then recheck each document about as often as it changes, until stopped."""
        from headrace.config.watching import recheck

        recheck(self, state, **asdict(self._recheck) | options)

    def verify(
        self, state: Place = None, *, repair: bool = False, take_over: bool = False
    ) -> list[Drift]:
        """Compare the outputs with the ledger. The counts are from before any repair."""
        ledger = Ledger(state)
        drifts = ledger.verify(self, repair=repair, take_over=take_over)
        if repair and not all(drift.ok for drift in drifts):
            self.sync(state)
            for drift, now in zip(drifts, ledger.verify(self), strict=True):
                drift.repaired = now.ok and not drift.ok and not drift.problem
        return drifts

    def replay(
        self,
        collection: str,
        state: Place = None,
        *,
        where: Mapping[str, Any] | None = None,
        from_step: str | None = None,
        observer: Observer | None = None,
    ) -> Report:
        """Feed a collection through what follows it in this job, without the source."""
        from headrace.config.replay import omissions, replaying

        replay = replaying(self, collection, where, from_step)
        with Ledger(state).open(replay) as session:
            session.book.state.index = index_note(self)  # the replay may lack its embed step
            report = session.replay(observer)
        report.notes += omissions(self, replay, collection)
        return report


def _listed(name: str, items: Sequence[T]) -> Sequence[T]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise ConfigError(f"{name} is a list: write {name}=[...]")
    return items


def _steps(steps: Sequence[StepLike]) -> list[Step]:
    return [_step(step) for step in _listed("steps", steps)]


def _step(step: StepLike) -> Step:
    if isinstance(step, Step):
        return step
    _refuse_class(step)
    return FunctionStep(step) if callable(step) else make_step(step)


def _source(source: Source | Collection | Spec | None) -> Source:
    if source is None:  # a loop of the caller's own feeds the job
        return Source()
    _refuse_class(source)
    if isinstance(source, Collection):
        source = {"type": "collection", "name": source.name}
    return source if isinstance(source, Source) else make_source(source)


def _output(output: OutputLike) -> Output:
    _refuse_class(output)
    if isinstance(output, Collection):
        output = {"type": "collection", "collection": output.name, "keep": output.keep}
    return output if isinstance(output, Output) else make_output(output)


def _refuse_class(plugin: object) -> None:
    if isinstance(plugin, type):
        raise ConfigError(f"a job takes objects, not classes: write {plugin.__name__}()")


def _stores(chains: Sequence[Sequence[Step]]) -> list[engine.Branch]:
    """A `store` step is shorthand for a branch to a collection."""
    branches = {}
    for chain in chains:
        for end, step in enumerate(chain, 1):
            if isinstance(step, Store):
                output = make_output(
                    {"type": "collection", "collection": step.collection, "keep": step.keep}
                )
                branches[tuple(map(id, chain[:end]))] = engine.Branch(output, chain[:end])
    return list(branches.values())
