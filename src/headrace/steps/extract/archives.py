"""Tar archives, and files compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
import tarfile
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BytesIO

from msgspec.structs import replace

from headrace.model import Skip
from headrace.steps.extract import formats
from headrace.steps.extract.reading import TOO_LARGE, File, Member, Reading, is_hidden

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
    inner, name = formats.sniff(data, ""), _original_name(file)
    if inner == _TAR or inner in formats.COMPRESSED:
        file.budget.expanded -= len(data)  # it is paid for again as members
        # As a member, each further layer of compression counts towards max_depth.
        members = _tar_members(data) if inner == _TAR else [Member.of(name or "content", data)]
        return Reading(file.type, members=members)
    if len(data) > file.settings.max_size:
        raise Skip(TOO_LARGE)
    hint = file.hint if file.hint.startswith("text/") else formats.hint_for(name) or file.hint
    return formats.read(replace(file, data=data, type=hint))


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
            if (
                entry.isfile()
                and not is_hidden(entry.name)
                and (stream := archive.extractfile(entry))
            ):
                yield Member(entry.name.removeprefix("./"), entry.size, stream.read)
