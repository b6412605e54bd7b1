"""Blobs: pieces of at most a mebibyte, compressed, named by their digest and counted by use."""

import io
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import IO, Any, TypeAlias

import zstandard

from headrace.database import Database
from headrace.model import HeadraceError, Stream
from headrace.store.file import open_store

PIECE = 1 << 20
Blob: TypeAlias = tuple[bytes, bytes]
"""A digest and the compressed data."""


class Damaged(HeadraceError):
    """A blob is missing, or is not what its name says."""


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def digest(data: bytes) -> bytes:
    # Equal digests share storage across users' documents, so collisions must be hard to craft.
    return sha256(data).digest()[:16]


def blob(piece: bytes) -> Blob:
    return digest(piece), _codec.compress(piece)


def add(database: Database, blobs: Sequence[Blob]) -> None:
    """Count one more use of each. Writing the data again mends a damaged copy."""
    database.insert(
        "INSERT INTO blobs VALUES ... "
        "ON CONFLICT (digest) DO UPDATE SET uses = uses + 1, data = excluded.data",
        [(name, 1, data) for name, data in blobs],
    )


def release(database: Database, digests: Iterable[bytes]) -> None:
    """Count one use less of each, and delete those that nothing uses."""
    counted = Counter(digests)
    if not counted or in_doubt(database):
        return
    for name, uses in counted.items():
        if not (
            database.run("DELETE FROM blobs WHERE digest = ? AND uses = ? RETURNING 1", name, uses)
            or database.run(
                "UPDATE blobs SET uses = uses - ?1 WHERE digest = ?2 AND uses > ?1 RETURNING 1",
                uses,
                name,
            )
        ):
            doubt(database)


def doubt(database: Database) -> None:
    """Damage has spoilt the counts, so delete no blob until they have been made again."""
    database.run("INSERT OR IGNORE INTO doubts VALUES ('uses')")


def in_doubt(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM doubts"))


def recount(database: Database, uses: Counter[bytes]) -> None:
    for name, counted in database.run("SELECT digest, uses FROM blobs"):
        if not uses[name]:
            database.run("DELETE FROM blobs WHERE digest = ?", name)
        elif uses[name] != counted:
            database.run("UPDATE blobs SET uses = ? WHERE digest = ?", uses[name], name)
    database.run("DELETE FROM doubts")


def read(database: Database, name: bytes) -> bytes:
    data = database.value("SELECT data FROM blobs WHERE digest = ?", name)
    try:
        if data and zstandard.frame_content_size(data) <= PIECE:
            piece = _codec.decompress(data)
            if digest(piece) == name:
                return piece
    except (zstandard.ZstdError, TypeError):
        pass
    raise Damaged(
        f"blob {name.hex()} in {database.path} is damaged; "
        "`headrace verify --repair` stores it again from the source"
    )


class StoredStream(Stream):
    def __init__(self, state: Path, digests: Sequence[bytes], size: int) -> None:
        self.state, self.digests, self.size = state, digests, size

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    def __init__(self, stream: StoredStream) -> None:
        self._stream = stream
        self._database = open_store(stream.state, create=False)
        self._position = 0
        self._loaded = (-1, b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._stream.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._stream.size:
            return 0
        number, start = divmod(self._position, PIECE)
        if self._loaded[0] != number:
            self._loaded = number, read(self._database, self._stream.digests[number])
        data = self._loaded[1][start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            self._database.close()
        super().close()
