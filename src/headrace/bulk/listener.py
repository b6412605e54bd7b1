"""The client's callbacks, and what it remembers on their behalf."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from headrace.bulk.messages import Status
from headrace.model import Document, HeadraceError


class Listener:
    def __init__(
        self,
        on_error: Callable[[Any, str], object] | None,
        on_status: Callable[[Status], object] | None,
        on_finished: Callable[[Status], object] | None,
        on_abort: Callable[[str], object] | None,
    ) -> None:
        self._on_error, self._on_status = on_error, on_status
        self._on_finished, self._on_abort = on_finished, on_abort
        self.status = Status(0, 0, 0, 0, "loading")
        self._refused = 0
        self._unheard: str | None = None

    def error(self, record: Any, origin: str, reason: str, *, sent: bool) -> None:
        reason = f"{origin}: {reason}" if origin else reason
        self._refused += not sent
        if not (self._on_error or self._unheard):
            id = record.id if isinstance(record, Document) else record.get("id")
            self._unheard = reason if id is None else f"{str(id)[:200]!r}: {reason}"
        _call(self._on_error, record, reason)

    def update(self, status: Status) -> None:
        self.status = replace(status, rejected=status.rejected + self._refused)
        _call(self._on_status, self.status)

    def finished(self, status: Status) -> None:
        self.update(status)
        if status.state == "finished":
            _call(self._on_finished, self.status)

    def aborted(self, reason: str) -> None:
        _call(self._on_abort, reason)

    def check_heard(self) -> None:
        """A rejection must not pass unnoticed."""
        if self._unheard and self.status.state == "finished":
            raise HeadraceError(
                f"the ingest has ended, but {self.status.rejected:,} of its records were rejected, "
                f"the first being {self._unheard}; pass on_error to hear of each"
            )


def _call(callback: Callable[..., object] | None, *arguments: object) -> None:
    try:
        if callback:
            callback(*arguments)
    except BaseException:  # even `sys.exit`, which would end just this thread
        logging.getLogger("headrace").exception("A callback of BulkIngester raised")
