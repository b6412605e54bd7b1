"""The bodies of requests and answers, as in MS-SMB2 section 2.2 and MS-FSCC section 2.4.

Those sent for every file are packed here: the library's structures take most of a listing's time.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from smbprotocol.header import Commands
from smbprotocol.open import SMB2QueryDirectoryRequest, SMB2ReadRequest

CHAINED = b"\xff" * 16
"""In place of a handle: that of the message before."""
READ_DATA, WRITE_DATA, READ_ATTRIBUTES, READ_CONTROL = 0x1, 0x2, 0x80, 0x20000
FOLDER, FILE = 0x1, 0x40
_IMPERSONATE, _SHARE_ALL, _EXISTING = 2, 7, 1
_HEADER = 64
_ANSWER = (1 << 16) - 1
_ID_FULL_DIRECTORY = 38
_SECURITY, _OWNER_AND_DACL = 3, 0x5
_ENTRY = struct.Struct("<I4x16xqqq8xIII4xQ")


class Packed(bytes):
    """All that the library asks of a message."""

    COMMAND: int

    def pack(self) -> bytes:
        return bytes(self)


class Facts(NamedTuple):
    """Times are in tenths of a microsecond since 1601."""

    written: int
    changed: int
    size: int


class Listed(NamedTuple):
    name: str
    facts: Facts
    attributes: int
    reparse_tag: int
    number: int


def create(path: str, access: int, kind: int = 0) -> Packed:
    """Opens what exists, and keeps nobody else from writing or deleting it."""
    name = path.strip("/").replace("/", "\\").encode("utf-16-le", "surrogatepass")
    fields = _IMPERSONATE, access, _SHARE_ALL, _EXISTING, kind, _HEADER + 56, len(name)
    body = struct.pack("<H2xI16xI4xIIIHH8x", 57, *fields) + (name or b"\0")
    return _packed(Commands.SMB2_CREATE, body)


def close(handle: bytes) -> Packed:
    return _packed(Commands.SMB2_CLOSE, struct.pack("<H6x16s", 24, handle))


def query_security(handle: bytes) -> Packed:
    body = struct.pack("<HBxI8xI4x16sx", 41, _SECURITY, _ANSWER, _OWNER_AND_DACL, handle)
    return _packed(Commands.SMB2_QUERY_INFO, body)


def query_folder(handle: bytes, pattern: str = "*") -> Any:
    message = SMB2QueryDirectoryRequest()
    message["file_information_class"], message["file_id"] = _ID_FULL_DIRECTORY, handle
    message["buffer"] = pattern.encode("utf-16-le", "surrogatepass")
    message["output_buffer_length"] = _ANSWER
    return message


def read(handle: bytes, offset: int, length: int) -> Any:
    message = SMB2ReadRequest()
    message["file_id"], message["offset"], message["length"] = handle, offset, length
    return message


def handle_in(created: bytes) -> bytes:
    return created[64:80]


def facts_in(created: bytes) -> Facts:
    return Facts(*struct.unpack_from("<24xqq8xq", created))


def data_in(answer: bytes) -> bytes:
    """Of a read."""
    offset, length = struct.unpack_from("<2xBxI", answer)
    return answer[offset - _HEADER :][:length]


def info_in(answer: bytes) -> bytes:
    """Of a query."""
    offset, length = struct.unpack_from("<2xHI", answer)
    return answer[offset - _HEADER :][:length]


def entries_in(info: bytes) -> Iterator[Listed]:
    at, step = 0, len(info)
    while step:
        step, written, changed, size, attributes, length, tag, number = _ENTRY.unpack_from(info, at)
        name = info[at + _ENTRY.size : at + _ENTRY.size + length].decode(
            "utf-16-le", "surrogatepass"
        )
        yield Listed(name, Facts(written, changed, size), attributes, tag, number)
        at += step


def _packed(command: int, body: bytes) -> Packed:
    message = Packed(body)
    message.COMMAND = command
    return message
