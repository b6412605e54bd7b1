"""An archive of products: plain files, and a catalogue of their metadata and checksums.

A product is copied to `.catalogue/incoming/<id>`, flushed, read back, catalogued, and only then
renamed into place. So after a crash one rule tidies up: a folder in `incoming` goes into place if
the catalogue names it, and is deleted if not.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, Self
from uuid import uuid4

from msgspec import Struct

from headrace.model import ConfigError, Unavailable
from headrace.store import disk
from headrace.store.archive.catalogue import Archived, Catalogue, Metadata
from headrace.store.archive.layout import folder_name
from headrace.store.disk import File, Member

__all__ = ["Archive", "Archived", "Metadata", "Repository", "Submission"]


class Submission(Struct):
    """A product that is offered for keeping."""

    id: str
    name: str
    metadata: Metadata
    members: Callable[[], Iterable[Member]]
    origin: str = ""
    """The file or folder that it comes from."""
    repeated: bool = False
    """An earlier run offered it too, and may have got it through."""


class Repository(Protocol):
    """Where products are kept: an archive, or a service in front of one."""

    address: str
    """Tells its journal entries from another's. Empty for the archive that holds the journal."""

    def has(self, name: str) -> bool: ...

    def store(self, submissions: Sequence[Submission]) -> list[str | Exception]:
        """For each, the id under which it is now durable and checked, or why it is not."""

    def holding(self, submissions: Sequence[Submission]) -> Sequence[str | Exception | None]:
        """For each that was offered before, the id of a sound copy of its members, if any."""


class Archive:
    """With `create=False`, an archive that does not exist reads as an empty one."""

    address = ""

    def __init__(self, path: str | Path, *, create: bool = False) -> None:
        self.path = Path(path).expanduser().resolve()
        self.private = self.path / ".catalogue"
        self._root, self._incoming = str(self.path), str(self.private / "incoming")
        file = self.private / "catalogue.db"
        if create:
            try:
                disk.make_folder(Path(self._incoming))
            except OSError as error:
                raise Unavailable(f"cannot keep an archive in {path}: {error.strerror}") from error
        self.exists = create or file.exists()
        self.catalogue = Catalogue(file if self.exists else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.catalogue.close()

    def products(self) -> Iterator[Archived]:
        """Every version of every product, oldest first."""
        return self.catalogue.products()

    def has(self, name: str) -> bool:
        return self.catalogue.has(name)

    def folder_of(self, product: Archived) -> str:
        return f"{self._root}/{product.folder}"

    def flaw(self, product: Archived) -> str | None:
        """`missing` or `different`, unless every file still matches its checksum."""
        folder = self.folder_of(product)
        if not os.path.isdir(folder):  # a crash may have come just before its last step
            folder = f"{self._incoming}/{product.id}"
        return next(filter(None, (disk.flaw(folder, file) for file in product.files)), None)

    def recover(self) -> None:
        """Finish or undo whatever a crash cut short."""
        with self._writing():
            pass

    def store(self, submissions: Sequence[Submission]) -> list[str | Exception]:
        """Keep a batch with one flush. What equals its name's latest version is not kept twice."""
        results: dict[int, str | Exception] = {}
        copies: dict[int, tuple[str, list[File]]] = {}
        with self._writing():
            known = self.catalogue.with_ids(s.id for s in submissions)
            for n, submission in enumerate(submissions):
                if (earlier := known.get(submission.id)) and not self.flaw(earlier):
                    results[n] = earlier.id
                    continue
                id = str(uuid4()) if earlier else submission.id
                try:
                    copies[n] = id, disk.write_tree(f"{self._incoming}/{id}", submission.members())
                except Exception as error:
                    results[n] = error
                    shutil.rmtree(f"{self._incoming}/{id}", ignore_errors=True)  # room for the rest
            trees = (disk.tree_paths(f"{self._incoming}/{id}", f) for id, f in copies.values())
            disk.flush(set().union(*trees))
            results |= self._commit({n: (submissions[n], *copy) for n, copy in copies.items()})
        return [results[n] for n in range(len(submissions))]

    def holding(self, submissions: Sequence[Submission]) -> Sequence[str | Exception | None]:
        known = self.catalogue.with_ids(s.id for s in submissions)
        results: list[str | Exception | None] = []
        for submission in submissions:
            kept = known.get(submission.id)
            try:
                results.append(kept.id if kept and self._copies(kept, submission) else None)
            except Exception as error:
                results.append(error)
        return results

    def _copies(self, product: Archived, submission: Submission) -> bool:
        sums = {
            member.name: None if member.pieces is None else disk.checksum(member.pieces)
            for member in submission.members()
        }
        return sums == {file.name: file.sha256 for file in product.files} and not self.flaw(product)

    def delete(self, *labels: str) -> int:
        """Delete products for good, each named by its label or its id."""
        products = {}
        for label in labels:
            product = self.catalogue.labelled(label) or self.catalogue.with_ids([label]).get(label)
            if not product:
                raise ConfigError(f"the archive {self.path} has no product '{label}'")
            products[product.id] = product
        with self._writing():
            for product in products.values():
                if os.path.lexists(folder := self.folder_of(product)):
                    os.rename(folder, f"{self._incoming}/{product.id}")
                    disk.flush([self._root, self._incoming])
                self.catalogue.remove(product)
        return len(products)

    def _commit(
        self, copies: dict[int, tuple[Submission, str, list[File]]]
    ) -> dict[int, str | Exception]:
        """Check flushed copies, and catalogue each as the next version of its name."""
        results: dict[int, str | Exception] = {}
        fresh: dict[str, Archived] = {}
        latest = self.catalogue.latest(submission.name for submission, _, _ in copies.values())
        for n, (submission, id, files) in copies.items():
            name, metadata, last = submission.name, submission.metadata, latest.get(submission.name)
            if last and (last.files, last.metadata) == (files, metadata) and not self.flaw(last):
                results[n] = last.id
                continue
            try:
                disk.check_copy(f"{self._incoming}/{id}", files)
            except (Unavailable, OSError) as error:
                results[n] = error
                continue
            folder = folder_name(name, version := last.version + 1 if last else 1)
            # Files that are not ours may be there, or a name in another case.
            if folder.lower() in fresh or os.path.lexists(f"{self._root}/{folder}"):
                folder = folder_name(name, id)
            product = Archived(id, name, version, folder, time.time(), metadata, files)
            results[n], latest[name], fresh[folder.lower()] = id, product, product
        self.catalogue.add(list(fresh.values()))
        self._place(fresh.values())
        return results

    def _place(self, products: Iterable[Archived]) -> None:
        for product in products:
            disk.rename_new(f"{self._incoming}/{product.id}", self.folder_of(product))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with disk.exclusive(self._incoming):
            self._tidy()
            try:
                yield
            finally:
                self._tidy()

    def _tidy(self) -> None:
        ids = os.listdir(self._incoming)
        catalogued = self.catalogue.with_ids(ids)
        for id in ids:
            if id not in catalogued:
                shutil.rmtree(f"{self._incoming}/{id}")
        self._place(catalogued.values())
