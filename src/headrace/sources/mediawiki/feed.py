"""Recent changes, read only as a list of titles to look at again.

So entries may come twice or out of order, and edits, moves, deletions and restores are all alike.
What makes no entry, such as a suppressed deletion, shows in the wiki's count of its pages.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from headrace.model import CursorExpired
from headrace.sources.mediawiki.api import Answer, Api, time_of

_KINDS = "edit|new|log"
_OTHER_TITLES = ("target_title", "dest_title")  # of a move, and of a merge
_PAGES_ADDED = {
    "create/create": 1,
    "delete/restore": 1,
    "delete/delete": -1,
    "delete/delete_redir": -1,
    "delete/delete_redir2": -1,
}


class Position(Struct):
    time: datetime
    oldest: tuple[datetime, int] | None
    """The time and the number of the oldest entry."""
    newest: tuple[datetime, int] | None
    site: str
    """Stands for those of the wiki's settings that shape documents."""
    pages: int
    logged: int
    """The number of the log's newest entry."""
    settled: datetime
    """The pages that use a template have caught up with its edits until then."""


def position(api: Api, site: str, settled: datetime | None = None) -> Position:
    """`settled` is the last position's, which holds for as long as the wiki has jobs waiting."""
    one = {"rctype": _KINDS, "rclimit": 1}
    totals = {"meta": "siteinfo", "siprop": "statistics", "lelimit": 1}  # of one moment
    newest = api.call("query", list="recentchanges|logevents", **one, **totals)
    oldest = api.call("query", list="recentchanges", rcdir="newer", **one)
    time, counts = time_of(newest), newest["query"]["statistics"]
    logged = max((entry["logid"] for entry in newest["query"]["logevents"]), default=0)
    settled = settled if settled and counts["jobs"] else time
    return Position(time, _mark(oldest), _mark(newest), site, counts["pages"], logged, settled)


def titles(api: Api, then: Position, now: Position, lookback: float) -> Iterator[list[str]]:
    """An entry bears the time when its edit began, so it may appear behind later ones."""
    start = then.settled - timedelta(seconds=lookback)
    if not _reaches(then, now, start) or then.pages + _added(api, then, now, start) != now.pages:
        raise CursorExpired
    for answer in api.query(
        list="recentchanges",
        rctype=_KINDS,
        rcprop="title|loginfo",
        rcdir="newer",
        rcstart=_stamp(start),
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


def _added(api: Api, then: Position, now: Position, start: datetime) -> int:
    """The pages made less those deleted, by the log. Recent changes forget a deleted page."""
    if now.logged == then.logged:
        return 0
    log = api.query(
        list="logevents",
        leprop="ids|type|details",
        ledir="newer",
        lestart=_stamp(start),
        lelimit="max",
    )
    entries = (entry for answer in log for entry in answer["query"]["logevents"])
    return sum(_added_by(e) for e in entries if then.logged < e["logid"] <= now.logged)


def _added_by(entry: Answer) -> int:
    if entry.get("type") == "move":
        return not entry.get("params", {}).get("suppressredirect")
    return _PAGES_ADDED.get(f"{entry.get('type')}/{entry.get('action')}", 0)


def _stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _mark(answer: Answer) -> tuple[datetime, int] | None:
    for entry in answer["query"]["recentchanges"]:
        return datetime.fromisoformat(entry["timestamp"]), entry["rcid"]
    return None
