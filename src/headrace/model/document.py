"""What a source yields and steps transform."""

import io
from collections.abc import Sequence
from datetime import datetime
from typing import IO, Any, Literal, Self, TypeAlias

from msgspec import Struct, structs

from headrace.model.access import Access

Mode: TypeAlias = Literal["replace", "partial", "append", "remove", "delete", "merged"]
"""How a document meets its stored predecessor. A `store` step turns an update into "merged"."""

_FLAT = frozenset((str, int, float, bool, datetime))


class Ref(Struct, gc=False, omit_defaults=True):
    """What a listing can tell about a document without fetching it."""

    id: str
    version: str | int | None = None
    """Changes whenever the document does. Without one, every sync fetches and compares it."""
    size: int | None = None
    type: str = ""
    modified: datetime | None = None
    url: str = ""
    access: Access | None = None
    hub: bool = False
    """It may have children, so it is fetched even if no output wants the document itself."""
    access_version: str | None = None
    """For an access that is costly to list: whenever that changes, this or `version` does.

    When either has changed, `Source.access` is asked. The fetch must give the access too.
    """

    @property
    def tells_access(self) -> bool:
        return self.access is not None or self.access_version is not None


class Stream:
    """Content too large to hold in memory. It must survive pickling, to reach a worker."""

    size: int

    def open(self) -> IO[bytes]:
        """A new seekable reader, at the start."""
        raise NotImplementedError


class Document(Struct):
    """A document, or one part of it."""

    id: str
    text: str = ""
    title: str = ""
    url: str = ""
    part: str = ""
    """Names a chunk or an attachment within the document. Empty for the document itself."""
    type: str = ""
    """The media type of the content, such as `application/pdf`."""
    content: bytes | Stream | None = None
    """The raw bytes. Use `read` or `open`, which work for any size."""
    fields: dict[str, Any] = {}
    """Text, numbers, booleans, dates, times and durations, or lists of them."""
    access: Access | None = None
    """None leaves it to the ref, and then to the job."""
    vector: Sequence[float] | None = None
    version: str | int | None = None
    """The version that the fetch saw. None leaves it to the ref; empty means not to be trusted."""
    container: str | None = None
    """The id of a document whose deletion takes this one with it."""
    children: Sequence[Ref] = ()
    """Further documents to visit."""
    mode: Mode = "replace"

    @property
    def size(self) -> int:
        """The length of the content in bytes, or without content of the text in characters."""
        if self.content is None:
            return len(self.text)
        return self.content.size if isinstance(self.content, Stream) else len(self.content)

    def open(self) -> IO[bytes]:
        """The content as a file."""
        if isinstance(self.content, Stream):
            return self.content.open()
        return io.BytesIO(self.content or b"")

    def read(self) -> bytes:
        """The whole content."""
        if isinstance(self.content, Stream):
            with self.content.open() as file:
                return file.read()
        return self.content or b""

    def replace(self, **changes: Any) -> Self:
        """A copy, with fields of its own, that differs in the given attributes."""
        twin = structs.replace(self, **changes)
        if "fields" not in changes:
            fields = twin.fields = dict(self.fields)
            if not _FLAT.issuperset(map(type, fields.values())):
                for name, value in fields.items():
                    if isinstance(value, (list, dict)):
                        fields[name] = value.copy()
        return twin


class Fragment(Document):
    """An access with a name, for others to take as their `Acl`'s parent. It makes no record.

    It is listed, changed and deleted like any document: `Fragment("space/hr", access=[...])`.
    """
