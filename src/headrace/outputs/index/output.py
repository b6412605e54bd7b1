"""The index as an output. Whatever needs Tantivy is imported at the first write or read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.model import Context, Output, Record, Rejections, Tokens
from headrace.outputs.index.changes import Changes, Entry
from headrace.outputs.index.folder import has_index, read_manifest, reporting_faults

if TYPE_CHECKING:
    from headrace.outputs.index.snapshot import Snapshot
    from headrace.outputs.index.writer import Writer

DEFAULT_FOLDER = "index"


class Index(Output):
    """The embedded search index, in `path` or else in the state folder. Jobs may share one.

    Changes wait here until `commit` hands them to the writer all at once.
    """

    name = "index"
    batch_records = 10_000
    batch_bytes = 8 << 20

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self._writer: Writer | None = None
        self._forget_changes()

    def fingerprint(self) -> object:
        return "index"  # another folder has another identity

    def target(self) -> str:
        return str(self.path.resolve()) if self.path else "the state folder's index"

    def open(self, context: Context) -> None:
        self._job = context.job
        self._folder = (self.path or context.state / DEFAULT_FOLDER).absolute()
        with reporting_faults(self._folder, "open"):
            read_manifest(self._folder)  # refuses a newer format

    def close(self) -> None:
        self._forget_changes()
        if self._writer:
            self._writer.release()
            self._writer = None

    def put(self, records: Sequence[Record]) -> Rejections:
        if len(self._changes) > 2 * self.batch_records or self._size > 2 * self.batch_bytes:
            self.commit()  # memory stays flat even for a caller that seldom commits
        entries, access = self._changes.entries, self._changes.access
        rejections: dict[str, Exception] = {}
        for record in records:
            try:
                entries[record.key] = entry = Entry.of(record)
            except Exception as error:
                rejections[record.key] = error
            else:
                access.pop(record.key, None)
                self._size += len(entry.record)
        return rejections

    def delete(self, keys: Sequence[str]) -> Rejections:
        for key in keys:
            self._changes.entries[key] = None
            self._changes.access.pop(key, None)
        return None

    def set_access(self, access: Mapping[str, Tokens]) -> Rejections:
        entries = self._changes.entries
        rejections: dict[str, Exception] = {}
        for key, tokens in access.items():
            try:
                "".join(tokens).encode()  # at the commit, a bad token would fail every key
            except (TypeError, UnicodeError) as error:
                rejections[key] = error
                continue
            if key not in entries:
                self._changes.access[key] = tokens
            elif (entry := entries[key]) is not None:
                entries[key] = entry.with_access(tokens)
        return rejections

    def commit(self) -> None:
        if self._changes:
            self._shared_writer().commit(self._changes)
            self._forget_changes()  # only now, so that a failed commit can be repeated

    def records(self) -> Iterator[Record]:
        from headrace.outputs.index.schema import any_keyword
        from headrace.outputs.index.snapshot import latest

        with reporting_faults(self._folder, "read"):
            if snapshot := latest(self._folder):
                yield from snapshot.records(any_keyword("job", [self._job]))

    def identity(self) -> str | None:
        with reporting_faults(self._folder, "read"):
            return read_manifest(self._folder).identities.get(self._job)

    def set_identity(self, identity: str) -> None:
        self._shared_writer().set_identity(self._job, identity)

    def optimise(self) -> None:
        from headrace.outputs.index.pen import compact

        self._at_rest(compact)

    def update_spelling(self) -> None:
        """Write out the index's words, which makes "did you mean" quicker until the next change."""
        from headrace.outputs.index.dictionary import rebuild

        self._at_rest(rebuild)

    def access_filter(self, tokens: Sequence[str]) -> str:
        """In Tantivy's query language."""
        from headrace.outputs.index.values import keyword

        escaped = (keyword(token).replace("\\", "\\\\").replace('"', '\\"') for token in tokens)
        return "access: IN [{}]".format(" ".join(f'"{term}"' for term in escaped))

    def _at_rest(self, task: "Callable[[Snapshot], None]") -> None:
        self.commit()
        if has_index(self._folder):
            self._shared_writer().at_rest(task)

    def _shared_writer(self) -> "Writer":
        from headrace.outputs.index.writer import writer_for

        self._writer = self._writer or writer_for(self._folder)
        return self._writer

    def _forget_changes(self) -> None:
        self._changes = Changes()
        self._size = 0
