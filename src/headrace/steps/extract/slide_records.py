"""What office-oxide leaves out of PowerPoint 97 files: headers, comments, objects (MS-PPT)."""

import struct
import zlib
from collections.abc import Iterator

from headrace.steps.extract.reading import Member

_NOTES, _MASTER, _HANDOUT, _HEADERS_AND_FOOTERS, _COMMENT = 0x3F0, 0x3F8, 0xFC9, 0xFD9, 0x2EE0
_TEXT_ROLE, _WIDE_TEXT, _NARROW_TEXT, _STRING = 0xF9F, 0xFA0, 0xFA8, 0xFBA
_DRAWING, _OBJECT, _EXTENSION = 0x40C, 0x1011, 0x138B
_FREE_TEXT = 4  # any other role, on a master, holds a prompt such as "Click to edit"
_COMMENT_TEXT = 1
_FIELD = "*"  # stands for the date or the slide's number
_record_head = struct.Struct("<HHI").unpack_from


def scan(stream: bytes, current_user: bytes) -> tuple[list[str], list[Member]]:
    """The texts and the embedded objects."""
    texts: list[str] = []
    objects: list[Member] = []
    for offset in _current_records(stream, current_user):
        flags, kind, size = _record_head(stream, offset)
        body = memoryview(stream)[offset + 8 : offset + 8 + size]
        if kind == _OBJECT:
            objects.append(_compressed(body) if flags >> 4 else Member.of("object", bytes(body)))
        elif flags & 0xF == 0xF:
            texts += _texts(body, kind, shapes=kind in (_NOTES, _MASTER, _HANDOUT))
    return [line for text in texts for line in text.splitlines() if line != _FIELD], objects


def _current_records(stream: bytes, current_user: bytes) -> list[int]:
    """A quick save appends records and leaves the old ones, with text that has been deleted."""
    offsets: dict[int, int] = {}
    edit = int.from_bytes(current_user[16:20], "little")
    while 0 < edit <= len(stream) - 24:
        earlier, directory = struct.unpack_from("<II", stream, edit + 16)
        count = _record_head(stream, directory)[2] // 4
        numbers = iter(struct.unpack_from(f"<{count}I", stream, directory + 8))
        for run in numbers:
            first, length = run & 0xFFFFF, run >> 20
            for id, offset in zip(range(first, first + length), numbers, strict=False):
                offsets.setdefault(id, offset)
        edit = earlier if earlier < edit else 0
    return sorted(set(offsets.values()))


def _texts(records: memoryview, parent: int, shapes: bool) -> Iterator[str]:
    position, role = 0, None
    while position + 8 <= len(records):
        flags, kind, size = _record_head(records, position)
        body = records[position + 8 : position + 8 + size]
        position += 8 + size
        is_comment = parent == _COMMENT and flags >> 4 == _COMMENT_TEXT
        if flags & 0xF == 0xF or kind == _EXTENSION:
            if shapes or kind != _DRAWING:
                yield from _texts(body, kind, shapes)
        elif kind == _STRING and (is_comment or parent == _HEADERS_AND_FOOTERS):
            yield str(body, "utf-16-le", "replace")
        elif kind == _TEXT_ROLE:
            role = int.from_bytes(body, "little")
        elif kind in (_WIDE_TEXT, _NARROW_TEXT) and shapes and role == _FREE_TEXT:
            yield str(body, "utf-16-le" if kind == _WIDE_TEXT else "latin-1", "replace")


def _compressed(body: memoryview) -> Member:
    size = max(int.from_bytes(body[:4], "little"), 1)  # to zlib, a limit of 0 is no limit
    return Member("object", size, lambda: zlib.decompressobj().decompress(body[4:], size))
