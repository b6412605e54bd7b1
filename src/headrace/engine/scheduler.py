"""The coordinator's event loop: it keeps workers and outputs busy, within bounds on memory."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty

from headrace.engine.crew import Mailbox
from headrace.engine.deliver.courier import Courier
from headrace.engine.process.tasks import Result, Results, Task
from headrace.engine.process.workers import Workers
from headrace.engine.report import Tally
from headrace.engine.stopping import heed
from headrace.engine.work import Work

_BACKLOG = 3000
_TICK = 0.1


class Scheduler:
    def __init__(
        self,
        workers: Workers,
        couriers: Sequence[Courier],
        mailbox: Mailbox,
        tally: Tally,
        processed: Callable[[Work, Result], None],
    ) -> None:
        self.may_shed = True
        self._workers, self._couriers, self._mailbox = workers, couriers, mailbox
        self._tally, self._processed = tally, processed
        self._backlog: deque[tuple[Work, Task]] = deque()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    @property
    def crowded(self) -> bool:
        return len(self._backlog) > _BACKLOG

    def process(self, work: Work, task: Task) -> None:
        """Earlier failures go first."""
        (self._backlog.appendleft if work.entry.failure else self._backlog.append)((work, task))

    def withdraw(self) -> list[Work]:
        """Take back all that no worker has begun."""
        works = [work for work, _ in self._backlog]
        self._backlog.clear()
        return works

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), action))

    def advance(self, *, blocked: bool) -> None:
        """Do all that can be done now. When the listing is blocked, batches need not fill."""
        heed()
        while not self._mailbox.empty():
            self._mailbox.get()()
        while self._timers and self._timers[0][0] <= time.monotonic():
            heapq.heappop(self._timers)[2]()
        for courier in self._couriers:
            courier.dispatch(hurry=False)
            if courier.full and courier.sender.struggling and self._others_can_go_on():
                courier.shed()
        for _ in range(self._workers.size - self._workers.busy):
            if self._backlog and not any(courier.full for courier in self._couriers):
                self._feed()
        if blocked and not self._workers.busy:
            for courier in self._couriers:
                courier.dispatch(hurry=True)
        self._tally.show_progress()

    def wait(self) -> None:
        """Until something happens."""
        working = self._workers.busy or any(courier.busy for courier in self._couriers)
        if working or self._timers:
            pause = self._timers[0][0] - time.monotonic() if self._timers else _TICK
            action = None
            with suppress(Empty):
                action = self._mailbox.get(timeout=min(max(pause, 0), _TICK))
            if action:
                action()

    def _others_can_go_on(self) -> bool:
        return self.may_shed and any(
            not (c.sender.struggling or c.route.down) for c in self._couriers
        )

    def _feed(self) -> None:
        waiting, fetched = len(self._backlog), self._backlog[0][1].fetched is not None
        size = min(self._workers.batch_size(waiting, fetched=fetched), waiting)
        batch = [self._backlog.popleft() for _ in range(size)]
        taken = self._workers.submit([task for _, task in batch], partial(self._finished, batch))
        self._backlog.extendleft(reversed(batch[taken:]))
        del batch[taken:]

    def _finished(self, batch: list[tuple[Work, Task]], results: Results) -> None:
        self._tally.count_steps(results.steps)
        self._backlog.extendleft(reversed(batch[len(results.results) :]))
        for (work, _), result in zip(batch, results.results, strict=False):
            self._processed(work, result)
