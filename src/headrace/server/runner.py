"""One job under the supervisor: its orders, its timetable and its one process."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from headrace.bulk.loader import Loader
from headrace.config.project import Project
from headrace.engine.report import Report
from headrace.model import HeadraceError, Unavailable
from headrace.server.child import Child
from headrace.server.history import History
from headrace.server.log import log
from headrace.server.notifications import Condition
from headrace.server.orders import Failure, Order, carry_out, failed_run
from headrace.server.plans import Plan
from headrace.server.summaries import LedgerSummary, summaries
from headrace.server.timetable import LONGEST_REST, Timetable
from headrace.server.views import JobView, Progress, State

_MOST_ORDERS = 20


class JobRunner:
    """Callers hold `changed`, on which it announces whatever may let a run start."""

    def __init__(
        self,
        project: Project,
        plan: Plan,
        summary: LedgerSummary,
        changed: threading.Condition,
        *,
        paused: bool,
    ) -> None:
        self.name, self._project, self.plan, self._changed = plan.name, project, plan, changed
        self.history, self._timetable = History(plan.name, summary), Timetable(plan, summary)
        self.loader: Loader | None = None
        self.paused = paused
        self.child: Child | None = None
        self.since = 0.0
        """When the child started."""
        self._orders: dict[Order, Future[Any]] = {}
        """Those that wait, oldest first."""
        self._order = Order()
        self._answer: Future[Any] | None = None
        """Until the child has carried out its order."""
        self._follows = False
        self._owed = paused and summary.unfinished
        """A pause has cut a sync short, or kept one from starting."""
        self._loader_rests_until: float | None = None
        self._progress: Progress | None = None

    @property
    def busy(self) -> bool:
        return bool(self._answer or self._progress)

    @property
    def due(self) -> float | None:
        """When it wants a new process."""
        if self.plan.problem or (self.child and (self.busy or not self._follows)):
            return None
        if self._orders:
            return 0
        return None if self.paused else self._timetable.due(following=bool(self.child))

    @property
    def condition(self) -> Condition:
        problem, history = self.plan.problem, self.history
        troubles = {"failing": problem} if problem else history.troubles
        return Condition(troubles, history.last_start, has_run=history.counters.runs > 0)

    def observe(self, summary: LedgerSummary | None) -> None:
        """Called regularly, with the ledger's word if it can be read."""
        if summary and not self.busy:
            self.history.observe(summary)
        if self._loader_rests_until and self._loader_rests_until <= time.monotonic():
            self._loader_rests_until = None
            self.steer_loader()

    def catch_up(self) -> None:
        """Sync now, or when the pause ends."""
        if self.paused:
            self._owed = True
        else:
            with suppress(Unavailable):  # so many runs are waiting already
                self.ask(Order())

    def view(self) -> JobView:
        plan, history = self.plan, self.history
        due = None if self.paused else self._timetable.due(following=bool(self.child))
        return JobView(
            name=self.name,
            state=self._state(),
            paused=self.paused,
            schedule=plan.schedule.text if plan.schedule else None,
            watch=plan.watch,
            push=plan.push,
            next_run=None if due is None else datetime.fromtimestamp(max(due, time.time()), UTC),
            progress=self._progress,
            report=history.report,
            drifts=history.drifts,
            problem=plan.problem,
            failed=history.summary.failed,
            held=history.summary.held,
            counters=history.counters,
        )

    def ask(self, order: Order) -> Future[Any]:
        """Equal orders that have not begun are carried out once."""
        if order not in self._orders:
            if len(self._orders) >= _MOST_ORDERS:
                raise Unavailable(f"job '{self.name}' has too many runs waiting; try again later")
            self._orders[order] = Future()
            self._orders[order].set_running_or_notify_cancel()  # others may share it
        return self._orders[order]

    def cancel(self, why: str) -> None:
        """Drop the orders and stop the present run. A process that only waits may stay."""
        for answer in self._orders.values():
            answer.set_exception(Unavailable(f"job '{self.name}' {why}"))
        self._orders.clear()
        if self.child and self.busy:
            self._fail(f"job '{self.name}' {why}")
            if self._order.action == "sync":
                self._timetable.cancelled()
            self.child.stop()
        if self.loader and self.busy:
            self._loader_rests_until = time.monotonic() + LONGEST_REST
            self.steer_loader()

    def pause(self, why: str = "was paused") -> None:
        orders = [*self._orders, self._order] if self._answer else self._orders
        self._owed |= any(order.action == "sync" for order in orders)
        self.paused = True
        self.cancel(why)
        if self.child:
            self.child.stop()
        self.steer_loader()

    def resume(self) -> None:
        owed, self._owed = self._owed, False
        self.paused, self._loader_rests_until = False, None
        if owed:
            self.catch_up()
        self._timetable.end_rest()
        self.steer_loader()

    def reconfigure(self, project: Project, plan: Plan) -> None:
        """A single run ends under the settings that it began with."""
        self._project, before, self.plan = project, self.plan, plan
        if plan.digest != before.digest:
            self._timetable.replan(plan)
            if self.child and self._follows:
                self._fail(f"job '{self.name}' was reconfigured")
                self.child.stop()

    def steer_loader(self) -> None:
        if not self.loader:
            return
        if self.paused:
            self.loader.rest("the job is paused")
        elif self._loader_rests_until:
            self.loader.rest("the loading was cancelled, and goes on within a minute")
        elif self.child:
            self.loader.rest()
        else:
            self.loader.resume()

    def start(self) -> None:
        """A process that follows changes makes way first. The next one begins with a whole sync."""
        if self.child:
            self.child.stop()
            return
        asked = next(iter(self._orders), None)
        self._order = order = asked or Order()
        self._answer = self._orders.pop(order, None) or Future()
        self._follows = self.plan.follows and not self.paused
        self._follows &= order.action == "sync" if self.plan.watch else not asked
        self.since = time.time()
        try:
            self.child = Child(
                self._printed, carry_out, self._project, self.name, order, self._follows
            )
        except Unavailable as error:
            self.hear(Failure(str(error)))
            self._timetable.back_off(0)
            return
        self.steer_loader()
        threading.Thread(target=self._listen, args=[self.child], daemon=True).start()

    def hear(self, message: object, *, ordered: bool = True) -> None:
        """Take a message from the child, or else the loader. Any thread may call this."""
        summary = self._summary() if isinstance(message, Report | Failure) else LedgerSummary()
        with self._changed:
            match message:
                case Progress() | None:
                    self._progress = message
                case Report():
                    asked = ordered and bool(self._answer)
                    self.history.ran(message, summary, asked=asked)
                    if asked:
                        self._settle(message)
                case list():
                    self.history.verified(message)
                    self._settle(message)
                case Failure(reason) if self._order.action == "verify":
                    log("verify", f"{self.name}: {reason}", trouble=True, job=self.name)
                    self._fail(reason)
                case Failure(reason):
                    report = failed_run(
                        self.name, reason, self.since if self._answer else time.time()
                    )
                    self.history.ran(report, summary, asked=True)
                    self._settle(report)
            self._changed.notify_all()

    def _listen(self, child: Child) -> None:
        message = None
        for message in child.messages():
            self.hear(message)
        unexplained = self._answer or (self._follows and not isinstance(message, Failure))
        if unexplained and not child.stopped:
            self.hear(Failure(f"the job's process died ({child.fate()})"))
        with self._changed:
            if self._follows and not child.stopped:
                self._timetable.back_off(time.time() - self.since)
            self.child = self._progress = None
            self.steer_loader()
            self._changed.notify_all()

    def _settle(self, result: object) -> None:
        if self._answer:
            if self._order.action == "sync":
                self._timetable.ran(self.since)
            answer, self._answer = self._answer, None
            answer.set_result(result)

    def _fail(self, reason: str) -> None:
        if self._answer:
            answer, self._answer = self._answer, None
            answer.set_exception(Unavailable(reason))

    def _summary(self) -> LedgerSummary:
        with suppress(HeadraceError, OSError):  # the run has said what is wrong with the ledger
            return summaries(self._project.state).get(self.name, LedgerSummary())
        return self.history.summary

    def _printed(self, line: str) -> None:
        log("output", f"{self.name}: {line}", job=self.name)

    def _state(self) -> State:
        if self.busy:
            return "verifying" if self._answer and self._order.action == "verify" else "running"
        if self.plan.problem:
            return "broken"
        if self._orders:
            return "queued"
        if self.paused:
            return "paused"
        return "watching" if self.child and self._follows and not self.child.stopped else "idle"
