"""Records as rows of a table `documents` in a SQLite file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from headrace.database import LISTED, Database, listed
from headrace.model import Context, Output, Record, Tokens, Unavailable

_COLUMNS = "key, job, id, part, url, title, text, fields, access, vector, digest"
_DOCUMENTS = """CREATE TABLE documents (
    key TEXT PRIMARY KEY, job TEXT, id TEXT, part TEXT, url TEXT, title TEXT, text TEXT,
    fields TEXT, access TEXT, vector TEXT, digest TEXT
)"""


class SQLite(Output):
    """`fields`, `access` and `vector` are JSON. Other tables in the file are left alone."""

    name = "sqlite"
    batch_records = 10_000  # each commit rewrites every index page that it touches

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self._database: Database | None = None

    def fingerprint(self) -> object:
        return "sqlite"  # the identity tells one file from another

    def target(self) -> str:
        return str(self.path.resolve())

    def open(self, context: Context) -> None:
        self._job = context.job
        if self._has("documents"):
            found = self._connected().run("SELECT name FROM pragma_table_info('documents')")
            if lacking := set(_COLUMNS.split(", ")) - {name for (name,) in found}:
                self.close()
                raise Unavailable(
                    f"{self.path} has a table 'documents' of another kind, without the column "
                    f"'{min(lacking)}'; choose another file"
                )

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def put(self, records: Sequence[Record]) -> None:
        rows = [
            (
                *(r.key, r.job, r.id, r.part, r.url, r.title, r.text),
                *(_json(r.fields), _json(r.access), r.vector and _json(r.vector), r.digest),
            )
            for r in records
        ]
        database = self._writable()
        with database.transaction():
            database.insert(f"INSERT OR REPLACE INTO documents ({_COLUMNS}) VALUES ...", rows)

    def delete(self, keys: Sequence[str]) -> None:
        self._writable().run(f"DELETE FROM documents WHERE key IN {LISTED}", listed(keys))

    def set_access(self, access: Mapping[str, Tokens]) -> None:
        self._writable().run(
            "UPDATE documents SET access = new.value FROM json_each(?) new "
            "WHERE documents.key = new.key",
            _json(access),
        )

    def records(self) -> Iterator[Record]:
        if not self._has("documents"):
            return
        sql = f"SELECT {_COLUMNS} FROM documents WHERE job = ?"
        for row in self._connected().stream(sql, self._job):
            yield _record(*row)

    def identity(self) -> str | None:
        if not (self._has("documents") and self._has("headrace")):
            return None
        found: str | None = self._connected().value(
            "SELECT identity FROM headrace WHERE job = ?", self._job
        )
        return found

    def set_identity(self, identity: str) -> None:
        database = self._writable()
        with database.transaction():
            database.run(
                "CREATE TABLE IF NOT EXISTS headrace (job TEXT PRIMARY KEY, identity TEXT)"
            )
            database.run("INSERT OR REPLACE INTO headrace VALUES (?, ?)", self._job, identity)

    def optimise(self) -> None:
        self._writable().run("VACUUM")

    def access_filter(self, tokens: Sequence[str]) -> str:
        """A condition on the table `documents`."""
        quoted = ", ".join("'" + token.replace("'", "''") + "'" for token in tokens)
        return f"EXISTS (SELECT 1 FROM json_each(access) WHERE value IN ({quoted}))"

    def _connected(self) -> Database:
        if self._database is None:
            self._database = Database(self.path, page_size=32768)
        return self._database

    def _has(self, table: str) -> bool:
        sql = "SELECT 1 FROM sqlite_master WHERE name = ?"
        return self.path.exists() and bool(self._connected().value(sql, table))

    def _writable(self) -> Database:
        if self._has("documents"):
            return self._connected()
        if self._database and not self.path.exists():
            raise Unavailable(f"{self.path} was deleted during the sync; the next one refills it")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = self._connected()
        database.share()
        with database.transaction():
            if not self._has("documents"):
                database.run(_DOCUMENTS)
                database.run("DROP TABLE IF EXISTS headrace")  # its records are gone
        return database


def _json(value: object) -> str:
    return json.encode(value).decode()


def _record(key: str, job: str, id: Any, part: Any, url: Any, title: Any, text: Any,
            fields: Any, access: Any, vector: Any, digest: Any) -> Record:  # fmt: skip
    try:
        fields, access = json.decode(fields), json.decode(access, type=Tokens)
        vector = vector and json.decode(vector, type=list[float])
    except (DecodeError, TypeError):  # edited by hand into something that is no record
        return Record(key, job, str(id))
    return Record(key, job, str(id), part, url, title, text, fields, access, vector, digest)
