"""A batch of tasks, from the fetch through the tree of steps to each output's records."""

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from xxhash import xxh3_64_intdigest

from headrace.engine.job import Definition
from headrace.engine.policy import Assumed, Inherited
from headrace.engine.process import fetching
from headrace.engine.process.records import Outlet, make_records
from headrace.engine.process.stage import Bench, Fork, Slot, Stage
from headrace.engine.process.tasks import Product, Result, Results, Skipped, Task, Trouble
from headrace.model import NOBODY, Document, Fragment, Ref, Tokens, Unavailable
from headrace.store.cache import Cache

BATCH_BYTES = 4 << 20
BATCH_SECONDS = 0.2


class Pipeline:
    def __init__(self, job: Definition, outlets: Sequence[Outlet], state: Path) -> None:
        self.fetcher = fetching.Fetcher(job.source, outlets)
        self._job, self._policy, self._state = job.name, job.policy, state
        self._outlets = {outlet.name: outlet for outlet in outlets}
        self._root = Fork()
        for branch, outlet in zip(job.branches, outlets, strict=True):
            self._root.add(branch.steps, outlet)
        self._root.tell_twins_apart()

    @cached_property
    def cache(self) -> Cache:
        return Cache(self._state, self._job)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "cache"}

    def close(self) -> None:
        if cache := vars(self).pop("cache", None):
            cache.close()

    def fetch(self, tasks: list[Task]) -> list[Task]:
        """Fetch as many as make a batch, which is at least one, and return those."""
        if batch := self.fetcher.source.batch:
            return self.fetcher.fetch_many(tasks[:batch])
        size, deadline = 0, time.monotonic() + BATCH_SECONDS
        for count, task in enumerate(tasks, 1):
            size += self.fetcher.fetch(task)
            if size > BATCH_BYTES or time.monotonic() > deadline:
                return tasks[:count]
        return tasks

    def transform(self, tasks: list[Task], slot: Slot) -> Results:
        bench = Bench(self._job, slot, lambda: self.cache)
        runs = [self._start(task) for task in tasks]
        self._visit(self._root, [(run, run.parts) for run in runs if run.bases], bench)
        return Results([run.result for run in runs], bench.counts)

    def _start(self, task: Task) -> "_Run":
        """Settle every output that needs no step: it refuses the document, or has it already."""
        parts = task.fetched
        if isinstance(parts, Trouble):
            return _Run(task, Result(parts))
        assert parts is not None
        try:
            if isinstance(parts, Skipped):
                refusals = dict.fromkeys(task.outputs, parts) | self._refusals(task, task.ref)
                products = {name: Product([], skipped=r.reason) for name, r in refusals.items()}
                seen = fetching.unfetched(task.ref, self._policy)
                return _Run(task, Result(seen, dict(products)))
            refusals = {}
            if self.fetcher.checked:
                ref = fetching.fetched_ref(task.ref, parts[0])
                ref.size, ref.type = task.original or (ref.size, ref.type)
                refusals = self._refusals(task, ref)
            seen, digest = fetching.measure(task, parts, self._policy)
        except Exception as error:
            return _Run(task, Result(Trouble.of(error, "fetch")))
        run = _Run(task, Result(seen), self._policy.effective(seen.access))
        for name, held in task.outputs.items():
            basis = xxh3_64_intdigest(digest, self._outlets[name].seed)
            if name in refusals:
                run.result.products[name] = Product([], skipped=refusals[name].reason)
            elif basis == held.basis and held.access in (None, run.access):
                run.result.products[name] = Product(None, basis)
            else:
                run.bases[name] = basis
        run.parts = list(filter(_has_substance, parts))
        for doc in run.parts:
            if doc.access is None:
                doc.access = (Assumed if self._policy.assumes(seen.access) else Inherited)(
                    run.access
                )
        return run

    def _refusals(self, task: Task, ref: Ref) -> dict[str, Skipped]:
        outlets = self._outlets
        return {name: no for name in task.outputs if (no := fetching.refusal(outlets[name], ref))}

    def _visit(self, fork: Fork, flows: list["_Flow"], bench: Bench) -> None:
        for outlet in fork.outlets:
            for run, docs in flows:
                if outlet.name in run.bases:
                    self._emit(run, docs, outlet)
        for stage in fork.stages:
            # Steps change documents in place, so only the last to use them gets the originals.
            shared = fork.outlets or stage is not fork.stages[-1]
            wanted = [
                (run, [doc.replace() for doc in docs] if shared else docs)
                for run, docs in flows
                if not stage.outputs.isdisjoint(run.bases)
            ]
            if wanted:
                self._visit(stage, self._pass(stage, wanted, bench), bench)

    def _pass(self, stage: Stage, flows: list["_Flow"], bench: Bench) -> list["_Flow"]:
        """Run one step. A skipped part is dropped alone; a failed one fails its document."""
        inputs = [doc for _, docs in flows for doc in docs]
        try:
            outcomes, keys = stage.run(inputs, bench)
        except Unavailable as error:
            outcomes, keys = [Trouble.of(error, stage.step.name)] * len(inputs), {}
        onward, start = [], 0
        for run, docs in flows:
            mine = range(start, start := start + len(docs))
            parts: list[Document] = []
            trouble = skipped = None
            for n in mine:
                outcome = outcomes[n]
                if isinstance(outcome, list):
                    parts += outcome
                elif isinstance(outcome, Trouble):
                    trouble = trouble or outcome
                else:
                    skipped = skipped or outcome
            outputs = stage.outputs.intersection(run.bases)
            if keys and (used := [keys[n] for n in mine if n in keys]):
                for name in outputs:
                    run.result.cache_keys.setdefault(name, []).extend(used)
            if trouble:
                run.result.products |= dict.fromkeys(outputs, trouble)
            elif skipped and not parts:
                for name in outputs:
                    bound = self._outlets[name].bound
                    run.result.products[name] = Product([], run.bases[name], bound, skipped.reason)
            else:
                onward.append((run, parts))
        return onward

    def _emit(self, run: "_Run", docs: list[Document], outlet: Outlet) -> None:
        try:
            product = make_records(self._job, run.task.id, docs, run.access, outlet)
            product.basis = run.bases[outlet.name]
            run.result.products[outlet.name] = product
        except Exception as error:
            run.result.products[outlet.name] = Trouble.of(error, outlet.name)


def _has_substance(doc: Document) -> bool:
    """A fragment has nothing to index, nor has a folder in a graph traversal."""
    return type(doc) is not Fragment and bool(
        not doc.children or doc.size or doc.fields or doc.title
    )


class _Run:
    """One task on its way through the tree."""

    __slots__ = ("access", "bases", "parts", "result", "task")

    def __init__(self, task: Task, result: Result, access: Tokens = NOBODY) -> None:
        self.task, self.result, self.access = task, result, access
        result.fetched = task.asked
        self.parts: list[Document] = []
        self.bases: dict[str, int] = {}
        """For each output that needs the steps to run."""


_Flow: TypeAlias = tuple[_Run, list[Document]]
