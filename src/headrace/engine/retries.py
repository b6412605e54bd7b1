"""How long to keep trying."""

from collections.abc import Callable

from msgspec import Struct

from headrace.engine import stopping
from headrace.model import Retry


class Retries(Struct, frozen=True, forbid_unknown_fields=True):
    """How long to keep trying, in seconds."""

    backoff: float = 0.25
    """The first wait after `Retry`. Each further one is twice as long."""
    patience: float = 30
    """How long one sync waits for a document or an output. Longer waits go to a later sync."""
    count: int | None = None
    """Attempts after the first, across syncs, before a document is left alone."""
    deadline: float | None = None
    """The time from its first failure after which a document is left alone."""

    def spent(self, attempts: int, seconds: float) -> bool:
        too_often = self.count is not None and attempts > self.count
        return too_often or (self.deadline is not None and seconds > self.deadline)

    def wait(self, attempt: int, asked: float | None) -> float:
        """The pause after the given attempt, counted from 1."""
        return self.backoff * 2.0 ** min(attempt - 1, 20) if asked is None else asked


class Patience:
    """Waits out `Retry` for one call, or one listing."""

    def __init__(self, retries: Retries) -> None:
        self._retries, self._attempt, self._waited = retries, 0, 0.0

    def call(self, action: Callable[[], None]) -> None:
        while True:
            try:
                return action()
            except Retry as retry:
                self.wait(retry)

    def wait(self, retry: Retry) -> None:
        """Or raise it again, when that would take too long."""
        self._attempt += 1
        pause = self._retries.wait(self._attempt, retry.after)
        if max(pause, self._waited) > self._retries.patience:
            raise retry
        self._waited += max(pause, self._retries.wait(self._attempt, None), 0.01)
        stopping.pause(pause)
