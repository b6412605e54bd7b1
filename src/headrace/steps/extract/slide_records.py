"""What office-oxide leaves out of PowerPoint 97 slides: headers, comments, objects (MS-PPT)."""

import struct
import zlib
from collections.abc import Iterator

from headrace.steps.extract.reading import Member

_STRING, _HEADERS_AND_FOOTERS, _OBJECT, _EXTENSION, _COMMENT = 0xFBA, 0xFD9, 0x1011, 0x138B, 0x2EE0
_DRAWING = 0x40C
_COMMENT_TEXT = 1
_record_head = struct.Struct("<HHI").unpack_from


def scan(stream: bytes) -> tuple[list[str], list[Member]]:
    """The texts and the embedded objects."""
    texts: list[str] = []
    objects: list[Member] = []
    for parent, kind, instance, body in _atoms(memoryview(stream), parent=0):
        is_comment = parent == _COMMENT and instance == _COMMENT_TEXT
        if kind == _STRING and (is_comment or parent == _HEADERS_AND_FOOTERS):
            texts.append(str(body, "utf-16-le", "replace"))
        elif kind == _OBJECT:
            objects.append(_compressed(body) if instance else Member.of("object", bytes(body)))
    return texts, objects


def _atoms(records: memoryview, parent: int) -> Iterator[tuple[int, int, int, memoryview]]:
    position = 0
    while position + 8 <= len(records):
        flags, kind, size = _record_head(records, position)
        body = records[position + 8 : position + 8 + size]
        position += 8 + size
        if kind == _DRAWING:  # most of the file, and the library has read it
            continue
        if flags & 0xF == 0xF or kind == _EXTENSION:
            yield from _atoms(body, kind)
        else:
            yield parent, kind, flags >> 4, body


def _compressed(body: memoryview) -> Member:
    size = max(int.from_bytes(body[:4], "little"), 1)  # to zlib, a limit of 0 is no limit
    return Member("object", size, lambda: zlib.decompressobj().decompress(body[4:], size))
