"""A log of changes in a JSON Lines file, for any other consumer."""

import fcntl
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from msgspec import DecodeError, convert, json

from headrace.model import Context, Output, Record, Tokens, Unavailable
from headrace.outputs.guards import replaced
from headrace.store.disk import flush, make_folder

_START = b'{"op":"'
_ATTRIBUTES = [name for name in Record.__struct_fields__ if name != "payload"]
_encoder = json.Encoder()


class JsonLines(Output):
    """Lines are only ever appended, so a consumer may keep its place as an offset.

    A crash may leave a last line without its newline. Nobody reads it, and the next write cuts it.
    """

    name = "jsonl"
    batch_records = 10_000

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()

    def fingerprint(self) -> object:
        return "jsonl"  # the identity tells one file from another

    def target(self) -> str:
        return str(self.path.resolve())

    def open(self, context: Context) -> None:
        self._job, self._marked = context.job, False
        with self._reading() as file:
            if file:
                self._vet(file)

    def put(self, records: Sequence[Record]) -> None:
        self._append({"op": "put"} | {a: getattr(r, a) for a in _ATTRIBUTES} for r in records)

    def delete(self, keys: Sequence[str]) -> None:
        self._append({"op": "delete", "key": key, "job": self._job} for key in keys)

    def set_access(self, access: Mapping[str, Tokens]) -> None:
        self._append(
            {"op": "access", "key": key, "job": self._job, "access": tokens}
            for key, tokens in access.items()
        )

    def records(self) -> Iterator[Record]:
        """What a consumer holds after the last line. Memory holds only each key's place."""
        with self._reading() as file:
            if not file:
                return
            places: dict[str, int] = {}
            access: dict[str, Any] = {}
            for place, change in self._changes(file):
                key = str(change.get("key"))
                if change["op"] == "put":
                    places[key] = place
                    access.pop(key, None)
                elif change["op"] == "access":
                    access[key] = change.get("access")
                elif change["op"] == "delete":
                    places.pop(key, None)
            for key, place in places.items():
                file.seek(place)
                put = json.decode(file.readline())
                try:
                    yield convert(put | {"access": access.get(key, put.get("access"))}, Record)
                except DecodeError:  # edited into something that is no record
                    yield Record(key, self._job, str(put.get("id")))

    def identity(self) -> str | None:
        """That of the job's last `sync` line."""
        begins = _encoder.encode(self._sync_line(""))[: -len('"}')]
        with self._reading() as file:
            if not (file and self._vet(file)):
                return None
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
                end = log.rfind(b"\n") + 1
                # A record's fields might hold the same words, but not at the start of a line.
                file.seek(log.rfind(b"\n" + begins, 0, end) + 1)
            line = file.readline()
        with suppress(DecodeError):
            if line.startswith(begins) and line.endswith(b"\n"):
                identity, self._marked = str(json.decode(line)["identity"]), True
                return identity
        return None

    def set_identity(self, identity: str) -> None:
        if self._marked and self.identity() is None:
            raise replaced(str(self.path))
        self._append([self._sync_line(identity)])
        self._marked = True

    def _sync_line(self, identity: str) -> dict[str, str]:
        return {"op": "sync", "job": self._job, "identity": identity}

    def _append(self, changes: Iterable[Mapping[str, object]]) -> None:
        lines = _encoder.encode_lines(list(changes))
        try:
            make_folder(self.path.parent)
            with open(self.path, "a+b", opener=_private) as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # several jobs may share the file
                if self._vet(file):
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
                        whole, size = log.rfind(b"\n") + 1, len(log)
                    if whole < size:
                        file.truncate(whole)
                elif self._marked:
                    raise replaced(str(self.path))
                else:
                    flush([str(self.path.parent)])
                file.write(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise Unavailable(f"cannot write {self.path}: {error.strerror}") from error

    @contextmanager
    def _reading(self) -> Iterator[IO[bytes] | None]:
        if not self.path.exists():
            yield None
            return
        if not self.path.is_file():
            raise Unavailable(f"{self.path} is not a file; choose another path")
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                yield file
        except OSError as error:
            raise Unavailable(f"cannot read {self.path}: {error.strerror}") from error

    def _vet(self, file: IO[bytes]) -> bool:
        """Refuse somebody else's file. False if it is empty."""
        start = os.pread(file.fileno(), len(_START), 0)
        if not _START.startswith(start):
            raise Unavailable(f"{self.path} is not a change log of Headrace; choose another path")
        return bool(start)

    def _changes(self, file: IO[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
        """The job's, each with its offset. A damaged line is one that the consumer lacks too."""
        place = 0
        for line in file:
            with suppress(DecodeError, UnicodeDecodeError):
                if line.startswith(_START) and line.endswith(b"\n"):
                    change = json.decode(line)
                    if change.get("job") == self._job:
                        yield place, change
            place += len(line)


def _private(path: str, flags: int) -> int:
    """The log holds every document, whoever may read it."""
    return os.open(path, flags, 0o600)
