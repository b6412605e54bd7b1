"""What an output holds."""

from array import array
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct, json
from xxhash import xxh3_128, xxh3_128_hexdigest, xxh32_hexdigest

from headrace.model.access import Tokens

_canonical = json.Encoder(order="sorted").encode


class Payload(Protocol):
    """A document in an output's own form."""

    digest: str
    size: int


class Record(Struct, gc=False):
    """One part of one document, ready for an output. Its strings hold no NUL or lone surrogate."""

    key: str
    job: str
    id: str
    part: str = ""
    url: str = ""
    title: str = ""
    text: str = ""
    fields: dict[str, Any] = {}
    access: Tokens = ()
    vector: Sequence[float] | None = None
    digest: str = ""
    payload: Payload | None = None
    """Only for an output with a packer, where it stands for the URL, title, text and so on."""

    def checksum(self) -> str:
        """What `digest` should be.

        It leaves out the access, which changes in place, and is the same after a round trip of
        the fields through JSON and of the vector through 32-bit floats.
        """
        hasher = xxh3_128(
            _canonical((self.job, self.id, self.part, self.url, self.title, self.fields))
        )
        hasher.update(self.text.encode())
        if self.vector is not None:
            hasher.update(b"\0" + array("f", self.vector).tobytes())
        return hasher.hexdigest()


def default_key(job: str, id: str, part: str) -> str:
    """A UUID (version 8), so that no id is too long or too odd for an engine.

    Documents of one folder share its first block. They are written together, so their keys then
    land on the same pages of a B-tree instead of all over it.
    """
    folder = xxh32_hexdigest(id.rpartition("/")[0].encode()) if "/" in id else ""
    h = xxh3_128_hexdigest(f"{job}\0{id}\0{part}".encode())
    return f"{folder or h[:8]}-{h[8:12]}-8{h[13:16]}-a{h[17:20]}-{h[20:]}"
