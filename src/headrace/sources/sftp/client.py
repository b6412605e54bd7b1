"""One SFTP session, with Headrace's errors and a time limit on silence."""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import IO, Any, TypeVar

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY, FILEXFER_TYPE_REGULAR

from headrace.model import Forbidden, Gone, HeadraceError, Unavailable
from headrace.sources.remote.loop import begin
from headrace.sources.remote.source import size_of, version
from headrace.sources.remote.ticks import Ticks
from headrace.sources.remote.tree import Entry
from headrace.sources.sftp.login import Login

T = TypeVar("T")
_PIECE = 2 << 20  # the library asks for its blocks all at once


class Client:
    def __init__(self, login: Login, root: str, ticks: Ticks, timeout: float) -> None:
        self._host, self._ticks, self._timeout = login.host, ticks, timeout
        self._heard = 0.0
        try:
            self._connection = self._call(login.connect())
            try:
                self._call(self._enter(root))
            except BaseException:
                self.close()
                raise
        except Gone:
            raise Unavailable(f"{login.host} has no folder {root}") from None

    def close(self) -> None:
        async def close() -> None:
            self._connection.abort()

        begin(close())

    def entries(self, folder: str) -> list[Entry]:
        return self._call(self._entries(self._path(folder)))

    def version(self, id: str) -> str:
        return self._call(self._regular(self._path(id)))

    def download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        return self._call(self._download(self._path(id), expected, sink))

    async def _enter(self, root: str) -> None:
        self._sftp = await self._connection.start_sftp_client()
        self._root = (await self._sftp.realpath(_encoded(root))).rstrip(b"/") + b"/"

    async def _entries(self, path: bytes) -> list[Entry]:
        entries = []
        async for found in self._sftp.scandir(path):
            self._heard = time.monotonic()
            name = found.filename.decode(errors="surrogateescape")
            if found.attrs.type == FILEXFER_TYPE_REGULAR:
                entries.append(Entry(name, self._version(found.attrs)))
            elif found.attrs.type == FILEXFER_TYPE_DIRECTORY:
                entries.append(Entry(name))
            elif found.attrs.permissions is None:
                raise HeadraceError("the server does not say which names are files")
        if not entries:  # OpenSSH lists a folder that it may read but not enter as empty
            await self._sftp.stat(path + b".")
        return entries

    async def _regular(self, path: bytes) -> str:
        """The version of a file that is still one, and is not reached through a link."""
        attrs, real = await asyncio.gather(self._sftp.lstat(path), self._sftp.realpath(path))
        if attrs.type != FILEXFER_TYPE_REGULAR or real != path:
            raise Gone
        return self._version(attrs)

    async def _download(self, path: bytes, expected: str, sink: IO[bytes]) -> str:
        if (found := await self._regular(path)) != expected:
            return found
        file = await self._sftp.open(path, "rb")
        try:
            while (left := size_of(expected) - sink.tell()) > 0:
                piece: bytes = await file.read(min(left, _PIECE), sink.tell())
                if not piece:
                    break
                sink.write(piece)
                self._heard = time.monotonic()
            found = self._version(await file.stat())
        finally:
            begin(file.close())  # nothing depends on the answer
        if found == expected and sink.tell() != size_of(expected):
            raise HeadraceError("the server sent less than the file's size")
        return found

    def _version(self, attrs: asyncssh.SFTPAttrs) -> str:
        if attrs.size is None or attrs.mtime is None:
            raise HeadraceError("the server gives no sizes or no times of files")
        # A change of mode or owner may be why the file can no longer be read.
        found = version(attrs.size, attrs.mtime, f"{attrs.permissions}.{attrs.uid}.{attrs.gid}")
        tick = 1 if attrs.mtime % 2 else 2  # FAT's times are all even
        return self._ticks.note(found, attrs.mtime, tick)

    def _path(self, id: str) -> bytes:
        return self._root + _encoded(id)

    def _result(self, answer: Future[T]) -> T:
        """On a slow line, an answer may queue for long behind others that do arrive."""
        while True:
            heard = self._heard
            if wait([answer], self._timeout).done:
                self._heard = time.monotonic()
                return answer.result()
            if self._heard == heard:
                answer.cancel()
                raise TimeoutError

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._result(begin(work))
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath) as error:
            raise Gone from error
        except asyncssh.SFTPPermissionDenied as error:
            raise Forbidden("permission denied") from error
        except TimeoutError as error:
            raise ConnectionError(f"{self._host} gave no answer in {self._timeout:g} s") from error
        except (asyncssh.SFTPNoConnection, asyncssh.SFTPConnectionLost) as error:
            raise ConnectionError(f"lost the connection to {self._host}") from error
        except asyncssh.SFTPError as error:
            raise HeadraceError(f"the server says: {error.reason}") from error
        except (asyncssh.Error, OSError) as error:
            raise ConnectionError(f"cannot reach {self._host}: {error}") from error


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")
