"""The local workers: threads, each of which may hand work to a process."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from headrace.engine.crew import Crew, Mailbox
from headrace.engine.job import Definition
from headrace.engine.process.pipeline import Pipeline
from headrace.engine.process.pool import Pool
from headrace.engine.process.sandbox import Crash
from headrace.engine.process.tasks import Results, Task, Trouble
from headrace.model import Unavailable

_LARGEST_BATCH = 600
_CHEAP_WORK = 8  # without an isolated step, a smaller batch stays in this process
_AIM_SECONDS = 0.05  # long enough to repay the hand-over, short enough to share work evenly


class Workers:
    """If the source and all the steps are portable, a process does a whole batch by itself.

    Otherwise a thread does, and sends only the isolated steps to a process.
    """

    def __init__(self, job: Definition, pipeline: Pipeline, mailbox: Mailbox, state: Path) -> None:
        self._pipeline, self._mailbox = pipeline, mailbox
        source, steps = job.source, job.steps
        self._whole = (
            source.portable
            and not (source.rate or source.host_rate or any(step.rate for step in steps))
            and all(step.portable or step.isolated for step in steps)
            and not any(branch.output.offers("admit") for branch in job.branches)
        )
        self._worth_a_process = 1 if any(step.isolated for step in steps) else _CHEAP_WORK
        self._serial = source.concurrency == 1 and not source.portable
        self._fetches = threading.Semaphore(max(source.concurrency, job.workers * source.portable))
        self._count, self._pool = job.workers, Pool(job, state)
        # Each worker has its next batch waiting, so that it need not wait for the coordinator.
        self.size = job.workers + max(job.workers, source.concurrency)
        self.busy = 0
        self._crew = Crew(self.size)
        # A service wants full batches. Local computing gains more from being shared out evenly.
        remote = [step for step in steps if not (step.isolated and step.portable)]
        self._least = max([source.batch or 1, *(step.batch or 1 for step in remote)])
        self._batch = 1

    def batch_size(self, waiting: int, *, fetched: bool) -> int:
        """Enough to fill a step's batch, unless that would leave another worker with nothing."""
        share = -(-waiting // max(1, self._count - self.busy))
        hands = 2 * self._count if fetched else self.size  # the rest only wait for fetches
        return max(min(self._least, share), min(self._batch, waiting // hands))

    def submit(self, tasks: list[Task], then: Callable[[Results], None]) -> int:
        """Start on some of the tasks, and return how many. Fewer results may come back."""
        if self._serial:
            tasks = self._pipeline.fetch(tasks)
        self.busy += 1
        self._crew.submit(partial(self._run, tasks), partial(self._done, then), self._mailbox)
        return len(tasks)

    def close(self) -> None:
        self._crew.dismiss()
        self._pool.close()
        self._pipeline.close()

    def _done(self, then: Callable[[Results], None], timed: tuple[Results, float]) -> None:
        results, seconds = timed
        self.busy -= 1
        fitting = int(len(results.results) * _AIM_SECONDS / max(seconds, 1e-6))
        self._batch = max(1, min(fitting, self._batch * 8, _LARGEST_BATCH))
        if all(isinstance(result.seen, Trouble) for result in results.results):
            self._batch = 1  # failing is quick, but no reason to ask a source for more at once
        then(results)

    def _run(self, tasks: list[Task]) -> tuple[Results, float]:
        started = time.monotonic()
        alone = any(task.alone for task in tasks)
        if self._whole and len(tasks) >= self._worth_a_process and not alone:
            try:
                with self._pool.lend() as sandbox:
                    started = time.monotonic()
                    results = sandbox.run(_run_whole, self._pipeline, tasks)
                return results, time.monotonic() - started
            except (Crash, Unavailable):  # the way below can tell which document and step it was
                for task in tasks:
                    task.alone = alone = True
        if alone:
            tasks = tasks[:1]
        with nullcontext() if self._serial else self._fetches:
            tasks = self._pipeline.fetch(tasks)
        results = self._pipeline.transform(tasks, self._pool.lend)
        return results, time.monotonic() - started


def _run_whole(pipeline: Pipeline, tasks: list[Task]) -> Results:
    return pipeline.transform(pipeline.fetch(tasks), nullcontext)
