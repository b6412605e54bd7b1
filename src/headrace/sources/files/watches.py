"""A watch on each folder that a listing would enter, and on no other."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress

import watchfiles
from watchfiles import Change

from headrace.model import Unavailable
from headrace.model.text import storable
from headrace.sources.files.selection import Selection

_STEP_MS = 50  # of quiet, after which events are handed over
_BATCH_MS = 400  # the longest that they are kept back

_Watcher = Generator[set[tuple[Change, str]], None, None]


class Watches:
    """Folders are named one by one. A recursive watch would follow links, enter what is excluded,
    give up at the first unreadable folder, and say nothing when the system's limit is reached.

    A watcher cannot be given more folders, so a second one is made anew for those that come later.
    """

    def __init__(self, root: str, selection: Selection) -> None:
        self._root, self._selection = root, selection
        self._folders = dict(self._below(""))
        """Whether each can be watched, by id."""
        self._later: set[str] = set()
        self._unsure = {""}
        """Those that may hold folders without a watch."""
        self._early: set[tuple[Change, str]] = set()
        self._watchers: list[_Watcher] = [self._start(self._folders)]

    def __contains__(self, folder: str) -> bool:
        return folder in self._folders

    def close(self) -> None:
        for watcher in self._watchers:
            watcher.close()

    def events(self) -> set[tuple[Change, str]]:
        """What has happened, by id. It waits only a moment."""
        events = self._early.union(*(next(watcher, ()) for watcher in self._watchers))
        self._early = set()
        return {
            (change, f"{path}/".removeprefix(self._root).rstrip("/")) for change, path in events
        }

    def review(self, folder: str, *, replaced: bool) -> None:
        """Something has happened to a folder itself."""
        self._unsure.add(folder)
        if replaced and folder in self._folders:
            inside = f"{folder}/"
            for id in [id for id in self._folders if id == folder or id.startswith(inside)]:
                del self._folders[id]
                self._later.discard(id)

    def extend(self) -> set[str]:
        """Watch new folders, and return them: what happened in them until now went unheard."""
        found = {id: readable for top in self._unsure for id, readable in self._below(top)}
        new = {id for id, readable in found.items() if readable and not self._folders.get(id)}
        self._folders |= found
        self._unsure = {id for id in new if id.rpartition("/")[0] not in new}
        if new:
            self._later |= new
            self._watchers.insert(1, self._start(self._later))
            for old in self._watchers[2:]:
                self._early |= next(old, set())
                old.close()
            del self._watchers[2:]
        return self._unsure.copy()

    def _below(self, top: str) -> Iterator[tuple[str, bool]]:
        path = (self._root + top).rstrip("/") or "/"
        folders = [top] if os.path.isdir(path) and os.path.realpath(path) == path else []
        while folders:
            folder = folders.pop()
            prefix, readable = folder and f"{folder}/", False
            with suppress(OSError), os.scandir(self._root + folder) as entries:
                folders += [
                    prefix + entry.name
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False)
                    and self._selection.enters(entry.name, prefix + entry.name)
                ]
                readable = storable(folder) == folder  # watchfiles takes only UTF-8
            yield folder, readable

    def _start(self, folders: Iterable[str]) -> _Watcher:
        paths = [self._root + id for id in folders if self._folders[id]]
        while True:
            watcher = watchfiles.watch(
                *paths,
                watch_filter=None,
                debounce=_BATCH_MS,
                step=_STEP_MS,
                rust_timeout=1,
                yield_on_timeout=True,
                recursive=False,
                force_polling=False,
                ignore_permission_denied=False,  # it would hide every other error too
            )
            try:
                self._early |= next(watcher, set())
                return watcher
            except (FileNotFoundError, PermissionError):
                if (left := [path for path in paths if os.access(path, os.R_OK)]) == paths:
                    raise
                paths = left  # some went meanwhile, which their parents will report
            except OSError as error:
                reason = str(error).partition(" about ")[0].rstrip(".")
                raise Unavailable(
                    f"cannot watch {len(self._folders):,} folders ({reason}); exclude some, "
                    "or raise fs.inotify.max_user_watches"
                ) from error
