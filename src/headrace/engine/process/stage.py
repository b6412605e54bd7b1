"""One step in the tree of a job's steps, with its cache, its rate and its isolation."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

from msgspec import Struct

from headrace.engine.process.calls import Outcome, call
from headrace.engine.process.rate import Rate
from headrace.engine.process.records import Outlet
from headrace.engine.process.sandbox import Crash, Sandbox
from headrace.engine.process.tasks import Skipped, Trouble
from headrace.model import Document, Step
from headrace.model.fingerprint import fingerprint
from headrace.store.cache import Cache, Written

Slot: TypeAlias = Callable[[], AbstractContextManager[Sandbox | None]]
"""Waits for a turn to run a step, and gives a process for it unless this is one already."""


class Bench(Struct):
    """Where a batch is being worked on."""

    slot: Slot
    cache: Callable[[], Cache]
    counts: dict[str, list[int]] = {}


class Fork:
    """A point in the tree, from which documents go to outputs and to further steps."""

    def __init__(self) -> None:
        self.outlets: list[Outlet] = []
        self.stages: list[Stage] = []
        self.outputs: set[str] = set()
        """All that lie beyond it."""

    def add(self, steps: Sequence[Step], outlet: Outlet) -> None:
        self.outputs.add(outlet.name)
        if not steps:
            self.outlets.append(outlet)
            return
        stage = next((stage for stage in self.stages if stage.does(steps[0])), None)
        if stage is None:
            self.stages.append(stage := Stage(steps[0]))
        stage.add(steps[1:], outlet)


class Stage(Fork):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step
        self.fingerprint = fingerprint(step.fingerprint(), step.reads)
        self._rate = Rate(step.rate) if step.rate else None

    def does(self, step: Step) -> bool:
        """A portable step is all settings, so two with one fingerprint are the same step."""
        return step is self.step or (step.portable and Stage(step).fingerprint == self.fingerprint)

    def run(self, docs: list[Document], bench: Bench) -> tuple[list[Outcome], dict[int, str]]:
        """An outcome for each document, and by position the keys of the cache entries used."""
        outcomes: dict[int, Outcome] = {}
        direct: dict[int, Document] = {}
        cached: dict[int, Document] = {}
        parents = {}
        for n, doc in enumerate(docs):
            try:
                if doc.mode == "delete" or not self.step.applies(doc):
                    outcomes[n] = [doc]
                    continue
                parents[n] = doc.id, doc.part, doc.url, doc.title, doc.access, doc.mode
                (cached if self.step.caches(doc) else direct)[n] = doc
            except Exception as error:
                outcomes[n] = Trouble.of(error, self.step.name)
        outcomes.update(zip(direct, self._call(list(direct.values()), bench), strict=True))
        keys = self._through_cache(cached, bench, outcomes) if cached else {}
        for n, (id, part, url, title, access, mode) in parents.items():
            outcome = outcomes[n]
            for doc in outcome if isinstance(outcome, list) else ():
                doc.id = id
                doc.part = f"{part}/{doc.part}" if part and doc.part else part or doc.part
                doc.access = access if doc.access is None else doc.access
                doc.mode = mode if doc.mode == "replace" else doc.mode
                if doc.part != part or doc is not docs[n]:  # a new document inherits these
                    doc.url, doc.title = doc.url or url, doc.title or title
        return [outcomes[n] for n in range(len(docs))], keys

    def _through_cache(
        self, docs: dict[int, Document], bench: Bench, outcomes: dict[int, Outcome]
    ) -> dict[int, str]:
        from headrace.engine.process import caching

        keys: dict[int, str] = {}
        views: dict[str, Document] = {}
        for n, doc in docs.items():
            try:
                seen = caching.view(doc, self.step.reads)
                keys[n] = caching.cache_key(self.fingerprint, seen, self.step.reads)
                views.setdefault(keys[n], seen)
            except Exception as error:
                outcomes[n] = Trouble.of(error, self.step.name)
        found: dict[str, Written | Trouble] = dict(bench.cache().get(list(views)))
        missing = [key for key in views if key not in found]
        fresh = {}
        for key, outcome in zip(
            missing, self._call([views[k].replace() for k in missing], bench), strict=True
        ):
            if isinstance(outcome, Trouble):
                found[key] = outcome
            elif isinstance(outcome, Skipped):
                fresh[key] = Written([], outcome.reason)
            else:
                fresh[key] = Written([caching.written(views[key], part) for part in outcome])
        found |= fresh
        for key, refusal in bench.cache().put(fresh).items():
            found[key] = Trouble.of(refusal, self.step.name)
        bench.counts.setdefault(self.step.name, [0, 0])[1] += len(keys) - len(missing)
        for n, key in keys.items():
            result = found[key]
            if isinstance(result, Trouble):
                outcomes[n] = result
            elif result.skipped is not None:
                outcomes[n] = Skipped(result.skipped)
            else:
                outcomes[n] = [caching.laid_over(docs[n], part) for part in result.parts]
        return keys

    def _call(self, docs: list[Document], bench: Bench) -> list[Outcome]:
        outcomes: list[Outcome] = []
        size = self.step.batch or (1 if self._rate else len(docs) or 1)
        for start in range(0, len(docs), size):
            some = docs[start : start + size]
            with bench.slot() as sandbox:
                if self._rate:
                    self._rate.wait()
                if sandbox and self.step.isolated:
                    outcomes += self._isolate(some, sandbox)
                else:
                    outcomes += call(self.step, some)
        bench.counts.setdefault(self.step.name, [0, 0])[0] += len(docs)
        return outcomes

    def _isolate(self, docs: list[Document], sandbox: Sandbox) -> list[Outcome]:
        try:
            return sandbox.run(call, self.step, docs)
        except Crash as crash:
            if len(docs) == 1:
                return [Trouble(f"{self.step.name}: {crash}", "fatal")]
            return [outcome for doc in docs for outcome in self._isolate([doc], sandbox)]
