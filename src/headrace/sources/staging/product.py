"""A file or a folder in a staging area, on its way to the archive."""

import json
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from headrace.sources.files.selection import media_type
from headrace.sources.staging import snapshot
from headrace.sources.staging.errors import Changed, Reject
from headrace.sources.staging.snapshot import Snapshot, State
from headrace.store.archive import Metadata, Repository, Submission
from headrace.store.disk import Member, stays_inside

LARGEST_SIDECAR = 16 << 20
_LONGEST_FILENAME = 255


class Product:
    """Rules read `path`, `type` and `size`, and may change `metadata` until it is archived."""

    def __init__(
        self, root: str, relative: str, archive: Repository, late: Iterable[str] = ()
    ) -> None:
        self.relative, self.location, self.archive = relative, f"{root}/{relative}", archive
        self.token = self.id = ""
        """The archive may change the id. The token stays, and names temporary files."""
        self.metadata: Metadata = {}
        self.seen: dict[str, Snapshot] = {}
        """The product under "", and each of its sidecars under its suffix."""
        self.stage: Literal["new", "accepted", "archived", "rejected"] = "new"
        self.reason = ""
        """Why it was rejected."""
        self.unzipped = False
        self.done: list[str] = []
        """The actions that have run since it was archived or rejected."""
        self.resumed = False
        """It comes from the journal, so an earlier run may have left something half done."""
        self._digests: dict[str, str] = {}
        """Of its sidecars, for which the archive has no checksums."""
        self._late = late
        """The suffixes of sidecars that a success action may write."""

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def filename(self) -> str:
        """Its name in staging."""
        return self.relative.rpartition("/")[2]

    @property
    def name(self) -> str:
        """Its name in the archive."""
        return self.first("ProductName") or self.filename

    @property
    def type(self) -> str:
        """The media type, going by its name."""
        return "inode/directory" if self.is_folder else media_type(self.filename)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.seen[""][""].mode)

    @property
    def size(self) -> int:
        return sum(state.size for state in self.seen[""].values() if stat.S_ISREG(state.mode))

    def first(self, key: str) -> str:
        """The first value of a key of the metadata, or nothing."""
        values = self.metadata.get(key)
        return values[0] if values else ""

    def update(self, metadata: Mapping[str, Any]) -> None:
        """Replace keys. Values become lists of text, and nested keys are joined by slashes."""
        for key, value in metadata.items():
            values = value if isinstance(value, list | tuple) else [value]
            if all(type(each) is str for each in values):
                self.metadata[str(key)] = list(values)
            elif isinstance(value, Mapping):
                self.update({f"{key}/{inner}": item for inner, item in value.items()})
            else:
                self.metadata[str(key)] = [_text(each) for each in values if each is not None]

    def look(self, suffixes: Iterable[str]) -> None:
        """Note how the product, under "", or its sidecars stand now."""
        for suffix in suffixes:
            self.seen[suffix] = snapshot.look(self.location + suffix)

    def look_again(self) -> None:
        """A program that ran before the ingest may have written sidecars that are still unread."""
        if self.stage == "new":
            self.look(self.seen.keys() - self._digests.keys() - {""})

    def sidecar(self, suffix: str) -> bytes | None:
        """The content of the file beside it whose name adds the suffix, if there is one."""
        if suffix not in self.seen:
            self.look([suffix])
        if not (state := self.seen[suffix].get("")):
            return None
        if state.size > LARGEST_SIDECAR or not stat.S_ISREG(state.mode):
            raise Reject(f"{self.location}{suffix} is not a file of up to 16 MiB")
        content = b"".join(snapshot.read(self.location + suffix, state))
        self._digests[suffix] = xxh3_128_hexdigest(content)
        return content

    def digest_sidecars(self) -> None:
        """Those that no rule has read. Without a digest, any change of state counts as an edit."""
        for suffix, seen in self.seen.items():
            if suffix and seen and suffix not in self._digests:
                with suppress(OSError, Changed, Reject):
                    self.sidecar(suffix)

    def adopt_sidecars(self) -> None:
        """Those that a success action wrote. Once the product has left, they are a newcomer's."""
        absent = [suffix for suffix in self._late if not self.seen.get(suffix)]
        if absent and snapshot.alike(self.seen[""], snapshot.look(self.location)):
            self.look(absent)
            self.digest_sidecars()

    def pieces(self) -> Iterator[bytes]:
        """The content of a product that is a file."""
        if self.is_folder:
            raise Reject("it is a folder, where a file is needed")
        return snapshot.read(self.location, self.seen[""][""])

    def check_unchanged(self) -> set[str]:
        """Raise if it or a sidecar is there, but not as it was read. Returns which are there."""
        present = set()
        for suffix, then in self.seen.items():
            if now := snapshot.look(self.location + suffix):
                if now != then:
                    raise Changed
                present.add(suffix)
        return present

    def confirm(self) -> set[str]:
        """As `check_unchanged`, but chmod or a hard link does not change an archived product."""
        try:
            return self.check_unchanged()
        except Changed:
            if self.stage == "rejected":
                raise
        then = self.seen
        now = {suffix: snapshot.look(self.location + suffix) for suffix in then}
        touched = {suffix: seen for suffix, seen in now.items() if seen and seen != then[suffix]}
        if not all(snapshot.alike(then[suffix], seen) for suffix, seen in touched.items()):
            raise Changed
        self.seen = then | touched
        try:
            if not all(map(self._same_content, touched)):
                raise Changed
        except Exception:
            self.seen = then
            raise
        return self.check_unchanged()

    def _same_content(self, suffix: str) -> bool:
        path, seen = self.location + suffix, self.seen[suffix]
        snapshot.settle(path, seen)
        if suffix:
            digest = self._digests.get(suffix)
            return digest is not None and digest == xxh3_128_hexdigest(
                b"".join(snapshot.read(path, seen[""]))
            )
        [held] = self.archive.holding([replace(self.submission(), repeated=True)])
        if isinstance(held, Exception):
            raise held
        return held is not None

    def still_there(self) -> bool:
        try:
            return "" in self.check_unchanged()
        except Changed:
            return False

    def untouched(self) -> bool:
        """No action has taken a sidecar away yet."""
        return all(os.path.lexists(self.location + s) for s, seen in self.seen.items() if seen)

    def begin(self) -> None:
        self.token = self.id = str(uuid4())

    def complete_metadata(self) -> None:
        """Fill in the keys that every product has. None of them ever chooses a file to read."""
        for key, value in (
            ("Filename", self.filename),
            ("ProductName", self.filename),
            ("FileLocation", self.location.rpartition("/")[0]),
            ("FileSize", str(self.size)),
        ):
            if not self.first(key):
                self.metadata[key] = [value]
        flat = not (self.is_folder or self.unzipped)
        self.metadata["ProductStructure"] = ["Flat" if flat else "Hierarchical"]
        name = self.first("Filename")
        too_long = len(name.encode(errors="replace")) > _LONGEST_FILENAME
        if "/" in name or too_long or not stays_inside(name):
            raise Reject(f"its Filename must be the plain name of a file, not {name!r}")

    def submission(self) -> Submission:
        return Submission(
            self.id, self.name, self.metadata, self._members, self.location, self.resumed
        )

    def _members(self) -> Iterator[Member]:
        if self.unzipped:
            from headrace.sources.staging.unzip import unpacked

            return unpacked(self)
        return snapshot.members(self.location, self.seen[""], self.first("Filename"))

    def entry(self) -> list[Any]:
        """What the journal keeps."""
        return list(_journalled(self))

    def restore(self, entry: list[Any]) -> Self:
        vars(self).update(zip(_JOURNALLED, entry, strict=True), resumed=True)
        self.seen = {
            suffix: {name: State(*state) for name, state in states.items()}
            for suffix, states in self.seen.items()
        }
        return self


_JOURNALLED = ("token", "id", "stage", "reason", "done", "unzipped", "metadata", "seen", "_digests")
_journalled = attrgetter(*_JOURNALLED)


def _text(value: object) -> str:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
