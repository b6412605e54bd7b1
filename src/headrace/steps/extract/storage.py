"""Compound files: the folders and streams inside old Office documents and Outlook messages."""

from io import BytesIO
from typing import Any

from olefile import STGTY_STORAGE, STGTY_STREAM, OleFileIO  # type: ignore[import-untyped]

from headrace.steps.extract.reading import Member

_FIRST_CHILD = 76  # where an entry keeps the number of its first child


class Storage:
    """One folder of a compound file. Names are in lower case, as the format ignores case."""

    def __init__(self, data: bytes, ole: Any = None, entry: Any = None) -> None:
        self._data = data
        self._ole = ole or OleFileIO(BytesIO(data))
        self._entry = entry or self._ole.root
        self._children = {child.name.lower(): child for child in self._entry.kids}

    def __contains__(self, name: str) -> bool:
        return name in self._children

    def read(self, name: str) -> bytes:
        """A stream, or nothing if there is none of that name."""
        child = self._children.get(name)
        if child is None or child.entry_type != STGTY_STREAM:
            return b""
        # The public `openstream` takes a path, and searches for it from the root.
        data: bytes = self._ole._open(child.isectStart, child.size).read()
        return data

    def folders(self, prefix: str = "") -> dict[str, "Storage"]:
        return {
            name: Storage(self._data, self._ole, child)
            for name, child in sorted(self._children.items())
            if child.entry_type == STGTY_STORAGE and name.startswith(prefix)
        }

    def properties(self, name: str) -> dict[int, Any]:
        """A property set in the root folder."""
        return self._ole.getproperties(name) if name in self else {}

    def member(self, name: str) -> Member:
        """This folder as a file of its own."""
        return Member(name, self._size(self._entry), self._rerooted)

    def _rerooted(self) -> bytes:
        """A copy of the whole file whose root has this folder's children."""
        root = (self._ole.first_dir_sector + 1) * self._ole.sectorsize + _FIRST_CHILD
        child: bytes = self._entry.sid_child.to_bytes(4, "little")
        return b"".join([self._data[:root], child, memoryview(self._data)[root + 4 :]])

    def _size(self, entry: Any) -> int:
        return int(entry.size + sum(map(self._size, entry.kids)))
