"""What office-oxide leaves out of an Excel 97 workbook: headers, footers, text boxes (MS-XLS)."""

import re
import struct
from collections.abc import Iterator

_HEADER, _FOOTER, _PASSWORD, _CONTINUE, _SHEET, _TEXT_BOX = 0x14, 0x15, 0x2F, 0x3C, 0x85, 0x1B6
_SHAPE, _COMMENT_SHAPE = 0x5D, b"\x19\x00"
_WANTED = {_HEADER, _FOOTER, _PASSWORD, _CONTINUE, _SHEET, _TEXT_BOX, _SHAPE}
# A header sets fonts, sizes and colours, and places page numbers, with codes after an ampersand.
_CODE = re.compile(r'&(?:"[^"]*"|\d+|K[0-9A-Fa-f+-]{6}|.)')
_STYLES = ('"', *"0123456789BEIKSUXY")
_record_head = struct.Struct("<HH").unpack_from


def scan(workbook: bytes) -> tuple[list[str], list[str]]:
    """The names of the sheets, and the texts."""
    sheets: list[str] = []
    texts: list[str] = []
    awaited = 0  # the characters of a text box follow it in further records
    shape = b""
    for kind, body in _records(workbook):
        if kind == _PASSWORD:
            break
        if kind == _SHEET:
            sheets.append(_string(body[7:]))
        elif kind in (_HEADER, _FOOTER):
            texts += _CODE.sub(_replacement, _string(body[2:])).splitlines()
        elif kind == _SHAPE:
            shape = body[4:6]
        elif kind == _TEXT_BOX and shape != _COMMENT_SHAPE:  # the library reads comments
            texts.append("")
            awaited = int.from_bytes(body[10:12], "little")
        elif kind == _CONTINUE and awaited:
            piece = _string(body)[:awaited]
            texts[-1] += piece
            awaited = max(awaited - len(piece.encode("utf-16-le")) // 2, 0)
    return sheets, [line for text in texts for line in text.splitlines()]


def _records(workbook: bytes) -> Iterator[tuple[int, bytes]]:
    position, last = 0, len(workbook) - 4
    while position <= last:
        kind, size = _record_head(workbook, position)
        position += 4 + size
        if kind in _WANTED:
            yield kind, workbook[position - size : position]


def _string(data: bytes) -> str:
    """A flag that says how wide the characters are, and then the characters."""
    return data[1:].decode("utf-16-le" if data and data[0] & 1 else "latin-1", "replace")


def _replacement(code: re.Match[str]) -> str:
    return "&" if code[0] == "&&" else "" if code[0].startswith(_STYLES, 1) else "\n"
