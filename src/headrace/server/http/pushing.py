"""Pushing JSON Lines. The request plays a client of the bulk port, so both take one way in."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Literal, TypeAlias

from litestar import Response, post
from litestar.exceptions import InternalServerException
from litestar.params import FromQuery, QueryParameter
from msgspec import UNSET, Raw, Struct, UnsetType

from headrace.bulk import records
from headrace.bulk.ingest import Ingest
from headrace.bulk.loader import Loader
from headrace.bulk.messages import VERSION, Begin, End, Finished, Records, Rejected, Request
from headrace.model import ConfigError, HeadraceError
from headrace.model.errors import describe
from headrace.server.http.call import Call, JobName
from headrace.server.http.errors import refusal
from headrace.steps.rows.row import BadRow
from headrace.steps.rows.stream import RowStream
from headrace.store.pushed import reason_for

Mode: TypeAlias = Literal["replace", "partial", "append", "remove", "delete"]

_LARGEST_BODY = 4 << 30
MOST_AT_ONCE = 16
_BATCH_BYTES = 1 << 20
_BATCH_RECORDS = 2000
_MOST_REJECTIONS = 1000
_SILENT_SECONDS = 60


class Rejection(Struct):
    line: int | None
    """None if another request of the transaction sent it."""
    reason: str


class Receipt(Struct):
    added: int = 0
    """Durable and searchable."""
    queued: int = 0
    """Waiting for their transaction's commit."""
    rejected: int = 0
    skipped: int = 0
    """Added, but left out of every output, as by a filter."""
    rejections: list[Rejection] = []
    """The first 1,000."""
    error: str | UnsetType = UNSET


@post(
    "/jobs/{job:str}/records", admits=["push"], status_code=200, request_max_body_size=_LARGEST_BODY
)
async def push(
    request: Call,
    job: JobName,
    mode: Annotated[Mode | None, QueryParameter(description="Overrides the records' own.")] = None,
    transaction: Annotated[str | None, QueryParameter(min_length=1, max_length=1000)] = None,
    end: FromQuery[Literal["commit", "rollback"] | None] = None,
    final_merge: FromQuery[bool] = False,
    update_spelling: FromQuery[bool] = False,
) -> Response[Receipt]:
    """Load JSON Lines into a push job. The answer comes once the records are searchable."""
    if end and not transaction:
        raise ConfigError(f"end={end} needs transaction=NAME")
    loader = request.supervisor.loader(job)
    if request.supervisor.job(job).paused:
        raise refusal(409, f"job '{job}' is paused; resume it, and push again")
    begin = Begin(VERSION, job, "", transaction or False, final_merge, update_spelling)
    upload = _Upload(request.stream(), mode, End(end or "end"))
    async with request.services.pushes:  # the others' threads are left for searches
        try:
            receipt = await asyncio.to_thread(upload.load, loader, begin)
        finally:
            upload.abandoned = True
    return Response(receipt, status_code=422 if receipt.rejected else 200)


class _Upload:
    """It reads no further than the ingest has asked, so a full inbox holds the sender back."""

    def __init__(self, chunks: AsyncIterator[bytes], mode: Mode | None, end: End) -> None:
        self.abandoned = False
        self._rows = RowStream(io.BufferedReader(_Body(chunks)), "", "jsonl", [])
        self._mode, self._end = mode, end
        self._requests, self._receipt = self._read(), Receipt()

    def load(self, loader: Loader, begin: Begin) -> Receipt:
        with loader.tickets.issue(begin) as ticket:
            Ingest(self, loader, ticket).run()
        receipt = self._receipt
        receipt.rejections.sort(key=lambda rejection: rejection.line or 0)
        if receipt.rejected:
            receipt.error = (
                f"{receipt.rejected:,} of the records were rejected, and the rest taken; "
                f"the first: {receipt.rejections[0].reason}"
            )
        return receipt

    def receive(self, seconds: float) -> Request:
        return next(self._requests)

    def send(self, message: object, patience: float) -> None:
        if self.abandoned:
            raise ConnectionError("the server is stopping")
        match message:
            case Rejected(record, reason):
                self._reject(records.unpacked(record)[1], reason)
            case Finished(status):
                receipt = self._receipt
                receipt.added, receipt.queued = status.added, status.queued
                receipt.skipped = status.skipped

    def _read(self) -> Iterator[Request]:
        batch: list[Raw] = []
        size = 0
        for record in self._records():
            batch.append(record)
            size += len(record)
            if size >= _BATCH_BYTES or len(batch) == _BATCH_RECORDS:
                yield Records(batch)
                batch, size = [], 0
        yield Records(batch)
        yield self._end

    def _records(self) -> Iterator[Raw]:
        for found in self._rows:
            if isinstance(found, BadRow):
                self._note(Rejection(found.args[0], describe(found)))
                continue
            line, row = found
            try:
                yield records.packed(row, self._mode, f"line {line}")
            except (HeadraceError, TypeError, ValueError, OverflowError, RecursionError) as error:
                self._reject(f"line {line}", reason_for(error))

    def _reject(self, origin: str, reason: str) -> None:
        number = origin.removeprefix("line ")
        line = int(number) if number.isdecimal() else None
        self._note(Rejection(line, f"{origin}: {reason}" if origin else reason))

    def _note(self, rejection: Rejection) -> None:
        self._receipt.rejected += 1
        if len(self._receipt.rejections) < _MOST_REJECTIONS:
            self._receipt.rejections.append(rejection)


class _Body(io.RawIOBase):
    """A request's body, as a file for another thread."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._loop = chunks, asyncio.get_running_loop()
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._rest:
            chunk = asyncio.run_coroutine_threadsafe(self._next(), self._loop)
            self._rest = memoryview(chunk.result(_SILENT_SECONDS + 1))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    async def _next(self) -> bytes:
        try:
            async with asyncio.timeout(_SILENT_SECONDS):
                return await anext(self._chunks, b"")
        except TimeoutError:
            raise refusal(408, f"no more of the body came for {_SILENT_SECONDS} s") from None
        except InternalServerException:  # which is how Litestar says that the client has gone
            raise refusal(400, "the body broke off") from None
