"""One step in the tree of a job's steps, with its cache, its rate and its isolation."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby, islice
from typing import TypeAlias, TypeVar

from msgspec import Struct

from headrace.engine.policy import limited
from headrace.engine.process.calls import Outcome, call
from headrace.engine.process.rate import Rate
from headrace.engine.process.records import Outlet
from headrace.engine.process.sandbox import Crash, Sandbox
from headrace.engine.process.tasks import Trouble
from headrace.model import Document, Step
from headrace.model.fingerprint import fingerprint
from headrace.store.cache import Cache, Written

Key = TypeVar("Key")
Slot: TypeAlias = Callable[[], AbstractContextManager[Sandbox | None]]
"""Waits for a turn to run a step, and gives a process for it unless this is one already."""


class Gathering(Step):
    """A step that needs all the parts of a document at once, deletions included."""

    def gather(self, parts: list[Document]) -> list[Document]:
        """The parts that travel on, under their full names."""
        raise NotImplementedError


class Bench(Struct):
    """Where a batch is being worked on."""

    job: str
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

    def beyond(self) -> Iterator["Stage"]:
        for stage in self.stages:
            yield stage
            yield from stage.beyond()

    def tell_twins_apart(self) -> None:
        """Steps that differ only in, say, the client they hold must not share cache entries."""
        stages = [stage for stage in self.beyond() if not stage.step.portable]
        steps = {(stage.fingerprint, id(stage.step)) for stage in stages}
        twins = Counter(digest for digest, _ in steps)
        for stage in stages:
            if twins[stage.fingerprint] > 1:
                place = min(stage.outputs), len(list(stage.beyond()))
                stage.fingerprint = fingerprint(stage.fingerprint, place)


class Stage(Fork):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step
        self.fingerprint = fingerprint(step.fingerprint(), step.reads, step.grants)
        self._rate = Rate(step.rate) if step.rate else None

    def does(self, step: Step) -> bool:
        """A portable step is all settings, so two with one fingerprint are the same step."""
        return step is self.step or (step.portable and Stage(step).fingerprint == self.fingerprint)

    def run(self, docs: list[Document], bench: Bench) -> tuple[list[Outcome], dict[int, str]]:
        """An outcome for each document, and by position the keys of the cache entries used."""
        if isinstance(self.step, Gathering):
            return self._gather(self.step, docs, bench), {}
        outcomes: dict[int, Outcome] = {}
        direct: dict[int, Document] = {}
        cached: dict[int, Document] = {}
        names = {}
        for n, doc in enumerate(docs):
            try:
                if doc.mode == "delete" or not self.step.applies(doc):
                    outcomes[n] = [doc]
                    continue
                names[n] = doc.id, doc.part, doc.access
                (cached if self.step.caches(doc) else direct)[n] = doc
            except Exception as error:
                outcomes[n] = Trouble.of(error, self.step.name)
        for answers in self._calls(direct, bench):
            outcomes |= answers
        keys = self._through_cache(cached, bench, outcomes) if cached else {}
        for n, (id, part, access) in names.items():
            outcome = outcomes[n]
            for doc in outcome if isinstance(outcome, list) else ():
                doc.id = id
                if doc.access is not access:
                    doc.access = limited(access, doc.access, bench.job, self.step.grants)
                doc.part = f"{part}/{doc.part}" if part and doc.part else part or doc.part
        return [outcomes[n] for n in range(len(docs))], keys

    def _gather(self, step: Gathering, docs: list[Document], bench: Bench) -> list[Outcome]:
        """The outcome of a document's first part stands for them all."""
        outcomes: list[Outcome] = []
        for _, group in groupby(docs, lambda doc: doc.id):
            parts = list(group)
            try:
                if any(map(step.applies, parts)):
                    self._count(bench, ran=1)
                    outcomes.append(step.gather(parts))
                else:
                    outcomes.append(parts)
            except Exception as error:
                outcomes.append(Trouble.of(error, step.name))
            outcomes += [[] for _ in parts[1:]]
        return outcomes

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
        missing = {key: seen.replace() for key, seen in views.items() if key not in found}
        self._count(bench, cached=len(keys) - len(missing))
        for answers in self._calls(missing, bench):  # kept call by call, so a crash loses little
            found |= caching.keep(bench.cache(), self.step.name, views, answers)
        for n, key in keys.items():
            outcomes[n] = caching.applied(docs[n], found[key])
        return keys

    def _calls(self, docs: dict[Key, Document], bench: Bench) -> Iterator[dict[Key, Outcome]]:
        """The outcomes of each call in turn."""
        size = self.step.batch or (1 if self._rate else len(docs) or 1)
        waiting = iter(docs)
        while keys := list(islice(waiting, size)):
            outcomes = self._call([docs[key] for key in keys], bench)
            yield dict(zip(keys, outcomes, strict=True))
            if isinstance(last := outcomes[-1], Trouble) and last.kind == "unavailable":
                yield dict.fromkeys(waiting, last)

    def _call(self, docs: list[Document], bench: Bench) -> list[Outcome]:
        parents = [(doc.url, doc.title, doc.access, doc.mode) for doc in docs]
        for doc in docs:
            # No longer needed. It survives copying and pickling, and a new document has none.
            doc.version = ""
        with bench.slot() as sandbox:
            if self._rate:
                self._rate.wait()
            if sandbox and self.step.isolated:
                outcomes = self._isolate(docs, sandbox)
            else:
                outcomes = call(self.step, docs)
        self._count(bench, ran=len(docs))
        for outcome, (url, title, access, mode) in zip(outcomes, parents, strict=True):
            for doc in outcome if isinstance(outcome, list) else ():
                doc.access = access if doc.access is None else doc.access
                if doc.part or doc.version is None:
                    doc.url, doc.title = doc.url or url, doc.title or title
                    doc.mode = mode if doc.mode == "replace" else doc.mode
        return outcomes

    def _count(self, bench: Bench, *, ran: int = 0, cached: int = 0) -> None:
        counts = bench.counts.setdefault(self.step.name, [0, 0])
        counts[0] += ran
        counts[1] += cached

    def _isolate(self, docs: list[Document], sandbox: Sandbox) -> list[Outcome]:
        try:
            return sandbox.run(call, self.step, docs)
        except Crash as crash:
            if len(docs) == 1:
                return [Trouble(f"{self.step.name}: {crash}", "fatal")]
            return [outcome for doc in docs for outcome in self._isolate([doc], sandbox)]
