"""Each job's identity, in a table `headrace` beside the one that it speaks of."""

from headrace.outputs.postgres.table import Table, quoted


class Identity:
    """It counts for one table by its OID, so it is gone once that is dropped.

    It is also gone if the job had rows there and now has none, as after TRUNCATE.
    """

    def __init__(self, table: Table, job_column: str) -> None:
        self._table, self._notes = table, table.beside("headrace")
        self._has_rows = f"EXISTS (SELECT FROM {table.sql} WHERE {quoted(job_column)} = $2::text)"

    def make(self) -> None:
        if not self._exists():  # IF NOT EXISTS would need the right to create
            self._table.run(
                f"CREATE TABLE {self._notes} (target regclass, job text, identity text, "
                "had_rows boolean, PRIMARY KEY (target, job))"
            )

    def get(self, job: str) -> str | None:
        if not self._exists():
            return None
        found = self._table.run(
            f"SELECT identity FROM {self._notes} WHERE target = to_regclass($1) AND job = $2 "
            f"AND (NOT had_rows OR {self._has_rows})",
            *(self._table.sql, job),
        )
        return found[0][0] if found else None

    def set(self, job: str, identity: str) -> None:
        self._table.run(
            f"INSERT INTO {self._notes} VALUES (to_regclass($1), $2, $3, {self._has_rows}) "
            "ON CONFLICT (target, job) DO UPDATE SET identity = $3, had_rows = excluded.had_rows",
            *(self._table.sql, job, identity),
        )

    def note_rows(self, job: str) -> None:
        self._table.run(
            f"UPDATE {self._notes} SET had_rows = {self._has_rows} "
            "WHERE target = to_regclass($1) AND job = $2",
            *(self._table.sql, job),
        )

    def _exists(self) -> bool:
        return bool(self._table.run("SELECT to_regclass($1)", self._notes)[0][0])
