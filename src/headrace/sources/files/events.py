"""From the system's file events to hints."""

import os
import stat
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, TypeVar

from watchfiles import Change
from watchfiles._rust_notify import WatchfilesRustInternalError

from headrace.model.hints import EVERYTHING, Hint
from headrace.sources.files.pacing import Pacing
from headrace.sources.files.reading import COARSE_TICK_SECONDS, version_of
from headrace.sources.files.selection import Selection
from headrace.sources.files.watches import Watches

T = TypeVar("T")

_FLOOD = 1000  # paths; at some 4,000 the kernel's queue can overflow, which watchfiles hides
_LULL_SECONDS = 0.5
_LONGEST_WAIT = 30  # for a lull


def hints(
    root: str, selection: Selection, identity: Callable[[], object]
) -> Generator[set[Hint], None, None]:
    """It ends when events may have been lost, or when the root is no longer what it was."""
    is_same = _constancy(identity)
    with closing(Watches(root, selection)) as watches:
        translator = _Translator(root, selection, watches)
        yield set()
        while is_same():
            try:
                found = translator.hints(watches.events())
            except WatchfilesRustInternalError:  # as for a name that is not UTF-8
                return
            if found is None:
                return
            yield found


class _Translator:
    def __init__(self, root: str, selection: Selection, watches: Watches) -> None:
        self._root, self._selection, self._watches = root, selection, watches
        self._traffic = _Burst[str]()
        self._removals = _Burst[Hint]()
        """They wait for a lull, so that the deletion guard sees all of an `rm -r` at once."""
        self._too_recent: dict[Hint, float] = {}
        self._pacing = Pacing(root)

    def hints(self, events: set[tuple[Change, str]]) -> set[Hint] | None:
        """None if everything must be looked at."""
        self._traffic.add({id for _, id in events})
        if "" in self._traffic.items:
            return None
        events |= {(Change.modified, id) for id in self._pacing.due()}
        found = {hint for change, id in events for hint in self._about(change, id)}
        found |= {Hint(f"{id}/", prefix=True) for id in self._watches.extend()}
        now = time.monotonic()
        for hint in [hint for hint, due in self._too_recent.items() if due < now]:
            found.add(hint)
            del self._too_recent[hint]
        if self._traffic.over and len(self._traffic.take()) >= _FLOOD:
            return None
        return found | self._removals.take() if self._removals.over else found

    def _about(self, change: Change, id: str) -> set[Hint]:
        """The disk says what has happened. The kinds of events come in no order."""
        status, about = _status(self._root + id), set[Hint]()
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if id in self._watches or (is_folder and self._selection.reaches(id)):
            about.add(Hint(f"{id}/", prefix=True))
            self._watches.review(id, replaced=change != Change.modified)
        if self._selection.wants(id):
            if not status or is_folder:
                about.add(Hint(id))
            elif self._pacing.lets_through(id, status):
                about.add(EVERYTHING if status.st_nlink > 1 else Hint(id))  # its other names too
                if version_of(status) is None:
                    self._too_recent[Hint(id)] = time.monotonic() + COARSE_TICK_SECONDS
        if status:
            return about
        self._removals.add(about)
        return set()


class _Burst(Generic[T]):
    """What comes until a lull. A file that is written all the time does not put that off."""

    def __init__(self) -> None:
        self.items: set[T] = set()
        self._began = self._latest = 0.0

    @property
    def over(self) -> bool:
        now = time.monotonic()
        return now - self._latest > _LULL_SECONDS or now - self._began > _LONGEST_WAIT

    def add(self, items: set[T]) -> None:
        if not items <= self.items:
            self._latest = time.monotonic()
            if not self.items:
                self._began = self._latest
            self.items |= items

    def take(self) -> set[T]:
        items, self.items = self.items, set()
        return items


def _constancy(measure: Callable[[], object]) -> Callable[[], bool]:
    """Whether the measure is what it was at first. It is taken only now and then."""
    first, taken = measure(), time.monotonic()

    def is_same() -> bool:
        nonlocal taken
        if time.monotonic() - taken < _LULL_SECONDS:
            return True
        taken = time.monotonic()
        try:
            return measure() == first
        except OSError:
            return False

    return is_same


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
