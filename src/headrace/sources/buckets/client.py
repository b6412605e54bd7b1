"""OpenDAL's calls, with Headrace's errors. Its blocking calls would hold up every other thread."""

import re
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

from opendal import AsyncOperator, exceptions
from opendal.layers import RetryLayer, TimeoutLayer
from opendal.types import Entry, Metadata

from headrace.model import Forbidden, Gone, HeadraceError, Ref, Retry, Unavailable
from headrace.sources.buckets.clouds import Options
from headrace.sources.remote.loop import begin, complete
from headrace.sources.remote.source import mark_of, quoted, size_of, version

_PAGE = 1000
_PIECE = 8 << 20
_WRONG_KEYS = (
    "InvalidAccessKeyId|SignatureDoesNotMatch|InvalidToken|ExpiredToken|InvalidTokenId"
    "|AuthenticationFailed|AuthorizationFailure|status: 401"
)
_ERRORS = (
    exceptions.Unexpected,
    exceptions.ConfigInvalid,
    exceptions.NotFound,
    exceptions.PermissionDenied,
    exceptions.RateLimited,
)


class Client:
    def __init__(self, service: str, options: Options, prefix: str, timeout: float) -> None:
        self._service, self._options, self._timeout = service, options, timeout
        self._prefix, self._answered = prefix, False
        self._bucket_setting = "bucket" if "bucket" in options else "container"
        self._operators = lru_cache(512)(self._connect)

    def pages(self, after: str = "") -> Iterator[list[Ref]]:
        """Each is asked for while the one before it is being worked through."""
        with self._translated(listing=True):
            entries, page = complete(self._first_page(after))
            self._answered = True
            first = page[0] if page else None
            while page:
                coming = begin(self._page(entries))
                yield page
                page = coming.result()
                if first in page:  # it was told of more, but not where
                    raise HeadraceError("the server's listing begins again instead of going on")

    def after(self, id: str) -> set[str]:
        return {ref.id for page in self.pages(id) for ref in page if ref.id > id}

    def version(self, id: str) -> str:
        with self._translated():
            return complete(_stat(*self._way_to(id)))

    def download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        size, tag = size_of(expected), mark_of(expected)
        pieces: list[dict[str, Any]] = [{}]
        if size > _PIECE:
            pieces = [
                {"offset": at, "size": min(_PIECE, size - at)} for at in range(0, size, _PIECE)
            ]
        with self._translated():
            try:
                for piece in pieces:
                    sink.write(complete(_read(*self._way_to(id), if_match=tag or None, **piece)))
            except (exceptions.ConditionNotMatch, exceptions.RangeNotSatisfied):
                if (found := self.version(id)) == expected:
                    raise Retry("it changed while it was being read") from None
                return found
        return expected if tag else self.version(id)

    def _operator(self, beginning: str) -> AsyncOperator:
        """For the keys that begin so. One that many calls share can stop sending, for good."""
        return self._operators(beginning, threading.get_ident())

    def _connect(self, beginning: str, thread: int) -> AsyncOperator:
        options = {name: value for name, value in self._options.items() if value}
        options[self._bucket_setting] += beginning
        return (
            AsyncOperator(self._service, **options)
            .layer(TimeoutLayer(self._timeout, self._timeout))
            .layer(RetryLayer(max_times=2, min_delay=0.1))  # spares starting a listing again
        )

    def _way_to(self, id: str) -> tuple[AsyncOperator, str]:
        """The library drops a path's outer spaces and empty parts, but not a bucket name's."""
        path = f"/{self._prefix}{id}"
        if path[-1].isspace():
            return self._operator(f"{quoted(path)}#"), "never sent"
        before, empty_part, after = path.rpartition("//")
        if empty_part:
            return self._operator(f"{quoted(before)}/"), f"/{after}"
        return self._operator(""), path

    async def _first_page(self, after: str) -> tuple[AsyncIterator[Entry], list[Ref]]:
        try:
            return await self._start(after)
        except (exceptions.Unexpected, exceptions.ConfigInvalid) as error:
            home = re.search(r'"x-amz-bucket-region": "([\w-]+)"', str(error))
            if not home or home[1] == self._options["region"]:
                raise
            self._options["region"] = home[1]
            self._operators.cache_clear()
            return await self._start(after)

    async def _start(self, after: str) -> tuple[AsyncIterator[Entry], list[Ref]]:
        bucket = self._operator("")
        can_skip = after and bucket.capability().list_with_start_after
        start = self._prefix + after if can_skip else None
        entries = aiter(await bucket.list(f"/{self._prefix}", recursive=True, start_after=start))
        return entries, await self._page(entries)

    async def _page(self, entries: AsyncIterator[Entry]) -> list[Ref]:
        page, start = [], len(self._prefix)
        async for entry in entries:
            if not (path := entry.path).endswith("/"):  # which marks a folder
                page.append(Ref(path[start:], _version(entry.metadata)))
                if len(page) == _PAGE:
                    break
        return page

    @contextmanager
    def _translated(self, *, listing: bool = False) -> Iterator[None]:
        try:
            yield
        except _ERRORS as error:
            if "timeout reached" in str(error):
                self._operators.cache_clear()
            raise self._meaning(error, listing) from error

    def _meaning(self, error: Exception, listing: bool) -> Exception:
        text, reason = str(error), _reason(str(error))
        bucket = self._options[self._bucket_setting]
        if "RequestTimeTooSkewed" in text:
            return Unavailable(f"this machine's clock is too far from that of '{bucket}'; set it")
        if re.search(_WRONG_KEYS, text):
            return Unavailable(f"the credentials for '{bucket}' were refused: {reason}")
        if re.search(r"(?i)(load|signing).*credential|signing http request", text):
            return Unavailable(f"found no usable credentials for '{bucket}': {reason}")
        if re.search("NoSuchBucket|ContainerNotFound", text) or (
            listing and isinstance(error, exceptions.NotFound)
        ):
            return Unavailable(f"there is no bucket '{bucket}'")
        if re.search("InvalidObjectState|BlobArchived", text):
            return HeadraceError("it is in archival storage; restore it, or exclude it")
        if isinstance(error, exceptions.NotFound):
            return Gone()
        if isinstance(error, exceptions.PermissionDenied):
            return Forbidden(f"permission denied: {reason}")
        if re.match(r"\w+ \((temporary|persistent)\)", text):
            if self._answered or not listing:
                return Retry(reason)
            return Unavailable(f"cannot reach the bucket '{bucket}': {reason}")
        return HeadraceError(reason)


async def _stat(operator: AsyncOperator, path: str) -> str:
    return _version(await operator.stat(path))


async def _read(operator: AsyncOperator, path: str, **options: Any) -> bytes:
    return await operator.read(path, **options)


def _version(metadata: Metadata) -> str:
    """An ETag follows the content alone. The time, which is a field, can change without it."""
    modified = metadata.last_modified
    seconds = int(modified.timestamp()) if modified else 0
    return version(metadata.content_length, seconds, metadata.etag or "")


def _reason(text: str) -> str:
    """The server's words, or the root cause, out of a report of many lines."""
    if said := re.search(r'message: "((?:[^"\\]|\\[^n]){1,200})', text):
        return said[1].partition(". ")[0]
    headline = text.partition("\n")[0].partition(" => ")[2]
    cause = text.partition("\nSource:\n")[2].strip().partition("\n")[0].rpartition("): ")[2]
    status = re.search(r"status: (\d+)", text)
    return (f"HTTP {status[1]}" if status else cause or headline or text)[:200]
