"""Collecting a source's hints in a thread, while syncs come and go."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from headrace.model import Context, Source
from headrace.model.errors import describe
from headrace.model.hints import EVERYTHING, Hint

_MOST_HINTS = 10_000  # past this, one listing is cheaper
_FIRST_RETRY = 0.5
_PARTING_SECONDS = 2


class Listener:
    """Each time that it begins to listen, it hints at everything: it may have missed something."""

    def __init__(self, source: Source, context: Context, *, renew: float, retry: float) -> None:
        self.trouble: str | None = None
        """Why there are no hints at present."""
        self._source, self._context, self._renew, self._retry = source, context, renew, retry
        self._hints: set[Hint] = set()
        self._news = threading.Condition()
        self._ended = threading.Event()

    @contextmanager
    def listening(self) -> Iterator[None]:
        thread = threading.Thread(target=self._listen, name="hints", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join(_PARTING_SECONDS)

    def take(self, timeout: float) -> set[Hint]:
        """All that came since the last call, waiting a while for the first."""
        with self._news:
            self._news.wait_for(lambda: self._hints, timeout)
            hints, self._hints = self._hints, set()
        return hints

    def _listen(self) -> None:
        pause = _FIRST_RETRY
        while not self._ended.is_set():
            started = time.monotonic()
            try:
                self._follow(until=started + self._renew)
            except Exception as error:
                was_well, self.trouble = self.trouble is None, describe(error)
                if was_well:
                    self._post({EVERYTHING})
            if time.monotonic() - started > pause:
                pause = _FIRST_RETRY
            else:  # it ended almost at once, and may go on doing so
                self._ended.wait(pause)
                pause = min(2 * pause, self._retry)

    def _follow(self, until: float) -> None:
        """Starting afresh now and then mends a subscription that has died in silence."""
        with closing(self._source.hints(self._context)) as batches:
            next(batches, None)
            self.trouble = None
            self._post({EVERYTHING})
            for batch in batches:
                self._post(set(batch))
                if self._ended.is_set() or time.monotonic() > until:
                    return

    def _post(self, hints: set[Hint]) -> None:
        if hints:
            with self._news:
                self._hints |= hints
                if len(self._hints) > _MOST_HINTS:
                    self._hints = {EVERYTHING}
                self._news.notify()
