"""The products of an archive."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from headrace.model import (
    Context,
    Deletion,
    Document,
    Gone,
    Item,
    Ref,
    Source,
    Stream,
    Unavailable,
)
from headrace.sources.files.selection import media_type
from headrace.store.archive import Archive, Archived
from headrace.store.disk import pieces_of
from headrace.store.known_archive import KnownArchive

MOST_PARTS = 10_000
_IN_MEMORY = 8 << 20


class ArchiveSource(Source):
    """A document for each version of each product.

    Its first part is the metadata, so that it is found whatever becomes of its files. Each file
    of up to `max_size` bytes is a further part.
    """

    portable = True

    def __init__(self, path: str | Path, max_size: int = 256 << 20) -> None:
        self.archive_path, self._max_size = Path(path).expanduser().absolute(), max_size
        self._connection: Archive | None = None

    def fingerprint(self) -> object:
        return "archive", self.archive_path.resolve(), self._max_size

    def open(self, context: Context) -> None:
        self._connect(context, create=False)
        if not self.archive.exists:
            self.close()
            raise Unavailable(f"there is no archive in {self.archive_path}")

    def _connect(self, context: Context, *, create: bool) -> None:
        """An archive is made only for a job that has never had one."""
        known = KnownArchive(context.state, context.job)
        self.close()
        self._connection = Archive(self.archive_path, create=create and not known.identity())
        try:
            identity = self.archive.catalogue.identity() if self.archive.exists else None
            known.check(self.archive_path, identity)
            if identity and not context.dry_run:
                known.remember(identity)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker only fetches, for which this class is enough."""
        return ArchiveSource, (self.archive_path, self._max_size)

    @property
    def archive(self) -> Archive:
        self._connection = self._connection or Archive(self.archive_path)
        return self._connection

    def scan(self, checkpoint: None) -> Iterator[Item]:
        yield from map(Deletion, self.archive.catalogue.deleted_labels())
        for label, id in self.archive.catalogue.labels():
            yield Ref(label, id)

    def fetch(self, ref: Ref) -> list[Document]:
        if not (product := self.archive.catalogue.labelled(ref.id)):
            raise Gone
        folder, fields = self.archive.folder_of(product), _fields(product)
        files = [file for file in product.files if file.sha256]
        flat = product.structure == "Flat" and len(files) == 1
        entry = Document(
            ref.id,
            text="\n".join(f"{key}: {', '.join(vals)}" for key, vals in product.metadata.items()),
            title=product.name,
            url=_url(f"{folder}/{files[0].name}" if flat else folder),
            type=media_type(files[0].name) if flat else "",
            fields=fields,
            version=product.id,
        )
        parts, room = [entry], _IN_MEMORY
        for file in [file for file in files if file.size <= self._max_size][:MOST_PARTS]:
            path, room = f"{folder}/{file.name}", room - file.size
            parts.append(
                Document(
                    ref.id,
                    part=file.name,
                    title=product.name,
                    url=entry.url if flat else _url(path),
                    type=media_type(file.name),
                    content=b"".join(pieces_of(path)) if room > 0 else _Stored(path, file.size),
                    fields=fields | {"sha256": file.sha256},
                )
            )
        return parts

    def verify(self) -> Iterator[tuple[str, str | None]]:
        for product in self.archive.products():
            yield product.label, self.archive.flaw(product)


def _fields(product: Archived) -> dict[str, Any]:
    given = {key: vals[0] if len(vals) == 1 else vals for key, vals in product.metadata.items()}
    return given | {
        "CAS.ProductId": product.id,
        "CAS.ProductReceivedTime": datetime.fromtimestamp(product.received, UTC),
        "CAS.ProductVersion": product.version,
    }


def _url(path: str) -> str:
    return "file://" + quote(os.fsencode(path))


class _Stored(Stream):
    def __init__(self, path: str, size: int) -> None:
        self.path, self.size = path, size

    def open(self) -> IO[bytes]:
        return open(self.path, "rb")
