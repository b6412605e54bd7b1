"""A file that is written all the time, such as a log, is looked at less and less often."""

import os
import time
from contextlib import suppress

from msgspec import Struct

from headrace.sources.files.permissions import acl_attribute

_QUIET_SECONDS = 0.6  # ends a streak; longer than events are kept back
_FREE_SECONDS = 1  # of a streak, in which nothing waits: one save may be many writes
_LONGEST_WAIT = 10


class _Streak(Struct):
    permissions: object
    began: float
    written: float
    resumes: float = 0
    waiting: bool = False


class Pacing:
    """The last write of a streak is never left out, and a change of permissions never waits."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._streaks: dict[str, _Streak] = {}

    def lets_through(self, id: str, status: os.stat_result) -> bool:
        """If not, the file will be `due` later."""
        now, permissions = time.monotonic(), self._permissions(id, status)
        streak = self._streaks.get(id)
        if not streak or streak.permissions != permissions:
            streak = self._streaks[id] = _Streak(permissions, now, now)
        streak.written, streak.waiting = now, now < streak.resumes
        if not streak.waiting:
            streak.resumes = now + min(now - streak.began - _FREE_SECONDS, _LONGEST_WAIT)
        return not streak.waiting

    def due(self) -> list[str]:
        """The files that were kept waiting, and have come to rest."""
        now = time.monotonic()
        ended = [id for id, each in self._streaks.items() if now - each.written > _QUIET_SECONDS]
        return [id for id in ended if self._streaks.pop(id).waiting]

    def _permissions(self, id: str, status: os.stat_result) -> object:
        acl = None
        with suppress(OSError):  # the listing will say what is wrong
            acl = acl_attribute(self._root + id)
        return status.st_ino, status.st_uid, status.st_gid, status.st_mode, acl
