"""Sending one batch as several requests at once."""

from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue

from headrace.engine.crew import Crew, Mailbox
from headrace.model import Record, Retry

_FEWEST_RECORDS = 100  # that are worth a request of their own

Send = Callable[[Sequence[Record]], dict[str, Exception]]


class Lanes:
    def __init__(self, count: int) -> None:
        self._count, self._crew = count, Crew(count)
        self._strained = False

    def share(self, send: Send, records: Sequence[Record]) -> dict[str, Exception]:
        """It returns or raises only when every request has ended, so none can overtake a later one.

        After a sign of overload, the next batch goes as a single request.
        """
        count = 1 if self._strained else min(self._count, len(records) // _FEWEST_RECORDS) or 1
        mailbox: Mailbox = SimpleQueue()
        rejected: dict[str, Exception] = {}
        for lane in range(count):
            self._crew.submit(partial(send, records[lane::count]), rejected.update, mailbox)
        self._strained = True
        for outcome in [mailbox.get() for _ in range(count)]:
            outcome()
        self._strained = any(isinstance(error, Retry) for error in rejected.values())
        return rejected

    def close(self) -> None:
        self._crew.dismiss()
