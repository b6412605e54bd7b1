"""Recent changes, read only as a list of titles to look at again.

So entries may come twice or out of order, and edits, moves, deletions and restores are all alike.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from headrace.model import CursorExpired
from headrace.sources.mediawiki.api import Answer, Api, time_of

_KINDS = "edit|new|log"
_OTHER_TITLES = ("target_title", "dest_title")  # of a move, and of a merge


class Position(Struct):
    time: datetime
    oldest: tuple[datetime, int] | None
    """The time and the number of the oldest entry."""
    newest: tuple[datetime, int] | None
    site: str
    """Stands for those of the wiki's settings that shape documents."""


def position(api: Api, site: str) -> Position:
    newest, oldest = (
        api.call("query", list="recentchanges", rctype=_KINDS, rcdir=direction, rclimit=1)
        for direction in ("older", "newer")
    )
    return Position(time_of(newest), _mark(oldest), _mark(newest), site)


def titles(api: Api, then: Position, now: Position, lookback: float) -> Iterator[list[str]]:
    """An entry bears the time when its edit began, so it may appear behind later ones."""
    start = then.time - timedelta(seconds=lookback)
    if not _reaches(then, now, start):
        raise CursorExpired
    for answer in api.query(
        list="recentchanges",
        rctype=_KINDS,
        rcprop="title|loginfo",
        rcdir="newer",
        rcstart=f"{start:%Y-%m-%dT%H:%M:%SZ}",
        rclimit="max",
    ):
        entries = answer["query"]["recentchanges"]
        if not all("title" in entry for entry in entries):  # an administrator has hidden it
            raise CursorExpired
        details = [entry.get("logparams") or {} for entry in entries]
        others = [each[key] for each in details for key in _OTHER_TITLES if key in each]
        yield [entry["title"] for entry in entries] + others


def _reaches(then: Position, now: Position, start: datetime) -> bool:
    """A wiki drops its oldest entries, and does not tell how long it keeps them."""
    if not (now.oldest and now.newest) or now.site != then.site:
        return False
    restored = now.time < then.time or (then.newest and now.newest < then.newest)
    return not restored and (now.oldest == then.oldest or now.oldest[0] < start)


def _mark(answer: Answer) -> tuple[datetime, int] | None:
    for entry in answer["query"]["recentchanges"]:
        return datetime.fromisoformat(entry["timestamp"]), entry["rcid"]
    return None
