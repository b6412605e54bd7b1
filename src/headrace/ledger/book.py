"""One job's pages in the ledger."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import json, msgpack

from headrace.database import LISTED, Database, listed
from headrace.ledger.entries import Entry, JobState
from headrace.ledger.held import Held
from headrace.ledger.rules import Rules

_ROW_BITS = 40  # a document's rowid is its job's number followed by its row
_PAGE = 1000
_RUNS_KEPT = 100

_encode = msgpack.Encoder().encode
_decode_entry = msgpack.Decoder(Entry).decode
_decode_rows = json.Decoder(dict[int, int]).decode


class Book:
    """Reads and writes a job's entries. Only the holder of the job's lock may write."""

    def __init__(self, database: Database, name: str, number: int, state: JobState) -> None:
        self._db = database
        self._number = number
        self._first = number << _ROW_BITS
        self._last = self._first + (1 << _ROW_BITS) - 1
        self.name = name
        self.exists = number > 0
        self.state = state
        self.rules, self.held = Rules(database, name), Held(database, number)
        self.transaction, self.unhurried = database.transaction, database.unhurried
        self.snapshot = database.snapshot

    def save_state(self) -> None:
        self._db.run(
            "UPDATE jobs SET state = ? WHERE number = ?", _encode(self.state), self._number
        )

    def rows(self) -> int:
        """One more than the highest row in use."""
        highest: int | None = self._db.value(
            "SELECT max(row) FROM documents WHERE row BETWEEN ? AND ?", self._first, self._last
        )
        return 0 if highest is None else highest - self._first + 1

    def stamps(self, ids: Sequence[str]) -> dict[int, int]:
        """The rows of those documents that are in step, by stamp. It reads only an index."""
        return _decode_rows(
            self._db.value(
                "SELECT json_group_object(CAST(stamp AS TEXT), row - ?) FROM json_each(?) wanted "
                "CROSS JOIN documents d ON job = ? AND d.id = wanted.value WHERE stamp NOT NULL",
                self._first,
                listed(ids),
                self._number,
            )
        )

    def rows_between(self, spans: Sequence[tuple[str, str]]) -> list[int]:
        """The rows whose ids lie within any of these bounds, inclusive. It reads only an index."""
        rows = self._db.run(
            "SELECT row - ? FROM json_each(?) span CROSS JOIN documents d ON job = ? AND d.id "
            "BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')",
            self._first,
            listed(spans),
            self._number,
        )
        return [row for (row,) in rows]

    def lookup(self, ids: Iterable[str]) -> dict[str, Entry]:
        rows = self._db.run(
            "SELECT entry FROM json_each(?) wanted "
            "CROSS JOIN documents d ON job = ? AND d.id = wanted.value",
            listed(ids),
            self._number,
        )
        entries = [_decode_entry(entry) for (entry,) in rows]
        return {entry.id: entry for entry in entries}

    def save(self, entries: Iterable[Entry]) -> None:
        """Write those that differ, and drop those that are gone from every output."""
        rows, gone = [], []
        for entry in entries:
            row = self._first + entry.row
            if entry.gone and not entry.deliveries:
                gone.append(row)
            else:
                columns = entry.id, entry.stamp, entry.outcome, entry.container, _encode(entry)
                rows.append((row, self._number, *columns))
        with self.transaction():
            self.rules.save()  # so no entry, and no record, names a rule that the ledger lacks
            if gone:
                self._db.run(
                    f"DELETE FROM documents WHERE row IN {LISTED}",
                    listed(gone),
                )
            self._db.insert(
                "INSERT INTO documents VALUES ... ON CONFLICT (row) DO UPDATE SET "
                "stamp = excluded.stamp, outcome = excluded.outcome, "
                "container = excluded.container, entry = excluded.entry "
                "WHERE entry != excluded.entry",
                rows,
            )

    def entries(self, start: int = 0) -> Iterator[Entry]:
        return self._paged("TRUE", start=start)

    def having(self, outcome: str, start: int = 0) -> Iterator[Entry]:
        return self._paged("job = ? AND outcome = ?", self._number, outcome, start=start)

    def inside(self, container: str) -> Iterator[Entry]:
        return self._paged("job = ? AND container = ?", self._number, container)

    def unmarked(self, marks: bytearray) -> Iterator[Entry]:
        """The entries whose byte in `marks` is zero."""
        start = marks.find(0)
        while start >= 0:
            rows = [row for row, mark in enumerate(marks[start : start + _PAGE], start) if not mark]
            yield from self.at(rows)
            start = marks.find(0, start + _PAGE)

    def at(self, rows: Sequence[int]) -> Iterator[Entry]:
        for start in range(0, len(rows), _PAGE):
            found = self._db.run(
                "SELECT entry FROM json_each(?) CROSS JOIN documents ON row = ? + value",
                listed(rows[start : start + _PAGE]),
                self._first,
            )
            yield from (_decode_entry(entry) for (entry,) in found)

    def has_containers(self) -> bool:
        sql = "SELECT 1 FROM documents WHERE job = ? AND container NOT NULL LIMIT 1"
        return bool(self._db.value(sql, self._number))

    def count(self, outcome: str | None = None) -> int:
        sql = "SELECT count(*) FROM documents WHERE job = ?"
        if outcome:
            return int(self._db.value(f"{sql} AND outcome = ?", self._number, outcome))
        return int(self._db.value(sql, self._number))

    def claim(self, output: str, keys: Sequence[str], entry: Entry) -> tuple[str, str, str] | None:
        """Reserve keys for a document, or else name one that is taken: key, job and id."""
        row = self._first + entry.row
        for key, job, id in self._db.run(
            "SELECT key, name, id FROM claims JOIN jobs ON number = job WHERE output = ? "
            f"AND key IN {LISTED} AND row != ? LIMIT 1",
            output,
            listed(keys),
            row,
        ):
            return key, job, id
        claims = [(output, key, self._number, row, entry.id) for key in keys]
        self._db.insert("INSERT OR IGNORE INTO claims VALUES ...", claims)
        return None

    def release(self, output: str, keys: Sequence[str]) -> None:
        self._db.run(
            f"DELETE FROM claims WHERE output = ? AND job = ? AND key IN {LISTED}",
            output,
            self._number,
            listed(keys),
        )

    def add_run(self, report: object) -> None:
        with self.transaction():
            self._db.run("INSERT INTO runs VALUES (NULL, ?, ?)", self._number, _encode(report))
            self._db.run(
                "DELETE FROM runs WHERE number IN "
                "(SELECT number FROM runs WHERE job = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
                self._number,
                _RUNS_KEPT,
            )

    def runs(self, limit: int) -> list[Any]:
        """The latest reports, newest first."""
        sql = "SELECT report FROM runs WHERE job = ? ORDER BY number DESC LIMIT ?"
        return [msgpack.decode(report) for (report,) in self._db.run(sql, self._number, limit)]

    def erase(self) -> None:
        with self.transaction():
            for table in ("documents", "claims", "held", "runs"):
                self._db.run(f"DELETE FROM {table} WHERE job = ?", self._number)
            self._db.run("DELETE FROM jobs WHERE number = ?", self._number)

    def _paged(self, condition: str, *parameters: object, start: int = 0) -> Iterator[Entry]:
        """No cursor stays open, so the caller may write between entries."""
        after = self._first + start - 1
        sql = (
            f"SELECT row, entry FROM documents WHERE {condition} AND row > ? AND row <= ? "
            f"ORDER BY row LIMIT {_PAGE}"
        )
        while rows := self._db.run(sql, *parameters, after, self._last):
            yield from (_decode_entry(entry) for _, entry in rows)
            after = rows[-1][0]
