"""Reading what a server sends, within bounds."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from headrace.model import HeadraceError, Skip, Stream

GZIP = b"\x1f\x8b"
CHUNK = 1 << 16
TOO_LARGE = "larger than max_size"


def head(chunks: Iterable[bytes], most: int) -> bytes:
    """All of them, or enough to show that there is more than `most`."""
    taken, size = [], 0
    for chunk in chunks:
        taken.append(chunk)
        if (size := size + len(chunk)) > most:
            break
    return b"".join(taken)


def gunzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """In small pieces, however far the input expands."""
    unpacker = None
    try:
        for rest in chunks:
            while rest:
                if unpacker and unpacker.eof and rest[0] != GZIP[0]:
                    return  # browsers overlook what a script prints after the end
                if unpacker is None or unpacker.eof:  # a file may have several members
                    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
                yield unpacker.decompress(rest, CHUNK)
                rest = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    except zlib.error as error:
        raise HeadraceError("its gzip compression is damaged") from error
    if unpacker and not unpacker.eof:
        raise HeadraceError("its gzip compression is cut short")


class Download(Stream):
    """A body in a file."""

    def __init__(self, path: Path, chunks: Iterable[bytes], most: int) -> None:
        self.path, self.size = path, 0
        try:
            with path.open("wb") as file:
                for chunk in chunks:
                    self.size += file.write(chunk)
                    if self.size > most:
                        raise Skip(TOO_LARGE)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def open(self) -> IO[bytes]:
        return self.path.open("rb")
