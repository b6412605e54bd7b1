"""The settings of an engine's output, and the care that each takes before it writes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from threading import RLock
from typing import Any
from urllib.parse import quote

from headrace.connections import network
from headrace.model import ConfigError, Context, Output, Record, Rejections, Tokens, Unavailable
from headrace.model.record import default_key
from headrace.outputs.guards import VectorGuard, contestable, replaced, taken
from headrace.outputs.layout import Map, Mapped
from headrace.outputs.remote.dialect import Dialect
from headrace.outputs.remote.lanes import Lanes
from headrace.outputs.remote.service import Service

_FILLED = "filled "  # before an identity, once the job has put records there
_locks: dict[str, RLock] = defaultdict(RLock)
"""For each target. Jobs that start together would otherwise all make the same schema."""


class Remote(Dialect, Output):
    """A subclass supplies the dialect, and `access_filter`."""

    def __init__(
        self,
        url: str,
        index: str | None = None,
        *,
        collection: str | None = None,
        map: Map | None = None,
        overwrite: bool = False,
        access_in_place: bool = True,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        api_key: str | None = None,
        ca: Path | None = None,
        cert: Path | None = None,
        cert_key: Path | None = None,
        timeout: float = 120,
        connections: int | None = None,
        batch_records: int | None = None,
        batch_bytes: int | None = None,
    ) -> None:
        if network.address(url, self.example_url, "password or api_key").query or "#" in url:
            raise ConfigError(f'url must be an address such as "{self.example_url}"')
        if index and collection:
            raise ConfigError(f"index and collection are the same setting; keep {self.noun}")
        if any(
            limit is not None and limit < 1 for limit in (connections, batch_records, batch_bytes)
        ):
            raise ConfigError("connections, batch_records and batch_bytes must be at least 1")
        if api_key and (user or token):
            raise ConfigError("give only one of api_key, token, and user with password")
        url, self.index = self._located(url.rstrip("/"), index or collection)
        header, scheme = self.api_key_header
        credentials = network.authorization(user, password, token)
        credentials |= network.key_header(header, api_key, scheme)
        client = network.Client(
            url, credentials=credentials, ca=ca, cert=cert, cert_key=cert_key, timeout=timeout
        )
        self.connections = connections or self.connections
        self.batch_records = batch_records or self.batch_records
        self.batch_bytes = batch_bytes or self.batch_bytes
        self._service = Service(url, client, self._reason)
        self._place, self._path = f"{self.noun} '{self.index}'", quote(self.index, safe="")
        self._overwrite, self._in_place = overwrite, access_in_place
        self._layout = self._own_layout() if map is None else Mapped(map, nested=self.nests)
        self._names = self._layout.names
        for attribute in self.undotted:
            if "." in self._names.get(attribute, ""):
                raise ConfigError(f"map: {attribute} needs a name without a dot")

    def fingerprint(self) -> object:
        return self._names  # the identity tells one index from another

    def target(self) -> str:
        return f"{self._service.url}/{self._path}"

    def offers(self, method: str) -> bool:
        return super().offers(method) and (self._in_place or method != "set_access")

    def open(self, context: Context) -> None:
        self._job, self._vectors = context.job, VectorGuard(self._place, self.noun, self._make_room)
        self._size: int | None = None
        """Of the vectors that the engine takes."""
        self._prepared = self._marked = self._filled = self._revoking = False
        self._altering = _locks[self.target()]
        self._lanes = Lanes(self.connections)
        try:
            self._look()
        except BaseException:
            self._service.close()
            raise

    def close(self) -> None:
        with closing(self._service), closing(self._lanes):
            if self._prepared:
                self._prepared = False
                self._publish()
                self._tidy()

    def put(self, records: Sequence[Record]) -> Rejections:
        self._prepare()
        rejected = self._vectors.misfits(records)
        foreign = self._foreign(record.key for record in records)
        rejected |= {key: taken(key, job) for key, job in foreign.items()}
        taking = [record for record in records if record.key not in rejected]
        rejected |= self._lanes.share(self._put_records, taking)
        if self._marked and not self._filled and len(rejected) < len(records):
            self._note_filled()
        return rejected

    def delete(self, keys: Sequence[str]) -> Rejections:
        self._prepare()
        foreign, self._revoking = self._foreign(keys), True
        return self._sending(self._delete, [self._id(k) for k in keys if k not in foreign], keys)

    def set_access(self, access: Mapping[str, Tokens]) -> Rejections:
        """Some engines would make a record of an update to a key that they lack."""
        self._prepare()
        self._revoking = True
        wanted = {self._id(key): tokens for key, tokens in access.items()}
        owners = self._owners(list(wanted))
        ours = {id: wanted[id] for id, job in owners.items() if self._overwrite or job == self._job}
        return self._sending(self._set_access, ours, access)

    def commit(self) -> None:
        """New records may show a moment later, but what was taken away must be gone at once."""
        self._flush()
        if self._revoking:
            self._publish()
            self._revoking = False

    def records(self) -> Iterator[Record]:
        if not self._exists:
            return
        self._publish()
        for id, stored in self._listing():
            record = self._layout.read(id, stored)
            if self._id(record.key) != id:  # a copy that somebody made
                record.key = id
            yield record

    def identity(self) -> str | None:
        """It is gone, too, if the job had records and now has none, as after a delete by query."""
        note = self._identity() if self._exists else None
        self._filled = bool(note and note.startswith(_FILLED))
        if self._filled and not self._holds_records():
            self._publish()  # the last sync may have died before it did
            if not self._holds_records():
                note, self._filled = None, False
        self._marked = note is not None
        return note and note.removeprefix(_FILLED)

    def set_identity(self, identity: str) -> None:
        self._prepare()
        with self._altering:
            self._set_identity(_FILLED * self._filled + identity)
        self._marked = True

    def _note_filled(self) -> None:
        with self._altering:
            if note := self._identity():
                self._set_identity(_FILLED + note.removeprefix(_FILLED))
        self._filled = True

    def _put_records(self, records: Sequence[Record]) -> dict[str, Exception]:
        write, id = self._layout.write, self._id
        stored = {id(record.key): write(record) for record in records}
        return self._sending(self._put, stored, (record.key for record in records))

    def _look(self) -> None:
        try:
            self._exists = self._inspect()
        except (LookupError, TypeError, AttributeError) as error:
            url, engine = self._service.url, type(self).__name__
            raise Unavailable(f"{url} does not answer as {engine} does; correct url") from error
        if self._layout.mapped and not self._exists:
            raise Unavailable(
                f"there is no {self._place}; create it, or leave out map to have it made"
            )

    def _prepare(self) -> None:
        """An engine would make a deleted index anew, with a schema of its own guessing."""
        if self._marked and self._identity() is None:
            raise replaced(self._place)
        if not self._prepared:
            self._alter(self._complete)
            self._prepared = True

    def _alter(self, change: Callable[[], object]) -> None:
        with self._altering:
            self._look()
            try:
                change()
            except Unavailable:  # another process may have just done the same
                self._look()
                change()
            self._look()

    def _make_room(self, size: int) -> int | None:
        if "vector" not in self._names:
            return None
        if self._size is None:
            self._alter(lambda: self._size or self._add_vectors(size))
        return self._size or size

    def _foreign(self, keys: Iterable[str]) -> dict[str, object]:
        """The keys that other people's records have, each with its job if it has one."""
        ids = {} if self._overwrite else {self._id(key): key for key in contestable(keys)}
        owners = self._owners(list(ids)) if ids else {}
        return {ids[id]: job for id, job in owners.items() if job != self._job}

    def _sending(
        self, send: Callable[[Any], Rejections], items: object, keys: Iterable[str]
    ) -> dict[str, Exception]:
        try:
            errors = send(items) if items else None
        finally:
            self.batch_bytes = min(self.batch_bytes, self._service.most_bytes or self.batch_bytes)
        return {k: errors[id] for k in keys if (id := self._id(k)) in errors} if errors else {}

    def _id(self, key: str) -> str:
        return key if self._takes(key) else default_key("", key, "")
