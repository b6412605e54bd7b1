"""The ids of the documents whose deletion a sweep has held, for a person to review."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import islice

from headrace.database import Database, listed

_PAGE = 1000


class Held:
    """One job's. Only the holder of the job's lock may write."""

    def __init__(self, database: Database, job: int) -> None:
        self._db, self._job = database, job

    def __contains__(self, id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM held WHERE job = ? AND id = ?", self._job, id))

    def page(self, after: str | None, limit: int) -> list[str]:
        following = "id >= ''" if after is None else "id > ?3"
        sql = f"SELECT id FROM held WHERE job = ?1 AND {following} ORDER BY id LIMIT ?2"
        rows = self._db.run(sql, self._job, limit, *([] if after is None else [after]))
        return [id for (id,) in rows]

    def replace(self, ids: Iterator[str]) -> None:
        self._db.run("DELETE FROM held WHERE job = ?", self._job)
        while page := list(islice(ids, _PAGE)):
            sql = "INSERT INTO held SELECT ?, value FROM json_each(?)"
            self._db.run(sql, self._job, listed(page))


def reviewed_as(ids: Iterable[str]) -> tuple[int, str | None]:
    """How many there are, and the name by which a confirmation refers to just these."""
    count, digest = 0, sha256()
    for id in ids:
        count += 1
        digest.update(id.encode() + b"\0")
    return count, digest.hexdigest()[:32] if count else None
