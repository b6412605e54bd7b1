"""Calling an output until each item is durable or has failed for good."""

import errno
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from headrace.engine.deliver.changes import Change
from headrace.engine.process.records import FLOAT_SIZE
from headrace.engine.retries import Retries
from headrace.model import Output, Record, Rejections, Retry, Unavailable
from headrace.model.errors import describe

_OUTAGES = (Retry, ConnectionError, TimeoutError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

Errors: TypeAlias = dict[str, Exception]
_Call: TypeAlias = Callable[[Sequence[str]], Rejections]


class Sender:
    """Runs in the output's thread. Raises `Unavailable` when the output is lost for this run."""

    def __init__(self, output: Output, retries: Retries) -> None:
        self._output, self._retries = output, retries
        self._stopped = threading.Event()
        self.struggling = False
        """It is waiting for the output to come back."""

    def stop(self) -> None:
        self._stopped.set()

    def set_identity(self, identity: str) -> None:
        for error in self._patiently(lambda _: self._output.set_identity(identity), [""]).values():
            raise Unavailable(describe(error))

    def send(self, changes: Sequence[Change], *, in_place: bool) -> Errors:
        """Access, then puts, then deletes. A document whose put fails keeps its old parts."""
        output = self._output
        access = {key: tokens for change in changes for key, tokens in change.access.items()}
        if in_place:
            errors = self._batched(
                lambda keys: output.set_access({k: access[k] for k in keys}), list(access)
            )
            # A record whose new access is refused must not keep its old readers.
            refused = [key for key in errors if access[key]]
            self._batched(lambda keys: output.set_access(dict.fromkeys(keys, ())), refused)
        else:
            errors = self.delete(list(access))
        puts = {record.key: record for change in changes for record in change.puts}
        for some in _within(output.batch_bytes, puts):
            errors |= self._batched(lambda keys: output.put([_plain(puts[k]) for k in keys]), some)
        if errors:
            changes = [c for c in changes if not any(record.key in errors for record in c.puts)]
        return errors | self.delete([key for change in changes for key in change.deletes])

    def delete(self, keys: Sequence[str]) -> Errors:
        return self._batched(self._output.delete, keys)

    def _batched(self, call: _Call, keys: Sequence[str]) -> Errors:
        """One document may have more parts than the output takes at a time."""
        errors: Errors = {}
        for start in range(0, len(keys), size := self._output.batch_records):
            errors |= self._patiently(call, keys[start : start + size])
        return errors

    def _patiently(self, call: _Call, keys: Sequence[str]) -> Errors:
        """Send again, with back-off, just the items that met an outage."""
        errors: Errors = {}
        attempt, waited = 0, 0.0
        while keys:
            rejected, outage = self._splitting(call, keys)
            errors |= rejected
            keys = [key for key, error in rejected.items() if isinstance(error, _OUTAGES)]
            if not keys:
                break
            asked = [
                after for key in keys if (after := getattr(errors[key], "after", None)) is not None
            ]
            pause = self._retries.wait(attempt := attempt + 1, max(asked, default=None))
            patience = self._retries.patience
            if waited >= patience or pause > patience:
                if outage:
                    raise Unavailable(describe(outage))
                break
            self.struggling = True
            self._stopped.wait(pause)
            waited += max(pause, 0.01)
            for key in keys:
                del errors[key]
        self.struggling = False
        return errors

    def _splitting(self, call: _Call, keys: Sequence[str]) -> tuple[Errors, Exception | None]:
        """The rejections, and the outage if there was one.

        Every call is committed at once: a later failure might otherwise roll it back unseen.
        """
        if self._stopped.is_set():
            raise Unavailable("the sync was stopped")
        try:
            rejected = dict(call(keys) or {})
            self._output.commit()
        except _OUTAGES as outage:
            return dict.fromkeys(keys, outage), outage
        except Unavailable:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise Unavailable(describe(error)) from error
            if len(keys) == 1:
                return {keys[0]: error}, None
            first, outage_1 = self._splitting(call, keys[: len(keys) // 2])
            second, outage_2 = self._splitting(call, keys[len(keys) // 2 :])
            return first | second, outage_1 or outage_2
        if unknown := rejected.keys() - keys if rejected else None:
            raise Unavailable(
                f"it rejected '{min(unknown)}', which is not the key of a record sent"
            )
        return rejected, None


def _plain(record: Record) -> Record:
    return record if record.vector is None else replace(record, vector=list(record.vector))


def _within(limit: int, records: dict[str, Record]) -> Iterator[list[str]]:
    """The keys in runs of modest size, since one document's vectors may fill many batches."""
    keys: list[str] = []
    size = 0
    for key, record in records.items():
        keys.append(key)
        if record.vector and (size := size + FLOAT_SIZE * len(record.vector)) > 2 * limit:
            yield keys
            keys, size = [], 0
    yield keys
