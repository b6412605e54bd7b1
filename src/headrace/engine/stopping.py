"""Cancelling a sync from another thread. It ends as after Ctrl-C, so nothing is lost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_GLANCE_SECONDS = 0.05
_signals: ContextVar[tuple[Event, ...]] = ContextVar("stop signals", default=())


class Stopped(BaseException):
    """Like `KeyboardInterrupt`, it must not be taken for the failure of a plug-in."""


@contextmanager
def stoppable(stop: Event) -> Iterator[None]:
    """A sync within the block raises `Stopped` soon after any thread sets `stop`. Blocks nest."""
    token = _signals.set((*_signals.get(), stop))
    try:
        yield
    finally:
        _signals.reset(token)


def heed() -> None:
    """Raise `Stopped` if this thread's work has been cancelled."""
    for signal in _signals.get():
        if signal.is_set():
            raise Stopped


def pause(seconds: float) -> None:
    """Sleep, unless this thread's work is cancelled meanwhile."""
    end = time.monotonic() + seconds
    heed()
    while (remaining := end - time.monotonic()) > 0:
        time.sleep(min(remaining, _GLANCE_SECONDS))
        heed()
