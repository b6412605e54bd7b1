"""Fetching a remote file so that its bytes and its version belong together."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import IO
from urllib.parse import quote

from headrace.model import ConfigError, Context, Document, Ref, Retry, Source, Stream
from headrace.sources.files.selection import Selection, media_type
from headrace.sources.remote.downloads import Downloads

_ON_DISK_ABOVE = 8 << 20


def version(size: int, modified: int, mark: str = "") -> str:
    """`modified` is in seconds. The mark is whatever else changes with the content."""
    return f"{size}:{modified}:{mark}"


def size_of(version: str) -> int:
    return int(version.partition(":")[0])


def mark_of(version: str) -> str:
    return version.split(":", 2)[2]


class RemoteFiles(Source):
    """An id is the path below the root. A subclass lists refs whose versions `version` made."""

    concurrency = 16

    def __init__(
        self,
        url: str,
        include: Sequence[str] | str,
        exclude: Sequence[str] | str,
        hidden: bool,
        timeout: float,
    ) -> None:
        if not timeout > 0:
            raise ConfigError("timeout must be more than 0")
        self.url = url
        """The root, without credentials, ending in a slash."""
        self._selection, self._timeout = Selection(include, exclude, hidden), timeout

    def _version(self, id: str) -> str:
        """The file's present version. Raises `Gone`."""
        raise NotImplementedError

    def _download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        """Copy the file, and return its version afterwards. Stop early if it is not as expected."""
        raise NotImplementedError

    def fingerprint(self) -> object:
        return "remote files", self.url  # globs and logins choose documents, but change none

    def open(self, context: Context) -> None:
        self._downloads = Downloads(context)

    def describe(self, ref: Ref) -> Ref:
        size = modified = None
        if isinstance(ref.version, str):
            size, modified = size_of(ref.version), _modified(ref.version)
        url = self._url_of(ref.id)
        return Ref(ref.id, ref.version, size, media_type(ref.id), modified, url, ref.access)

    def fetch(self, ref: Ref) -> Document:
        expected = str(ref.version or self._version(ref.id))
        for _ in range(2):  # the listing's version may be out of date, but then the file must rest
            content, found = self._content(ref.id, expected)
            if found == expected:
                return Document(
                    ref.id,
                    title=ref.id.rpartition("/")[2],
                    url=self._url_of(ref.id),
                    type=media_type(ref.id),
                    content=content,
                    fields={"size": size_of(found), "modified": _modified(found)},
                    version=found,
                )
            expected = found
        raise Retry("it changed while it was being read")

    def _content(self, id: str, expected: str) -> tuple[bytes | Stream, str]:
        if size_of(expected) <= _ON_DISK_ABOVE:
            found = self._download(id, expected, buffer := BytesIO())
            return buffer.getvalue(), found
        download = self._downloads.new()
        with download.filling() as file:
            return download, self._download(id, expected, file)

    def _url_of(self, id: str) -> str:
        return self.url + quoted(id)


def quoted(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")  # the bytes of a name that is not UTF-8
    except UnicodeEncodeError:
        return quote(path, errors="surrogatepass")  # half a pair, which Windows allows


def _modified(version: str) -> datetime | None:
    with suppress(OverflowError, ValueError):  # a file can be dated after the year 9999
        return datetime.fromtimestamp(int(version.split(":", 2)[1]), UTC)
    return None
