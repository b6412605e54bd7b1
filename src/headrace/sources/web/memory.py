"""What a crawl remembers of each page for the next sync, and keeps on disk while it runs."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, msgpack

from headrace.database import LISTED, Database, listed, private_folder

_FORMAT = 1
_SCHEMA = """
CREATE TABLE pages (url TEXT PRIMARY KEY, depth INTEGER NOT NULL, memo BLOB NOT NULL);
CREATE TABLE sitemaps (url TEXT PRIMARY KEY)
"""
_OF_ONE_CRAWL = (
    "CREATE TEMP TABLE frontier (url TEXT UNIQUE, depth INTEGER, waiting INTEGER DEFAULT 1)",
    "CREATE TEMP TABLE outcomes (url TEXT, version TEXT, canonical TEXT)",
    "CREATE INDEX temp.outcomes_by_url ON outcomes (url)",
    "CREATE TEMP TABLE variants (path TEXT PRIMARY KEY, count INTEGER DEFAULT 1)",
)
_MOST_UNSAVED = 500


class Memo(Struct, array_like=True, gc=False):
    """What a page was when it last came whole. It says nothing of what the outputs hold."""

    setup: str
    """The settings under which it was read."""
    version: str | None = None
    """None if the page is not to be indexed, and empty if only a download can tell."""
    type: str = ""
    size: int | None = None
    canonical: str | None = None
    links: list[str] = []
    etag: str = ""
    modified: str = ""
    read: float = 0
    away: float = 0
    """Since when it has answered with a temporary redirect."""


class Stop(Struct, gc=False):
    """A URL whose turn has come."""

    url: str
    depth: int
    memo: Memo | None


_decode = msgpack.Decoder(Memo).decode


class Memory:
    """A sync without it is right, but downloads all. Only `recall` is for any thread."""

    def __init__(self, path: Path, *, write: bool) -> None:
        if write:
            for folder in reversed(path.parents[:3]):  # from the state folder down
                private_folder(folder)
        self._write = write
        self._database = Database(path if write or path.exists() else None, durable=False)
        self._database.install(_SCHEMA, _FORMAT)
        self._database.run("PRAGMA cache_size = -2048")  # each page is read once a crawl
        for statement in _OF_ONE_CRAWL:
            self._database.run(statement)
        self._position = 0
        self._found: list[tuple[str, int]] = []
        self._outcomes: list[tuple[str, str | None, str | None]] = []
        self._memos: list[tuple[str, int, bytes]] = []
        self._forgotten: list[str] = []

    def close(self) -> None:
        try:
            self._save()
        finally:
            self._database.close()

    def recall(self, url: str) -> Memo | None:
        memo = self._database.value("SELECT memo FROM pages WHERE url = ?", url)
        return _decode(memo) if memo else None

    def remember(self, url: str, depth: int, memo: Memo) -> None:
        self._memos.append((url, depth, msgpack.encode(memo)))

    def forget(self, url: str) -> None:
        self._forgotten.append(url)

    def forget_unreached(self) -> None:
        self._save()
        if self._write:
            self._database.run("DELETE FROM pages WHERE url NOT IN (SELECT url FROM frontier)")
            self._database.shrink()

    def knows_sitemap(self, url: str) -> bool:
        return bool(self._database.run("SELECT 1 FROM sitemaps WHERE url = ?", url))

    def note_sitemap(self, url: str, *, exists: bool) -> None:
        if self._write and exists != self.knows_sitemap(url):
            adding, removing = (
                "INSERT INTO sitemaps VALUES (?)",
                "DELETE FROM sitemaps WHERE url = ?",
            )
            self._database.run(adding if exists else removing, url)

    def add(self, url: str, depth: int) -> None:
        """Put a URL at the end of the queue, unless it has been there."""
        self._found.append((url, depth))
        if len(self._found) > _MOST_UNSAVED:
            self._queue()

    def add_unreached(self) -> None:
        self._database.run(
            "INSERT OR IGNORE INTO frontier (url, depth) "
            "SELECT url, depth FROM pages ORDER BY depth, url"
        )

    def has_queued(self, url: str) -> bool:
        self._queue()
        return bool(self._database.run("SELECT 1 FROM frontier WHERE url = ?", url))

    def claim(self, url: str) -> bool:
        """True if the URL has not been in the queue. Now it never will be."""
        self._queue()
        sql = "INSERT OR IGNORE INTO frontier VALUES (?, 0, 0) RETURNING 1"
        return bool(self._database.run(sql, url))

    def take(self, count: int) -> list[Stop]:
        self._queue()
        rows = self._database.run(
            "SELECT frontier.rowid, url, frontier.depth, memo FROM frontier "
            "LEFT JOIN pages USING (url) WHERE frontier.rowid > ? AND waiting ORDER BY 1 LIMIT ?",
            self._position,
            count,
        )
        if rows:
            self._position = rows[-1][0]
        return [Stop(url, depth, memo and _decode(memo)) for _, url, depth, memo in rows]

    def count_variant(self, path: str) -> int:
        """How many URLs of this path have been counted, this one included."""
        sql = "INSERT INTO variants (path) VALUES (?) ON CONFLICT DO UPDATE SET count = count + 1"
        return int(self._database.value(f"{sql} RETURNING count", path))

    def conclude(self, url: str, version: str | None = None, canonical: str | None = None) -> None:
        """Note what this crawl made of a URL."""
        self._outcomes.append((url, version, canonical))
        if len(self._outcomes) > _MOST_UNSAVED:
            self._save()

    def is_concluded(self, url: str) -> bool:
        self._save()
        return bool(self._database.run("SELECT 1 FROM outcomes WHERE url = ?", url))

    def copies(self) -> Iterator[tuple[str, str, str, str | None]]:
        """Each page that names another as canonical: its URL and version, and the other's."""
        self._save()
        return self._database.stream(
            "SELECT url, version, canonical, (SELECT max(version) FROM outcomes AS original "
            "WHERE original.url = copy.canonical AND original.canonical IS NULL) "
            "FROM outcomes AS copy WHERE canonical IS NOT NULL"
        )

    def _queue(self) -> None:
        self._database.insert("INSERT OR IGNORE INTO frontier (url, depth) VALUES ...", self._found)
        self._found.clear()

    def _save(self) -> None:
        self._database.insert("INSERT INTO outcomes VALUES ...", self._outcomes)
        if self._write and (self._memos or self._forgotten):
            with self._database.transaction():
                forgotten = listed(self._forgotten)
                self._database.run(f"DELETE FROM pages WHERE url IN {LISTED}", forgotten)
                self._database.insert("INSERT OR REPLACE INTO pages VALUES ...", self._memos)
        for unsaved in self._outcomes, self._memos, self._forgotten:
            unsaved.clear()
