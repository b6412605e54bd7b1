"""Archiving what a zip holds in place of the zip. Nothing is unpacked in staging."""

import lzma
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from headrace.sources.staging.errors import Changed, Reject
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule
from headrace.store.disk import PIECE, Member, stays_inside

_ENCRYPTED = 1
_DEEPEST = 64
_END_MARK, _END_SIZE = b"PK\5\6", 22


class Unzip(Rule):
    """Makes a `.zip` a folder product. Other products pass untouched."""

    def __init__(self, max_size: int = 16 << 30, max_files: int = 100_000) -> None:
        self._max_size, self._max_files = max_size, max_files

    def __call__(self, product: Product) -> None:
        if product.is_folder or not product.filename.lower().endswith(".zip"):
            return
        with _faults(), ZipFile(product.location) as archive:
            _check_whole(archive, product.location)
            entries = _entries(archive)
        if len(entries) > self._max_files:
            raise Reject(f"the zip holds more than {self._max_files} files (max_files)")
        if sum(entry.file_size for entry in entries.values()) > self._max_size:
            raise Reject(f"the zip unpacks to more than {self._max_size} bytes (max_size)")
        product.unzipped = True


def unpacked(product: Product) -> Iterator[Member]:
    with _faults(), ZipFile(product.location) as archive:
        for name, entry in _entries(archive).items():
            yield Member(name, entry.file_size, None if entry.is_dir() else _pieces(archive, entry))
    if not product.still_there():
        raise Changed


def _check_whole(archive: ZipFile, path: str) -> None:
    """`zipfile` skips what surrounds a zip, so it reads a truncated one as a zip stored inside."""
    with open(path, "rb") as file:
        file.seek(-_END_SIZE - len(archive.comment), os.SEEK_END)
        end = file.read(_END_SIZE)
    ends = end.startswith(_END_MARK) and int.from_bytes(end[-2:], "little") == len(archive.comment)
    start = min((entry.header_offset for entry in archive.infolist()), default=archive.start_dir)
    if start or not ends:
        raise Reject("the zip is cut short, or has other data before or after it")


def _pieces(archive: ZipFile, entry: ZipInfo) -> Iterator[bytes]:
    with _faults(), archive.open(entry) as file:  # it stops at the stated size, and checks the CRC
        while piece := file.read(PIECE):
            yield piece


def _entries(archive: ZipFile) -> dict[str, ZipInfo]:
    """By name. Whatever cannot be unpacked just as it is rejects the whole zip."""
    entries: dict[str, ZipInfo] = {}
    for entry in archive.infolist():
        path = PurePosixPath(entry.filename.replace("\\", "/"))
        if not path.parts and entry.filename.endswith("/"):
            continue
        too_long = len(path.parts) > _DEEPEST or any(len(p.encode()) > 255 for p in path.parts)
        if too_long or not stays_inside(name := str(path)):
            raise Reject(f"the zip holds the unsafe name {entry.filename!r}")
        if stat.S_ISLNK(entry.external_attr >> 16) or entry.flag_bits & _ENCRYPTED:
            raise Reject(f"{name} in the zip is a link, or is encrypted")
        if entries.setdefault(name, entry) is not entry:
            raise Reject(f"the zip holds {name} twice")
    for name in entries:
        for parent in map(str, PurePosixPath(name).parents):
            if parent in entries and not entries[parent].is_dir():
                raise Reject(f"the zip holds {parent} as both a file and a folder")
    return entries


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (
        BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error, lzma.LZMAError
    ) as error:  # fmt: skip
        raise Reject(f"the zip cannot be read: {error}") from error
