"""The files below a folder."""

import os
import stat
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from headrace.model import (
    Access,
    ConfigError,
    Context,
    Document,
    Forbidden,
    Gone,
    Item,
    Ref,
    Source,
    Unavailable,
)
from headrace.model.hints import Hint
from headrace.sources.files.permissions import readers, way_to
from headrace.sources.files.reading import look, read, size_and_time
from headrace.sources.files.selection import Selection, media_type
from headrace.sources.files.walk import walk, walk_at

_CLOCK_LAG = 20_000_000  # of the clock that stamps files, in nanoseconds
_SQLITE_COMPANIONS = ("", "-wal", "-shm", "-journal")


class Files(Source):
    """Regular files only: links are never followed. An id is the path below the root."""

    portable = True

    def __init__(
        self,
        path: str | Path,
        include: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        hidden: bool = False,
        permissions: bool = True,
    ) -> None:
        if path == "":
            raise ConfigError("the path of a files source is empty; write '.' for this folder")
        self.path = Path(os.path.expanduser(path)).absolute()
        self._selection = Selection(include, exclude, hidden)
        self.permissions = permissions
        self.authority = "system" if permissions else ""

    def fingerprint(self) -> object:
        return "files", Path(os.path.realpath(self.path))  # globs choose documents, but change none

    def open(self, context: Context) -> None:
        root, state = os.path.realpath(self.path), os.path.realpath(context.state)
        if root == state:
            raise ConfigError(f"{self.path} cannot be both the source and the state folder")
        try:
            self._device: int | None = os.stat(root).st_dev
        except PermissionError:
            self._device = None  # the listing reports it, which closes the records
        except OSError as error:
            raise Unavailable(f"cannot read the folder {self.path}: {error.strerror}") from error
        self._opened = time.time_ns()
        self._root = os.path.join(root, "")
        self._url = "file://" + quote(os.fsencode(self._root))
        own = [state, *(target.removeprefix("index:") for target in context.targets)]
        self._selection.own = {
            path.removeprefix(self._root) + ending
            for path in own
            if path.startswith(self._root)
            for ending in _SQLITE_COMPANIONS
        }

    def scan(self, checkpoint: None) -> Iterator[Item]:
        return walk(self._root, self._selection, permissions=self.permissions)

    def scan_at(self, hints: Collection[Hint]) -> Iterator[Item]:
        ids = {hint.id.rpartition("/")[0] if hint.prefix else hint.id for hint in hints}
        return walk_at(self._root, ids, self._selection, permissions=self.permissions)

    def hints(self, context: Context) -> Generator[set[Hint], None, None]:
        from headrace.sources.files.events import hints

        own = deepcopy(self)  # syncs open this one meanwhile
        own.open(context)
        return hints(own._root, own._selection, own._identity)

    def describe(self, ref: Ref) -> Ref:
        try:
            size, seconds = size_and_time(self._root + ref.id, ref.version)
        except (OSError, ValueError):
            return ref  # the fetch will say what is wrong
        type, url = media_type(ref.id), self._url_of(ref.id)
        return replace(ref, size=size, type=type, modified=_modified(seconds), url=url)

    def access(self, ref: Ref) -> Access:
        try:
            return readers(ref.access_version or "", *look(self._root + ref.id, ref.version))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise Gone from error

    def fetch(self, ref: Ref) -> Document:
        try:
            content, status, version, acl = read(self._root + ref.id, listed=ref.version)
            way = self._way(ref, status) if self.permissions else None
        except PermissionError as error:
            raise Forbidden("permission denied") from error
        except (FileNotFoundError, NotADirectoryError) as error:
            # When a share is unmounted, the folder beneath it shows instead.
            if os.stat(self._root).st_dev != self._device:
                raise Unavailable(f"{self.path} was unmounted during the sync") from error
            raise Gone from error
        return Document(
            ref.id,
            title=ref.id.rpartition("/")[2],
            url=ref.url or self._url_of(ref.id),
            type=ref.type or media_type(ref.id),
            content=content,
            fields={"size": status.st_size, "modified": _modified(status.st_mtime)},
            access=None if way is None else readers(way, status, acl),
            version=version if version and way == ref.access_version else "",
        )

    def exists(self, ref: Ref) -> bool:
        """A folder's listing can miss a file that is being replaced at that moment."""
        path = self._root + ref.id
        try:
            is_file = stat.S_ISREG(os.lstat(path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return (
            is_file
            and self._selection.wants(ref.id)
            and os.path.realpath(path) == path
            and _spelled_so(self._root, ref.id)
        )

    def _identity(self) -> object:
        """No event tells of a mount, of a link that leads elsewhere, or of the folders above."""
        status = os.stat(self.path)
        way = self.permissions and way_to(os.path.realpath(self.path))
        return status.st_dev, status.st_ino, status.st_mode, way

    def _way(self, ref: Ref, status: os.stat_result) -> str:
        """A file written during this sync may have been put behind a folder closed just before."""
        if ref.access_version is None or status.st_ctime_ns > self._opened - _CLOCK_LAG:
            return way_to(os.path.dirname(self._root + ref.id))
        return ref.access_version

    def _url_of(self, id: str) -> str:
        return self._url + quote(os.fsencode(id))


def _modified(seconds: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, ValueError):  # some file systems can date a file after the year 9999
        return None


def _spelled_so(root: str, id: str) -> bool:
    """Where the file system ignores case, a renamed file still answers to its old name."""
    names = id.split("/")
    return all(name in os.listdir(os.path.join(root, *names[:n])) for n, name in enumerate(names))
