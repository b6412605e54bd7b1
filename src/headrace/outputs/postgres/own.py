"""The table that Headrace makes: a column for each attribute, full text, and indexes."""

import re
from typing import Any

from msgspec import DecodeError, Raw, convert, json
from psycopg.sql import Literal

from headrace.model import Record, Unavailable
from headrace.outputs.postgres.rows import Rows, stored_key
from headrace.outputs.postgres.table import Table

_PLAIN = ("job", "id", "part", "url", "title", "text", "access", "digest")
_MOST_INDEXED_DIMENSIONS = 2000
_EXPONENT = re.compile(rb"e\+?\d+[,\]}]")

# The column `exact` holds a key or fields that their own columns cannot keep as they are.
# The vector's size is not known yet, and pgvector is not needed until it is.
_SCHEMA = """
CREATE TABLE {table} (
    key text COLLATE "C" PRIMARY KEY, job text, id text, part text, url text, title text, text text,
    fields jsonb, access text[], vector real[], digest text, exact json,
    search tsvector GENERATED ALWAYS AS ({words}({language}, title, text)) STORED
);
CREATE INDEX ON {table} (job);
CREATE INDEX ON {table} USING gin (search);
CREATE INDEX ON {table} USING gin (access);
CREATE INDEX ON {table} USING gin (fields jsonb_path_ops);
"""
_WORDS = """
CREATE FUNCTION {words}(language regconfig, title text, body text) RETURNS tsvector
IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    heading tsvector := setweight(to_tsvector(language, left(coalesce(title, ''), 10000)), 'A');
BEGIN
    IF body IS NULL OR octet_length(body) < 100000 THEN
        RETURN heading || to_tsvector(language, coalesce(body, ''));
    END IF;
    body := left(body, 20000000);
    LOOP -- A tsvector holds 1 MB of distinct words, so keep as much as fits.
        BEGIN
            RETURN heading || to_tsvector(language, body);
        EXCEPTION WHEN program_limit_exceeded THEN
            body := left(body, length(body) / 3 * 2);
        END;
    END LOOP;
END $$
"""
_EXPRESSION = """SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef JOIN pg_attribute
ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = to_regclass($1) AND attname = 'search'"""


class OwnRows(Rows):
    in_halves = True  # finding the words and indexing them is most of a sync

    def __init__(self, table: Table, language: str | None) -> None:
        names = {name: name for name in ("key", *_PLAIN, "fields", "vector")}
        super().__init__(table, names, {"exact": "json"})
        self._language = language

    def make(self) -> None:
        if self._columns:
            super().make()
            return
        table, words = self._table, self._table.beside("headrace_words")
        if not table.run("SELECT to_regproc($1)", words)[0][0]:
            table.run(_WORDS.format(words=words))
        language = Literal(self._language or "english").as_string()
        table.run(_SCHEMA.format(table=table.sql, words=words, language=language))

    def take_vectors(self, size: int) -> int | None:
        if self._columns["vector"].kind == "real[]":
            with self._table.altering(), self._table.unhurried():
                # Another job may have been first.
                if self._table.columns()["vector"].kind == "real[]":
                    self._make_vectors(size)
            self.look()
        return super().take_vectors(size)

    def _make_vectors(self, size: int) -> None:
        table = self._table
        try:
            table.run("CREATE EXTENSION IF NOT EXISTS vector")
        except Unavailable as error:
            raise Unavailable(
                f"{error}; vectors need pgvector, so have CREATE EXTENSION vector run"
            ) from error
        table.run(f"ALTER TABLE {table.sql} ALTER vector TYPE vector({size})")
        if size <= _MOST_INDEXED_DIMENSIONS:
            table.run(f"CREATE INDEX ON {table.sql} USING hnsw (vector vector_cosine_ops)")

    def _vet(self) -> None:
        table, columns = self._table, self._columns
        lacking = self.names.keys() - columns.keys()
        if columns and (lacking or not columns["key"].unique):
            flaw = f"the column '{min(lacking)}'" if lacking else "a unique key"
            raise Unavailable(f"{table.place} lacks {flaw}; use map, or set table to a new name")
        if self._language:
            [[known]] = table.run("SELECT $1::text::regconfig::text", self._language)
            for (expression,) in table.run(_EXPRESSION, table.sql):
                if f"'{known}'" not in expression:
                    raise Unavailable(
                        f"{table.place} was made for another language; set table to a new name"
                    )

    def _row(self, r: Record) -> dict[str, Any]:
        key, fields = stored_key(r.key), json.encode(r.fields)
        row: dict[str, Any] = {
            "key": key,
            "job": r.job,
            "id": r.id,
            "part": r.part,
            "url": r.url,
            "title": r.title,
            "text": r.text,
            "fields": Raw(fields),
            "access": r.access,
            "vector": r.vector,
            "digest": r.digest,
        }
        # jsonb turns 1e20 into an integer and -0.0 into 0.0, which would not match the digest.
        if key != r.key or _EXPONENT.search(fields) or b"-0.0" in fields:
            row["exact"] = {"key": r.key, "fields": r.fields}
        return row

    def _readable(self) -> str:
        return (
            f"{', '.join(_PLAIN)}, vector::real[], coalesce(exact ->> 'key', key) AS key, "
            "CASE WHEN (exact -> 'fields')::jsonb = fields::jsonb THEN exact -> 'fields' "
            "ELSE fields::json END AS fields"
        )

    def _record(self, key: str, row: dict[str, Any]) -> Record:
        try:
            return convert(row, Record)
        except DecodeError:  # edited into something that is no record
            return Record(row["key"], row["job"], str(row["id"]))
