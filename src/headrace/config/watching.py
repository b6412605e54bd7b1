"""Keeping a job in step for as long as a program runs: from hints, or continuously."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from math import inf
from threading import Event

from headrace.config.rounds import Around, Rounds
from headrace.config.state import Place
from headrace.engine.job import Definition
from headrace.engine.listener import Listener
from headrace.engine.planner import remembered
from headrace.engine.process.sandbox import keeping_a_worker
from headrace.engine.report import Observer, Report
from headrace.engine.session import Session
from headrace.engine.stopping import Stopped, heed, pause, stoppable
from headrace.engine.timetable import Timetable
from headrace.model import ConfigError
from headrace.model.hints import EVERYTHING, Hint

_GLANCE_SECONDS = 0.2
_FIRST_RETRY = 2


def watch(
    job: Definition,
    state: Place = None,
    *,
    stop: Event | None = None,
    on_report: Callable[[Report], object] = lambda report: None,
    around: Around = nullcontext,
    rescan: float = 600,
    poll: float = 30,
    full: bool = False,
    confirm_deletes: bool | str = False,
) -> None:
    """Sync, and then sync whatever the source hints at, until `stop` is set.

    Everything is listed every `rescan` seconds, or every `poll` while there are no hints.
    `around()` is entered around each run, and may give it an observer.
    `full` and `confirm_deletes` apply to the first run only.
    """
    _check_seconds(rescan=rescan, poll=poll)
    rounds = Rounds(job, state, on_report, around, retry=_FIRST_RETRY)
    rounds.full, rounds.confirm_deletes = full, confirm_deletes
    with suppress(Stopped), stoppable(stop or Event()), keeping_a_worker():
        if job.source.offers("hints"):
            _follow(rounds, Listener(job.source, rounds.context, renew=rescan, retry=poll), poll)
        else:
            rounds.note = f"this source gives no live hints, so it is polled every {poll:g} s"
            _poll(rounds, poll)


def recheck(
    job: Definition,
    state: Place = None,
    *,
    stop: Event | None = None,
    on_report: Callable[[Report], object] = lambda report: None,
    around: Around = nullcontext,
    least: float = 60,
    greatest: float = 3600,
) -> None:
    """Continuous mode: look at each document as often as it changes, until `stop` is set.

    None is looked at again within `least` seconds. Everything is listed every `greatest`.
    """
    _check_seconds(least=least, greatest=greatest)
    if least > greatest:
        raise ConfigError(f"least ({least:g} s) must not be more than greatest ({greatest:g} s)")
    rounds, timetable = (
        Rounds(job, state, on_report, around, retry=least),
        Timetable(least, greatest),
    )
    with suppress(Stopped), stoppable(stop or Event()), keeping_a_worker():
        if job.source.offers("changes"):  # asking the feed is cheaper than any recheck
            _poll(rounds, least)
        while True:
            pause(min(rounds.due, timetable.due) - time.monotonic())
            if not rounds.run(partial(_recheck, rounds, timetable), every=greatest):
                timetable.clear()  # the listing that is now due fills it again


def _poll(rounds: Rounds, every: float) -> None:
    while True:
        rounds.run(rounds.sync, every=every)
        pause(rounds.due - time.monotonic())


def _follow(rounds: Rounds, listener: Listener, poll: float) -> None:
    rounds.due, told = inf, None  # the first run waits until the source is listening
    with listener.listening():
        while True:
            heed()
            hints = listener.take(_GLANCE_SECONDS)
            if hints or rounds.due < time.monotonic():
                trouble = listener.trouble
                if trouble not in (None, told):
                    rounds.note = f"no live hints, so it is polled every {poll:g} s: {trouble}"
                told = trouble
                work = partial(rounds.sync, hints=None if EVERYTHING in hints else hints)
                rounds.run(work, every=poll if trouble else inf)


def _recheck(
    rounds: Rounds, timetable: Timetable, session: Session, observer: Observer | None
) -> Report:
    due = timetable.take(session.book) or []
    hints = [Hint(remembered(entry).id) for entry in due]
    report = rounds.sync(session, observer, hints, deletes=False)
    if session.whole:
        timetable.fill(session.book)
    else:
        ids = [entry.id for entry in due]
        session.checked(*(hint.id for hint in hints))
        timetable.add(session.book.lookup(ids).values())
    return report


def _check_seconds(**settings: float) -> None:
    for name, seconds in settings.items():
        if not 0 < seconds < inf:
            raise ConfigError(f"{name} is a number of seconds, more than 0")
