"""Messages as bytes: a length of four bytes, big-endian, and then that much MessagePack."""

from typing import Any, Generic, TypeVar

from msgspec import DecodeError, msgpack

from headrace.model import HeadraceError
from headrace.store.pushed import LARGEST_RECORD

LARGEST_FRAME = LARGEST_RECORD + (2 << 20)
_HEADER = 4
M = TypeVar("M")


class Garbled(HeadraceError):
    """The other side does not keep to the protocol."""


def frame(message: object) -> bytes:
    body = msgpack.encode(message)
    return len(body).to_bytes(_HEADER) + body


class Unframer(Generic[M]):
    """Takes bytes in any pieces. It refuses a frame for its length before any of it arrives."""

    def __init__(self, kind: Any, limit: int = LARGEST_FRAME) -> None:
        self.limit = limit
        self._decode = msgpack.Decoder(kind).decode
        self._buffer = bytearray()

    @property
    def in_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> M | None:
        """The next message, if all of it is here."""
        if len(self._buffer) < _HEADER:
            return None
        if (length := int.from_bytes(self._buffer[:_HEADER])) > self.limit:
            raise Garbled(f"a frame of {length:,} bytes is over the limit of {self.limit:,}")
        if len(self._buffer) < (end := _HEADER + length):
            return None
        body = self._buffer[_HEADER:end]
        del self._buffer[:end]
        try:
            message: M = self._decode(body)
        except (DecodeError, RecursionError, UnicodeError) as error:
            raise Garbled(f"a frame holds no message of the bulk protocol: {error}") from None
        return message
