"""Writing a table's rows by their keys, whichever columns it has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import json
from psycopg.sql import Literal

from headrace.model import HeadraceError, Record, Tokens, Unavailable
from headrace.model.record import default_key
from headrace.outputs.postgres.table import Column, Table, quoted

TEXTS = ("text", "character varying")
_UNFIT_VALUE = ("22P02", "22003")
_SMALLEST_HALF = 100
_LONGEST_KEY = 2000  # in bytes; an entry of a B-tree holds 2,704


def stored_key(key: str) -> str:
    return key if len(key.encode()) <= _LONGEST_KEY else default_key("", key, "")


class Rows:
    """A batch travels as one JSON array, which the server converts to the columns' types."""

    in_halves = False
    """Write two halves of a batch at once. Somebody else's triggers might deadlock on that."""

    def __init__(self, table: Table, names: dict[str, str], added: Mapping[str, str]) -> None:
        """`names` has the column of each attribute, and `added` those to add if missing."""
        self.names, self._table, self._added = names, table, added
        self._job, self._access = quoted(names["job"]), quoted(names["access"])
        self._columns: dict[str, Column] = {}
        self._key = "key"

    @property
    def complete(self) -> bool:
        return self._columns.keys() >= {*self.names.values(), *self._added}

    def look(self) -> None:
        """Read the table's columns, and refuse those that would leak or lose something."""
        self._columns = self._table.columns()
        self._vet()
        for attribute, kinds in ("job", TEXTS), ("access", [f"{text}[]" for text in TEXTS]):
            column = self._columns.get(name := self.names[attribute])
            if column and column.kind not in kinds:
                raise Unavailable(
                    f"the column '{name}' of {self._table.place} is {column.type}, "
                    f"but {attribute} needs {kinds[0]}; use map to name another"
                )

    def make(self) -> None:
        for name, type in self._added.items():
            if name not in self._columns:
                self._table.run(f"ALTER TABLE {self._table.sql} ADD {quoted(name)} {type}")

    def take_vectors(self, size: int) -> int | None:
        """Get ready for vectors of this size. Returns the one that the table insists on."""
        column = self._columns.get(self.names.get("vector", ""))
        return column.modifier if column and column.modifier > 0 else None

    def put(self, records: Sequence[Record]) -> None:
        columns = {n: self._columns[n] for n in (self._key, *self.names.values(), *self._added)}
        names = list(map(quoted, columns))
        types = [f"{quoted(name)} {column.type}" for name, column in columns.items()]
        values = [  # an empty text is left out, like any value that the record lacks
            f"coalesce({quoted(name)}, '')" if c.required and c.kind in TEXTS else quoted(name)
            for name, c in columns.items()
        ]
        statement = (
            f"INSERT INTO {self._table.sql} ({', '.join(names)}) SELECT {', '.join(values)} "
            f"FROM json_to_recordset($1) AS batch ({', '.join(types)}) ON CONFLICT ({names[0]}) "
            f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in names[1:])}"
        )
        if self.in_halves and (half := len(records) // 2) >= _SMALLEST_HALF:
            self._table.run_both(statement, *map(self._batch, (records[:half], records[half:])))
        else:
            self._table.run(statement, self._batch(records))

    def delete(self, keys: Sequence[str], job: str) -> None:
        self._by_key(
            f"DELETE FROM {self._table.sql} t USING json_each($1) batch "
            f"WHERE {self._same_key} AND t.{self._job} = $2",
            *(dict.fromkeys(keys), job),
        )

    def set_access(self, access: Mapping[str, Tokens], job: str) -> None:
        self._by_key(
            f"UPDATE {self._table.sql} t SET {self._access} = "
            "ARRAY(SELECT json_array_elements_text(batch.value)) FROM json_each($1) batch "
            f"WHERE {self._same_key} AND t.{self._job} = $2",
            *(access, job),
        )

    def of_others(self, keys: Sequence[str], job: str) -> dict[str, str | None]:
        """The keys that other people's rows have, each with its job if it has one."""
        return dict(
            self._by_key(
                f"SELECT batch.value #>> '{{}}', t.{self._job} FROM {self._table.sql} t, "
                f"json_each($1) batch WHERE {self._same_key} AND t.{self._job} IS DISTINCT FROM $2",
                *({key: key for key in keys}, job),
            )
        )

    def records(self, job: str) -> Iterator[Record]:
        for key, found in self._table.stream(
            f"SELECT {quoted(self._key)}::text, (SELECT to_json(headrace_row)::text "
            f"FROM (SELECT {self._readable()}) headrace_row) "
            f"FROM {self._table.sql} WHERE {self._job} = $1",
            job,
        ):
            record = self._record(key, json.decode(found))
            if stored_key(record.key).lower() != key.lower():  # a copy that somebody made
                record.key = key
            yield record

    def access_filter(self, tokens: Sequence[str]) -> str:
        """A literal without a type, which takes on the column's."""
        escaped = (token.replace("\\", "\\\\").replace('"', '\\"') for token in tokens)
        array = "{" + ",".join(f'"{token}"' for token in escaped) + "}"
        return f"{self._access} && {Literal(array).as_string().strip()}"

    @property
    def _same_key(self) -> str:
        return f"t.{quoted(self._key)} = batch.key::{self._columns[self._key].kind}"

    def _batch(self, records: Sequence[Record]) -> str:
        return json.encode(list(map(self._row, records))).decode()

    def _by_key(self, statement: str, values: Mapping[str, object], job: str) -> list[Any]:
        batch = json.encode({stored_key(key): value for key, value in values.items()}).decode()
        try:
            return self._table.run(statement, batch, job)
        except HeadraceError as error:  # no row has a key that its column cannot hold
            if len(values) > 1 or getattr(error.__cause__, "sqlstate", "") not in _UNFIT_VALUE:
                raise
            return []

    def _vet(self) -> None:
        raise NotImplementedError

    def _row(self, record: Record) -> dict[str, Any]:
        raise NotImplementedError

    def _readable(self) -> str:
        """The select list from which `_record` makes one."""
        raise NotImplementedError

    def _record(self, key: str, row: dict[str, Any]) -> Record:
        raise NotImplementedError
