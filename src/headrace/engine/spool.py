"""A queue of requests that moves to disk as it grows."""

import pickle
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO

from headrace.engine.work import Request
from headrace.model import Unavailable

_PAGE = 500
_PAGE_BYTES = 4 << 20


class Spool:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._offsets: deque[int] = deque()
        self._tail: list[Request] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._offsets or self._tail)

    def add(self, request: Request) -> None:
        self._tail.append(request)
        self._size += request.size
        if len(self._tail) >= _PAGE or self._size > _PAGE_BYTES:
            try:
                self._spill()
            except OSError as error:
                raise Unavailable(f"cannot keep state in {self._folder}: {error}") from error

    def take(self) -> list[Request]:
        """The oldest page."""
        if self._file and self._offsets:
            self._file.seek(self._offsets.popleft())
            page: list[Request] = pickle.load(self._file)
            return page
        page, self._tail, self._size = self._tail, [], 0
        return page

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # closing tries a failed write again
                self._file.close()

    def _spill(self) -> None:
        from tempfile import TemporaryFile

        self._file = self._file or TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._offsets.append(self._file.seek(0, 2))
        pickle.dump(self._tail, self._file)
        self._file.flush()
        self._tail, self._size = [], 0
