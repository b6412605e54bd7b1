"""When a job's next process is due, if nobody asks for one."""

import time

from headrace.server.plans import Plan
from headrace.server.summaries import LedgerSummary

LONGEST_REST = 60


class Timetable:
    """However many times were missed, during a run or with the server down, one run follows."""

    def __init__(self, plan: Plan, summary: LedgerSummary) -> None:
        last = summary.report
        self._last = (last.started, last.started + last.seconds) if last else None
        self._setbacks, self._rests_until = 0, 0.0
        self._scheduled: float | None = None
        self._clock = time.time()
        """As last seen."""
        self.replan(plan)
        if summary.unfinished and self._scheduled is not None:
            self._scheduled = 0

    def due(self, *, following: bool) -> float | None:
        before, self._clock = self._clock, time.time()
        if self._clock < before:
            self.replan(self._plan)
        if self._plan.follows and not following:
            return self._rests_until
        return self._scheduled

    def replan(self, plan: Plan) -> None:
        self._plan = plan
        self.end_rest()
        self._schedule(*(self._last or (time.time(), 0)))

    def ran(self, started: float) -> None:
        self._last = started, time.time()
        self._schedule(*self._last)

    def cancelled(self) -> None:
        self.ran(time.time())
        self._rests_until = time.time() + LONGEST_REST

    def back_off(self, lasted: float) -> None:
        """A process that should have gone on has ended, after so many seconds."""
        self._setbacks = 0 if lasted > LONGEST_REST else min(self._setbacks + 1, 10)
        self._rests_until = time.time() + min(2**self._setbacks, LONGEST_REST)

    def end_rest(self) -> None:
        self._setbacks, self._rests_until = 0, 0

    def _schedule(self, started: float, ended: float) -> None:
        schedule = self._plan.schedule
        self._scheduled = schedule.due(started, ended, now=time.time()) if schedule else None
