"""Tar archives, and files compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
import tarfile
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BytesIO

from headrace.steps.extract import formats
from headrace.steps.extract.reading import File, Member, Reading

_TAR = "application/x-tar"
_OPENERS: dict[str, Callable[[BytesIO], BufferedIOBase]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
}
_PIECE = 1 << 20


def read(file: File) -> Reading:
    if file.type == _TAR:
        return Reading(file.type, members=_tar_members(file.data))
    data = _expand(file)
    file.budget.expanded -= len(data)  # it is paid for again as members
    if formats.sniff(data, "") == _TAR:
        return Reading(file.type, members=_tar_members(data))
    return Reading(file.type, members=[Member.of(_original_name(file) or "content", data)])


def _expand(file: File) -> bytes:
    """These formats declare no size that could be trusted, so each piece is paid for in turn."""
    expanded = BytesIO()
    with _OPENERS[file.type](BytesIO(file.data)) as stream:
        while piece := stream.read(_PIECE):
            file.budget.spend(len(piece))
            expanded.write(piece)
    return expanded.getvalue()


def _original_name(file: File) -> str:
    has_only_name = file.type == "application/gzip" and file.data[3] & 0b1100 == 0b1000
    return file.data[10:266].partition(b"\0")[0].decode(errors="replace") if has_only_name else ""


def _tar_members(data: bytes) -> Iterator[Member]:
    with tarfile.open(fileobj=BytesIO(data), mode="r:", encoding="utf-8") as archive:
        for entry in archive:
            if entry.isfile() and (stream := archive.extractfile(entry)):
                yield Member(entry.name.removeprefix("./"), entry.size, stream.read)
