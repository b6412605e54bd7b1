"""The File Manager's ingest calls, served over an archive.

Clients choose where files go, below the repository path that they are told. So each is told a
folder of its own among the archive's uploads, and only a whole product goes on into the archive.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec import Struct, to_builtins

from headrace.model import Unavailable
from headrace.oodt import wire
from headrace.oodt.rpc import Server
from headrace.oodt.wire import RECEIVED, Reference, checked, file_path, file_url
from headrace.sources.files.selection import media_type
from headrace.sources.staging import snapshot
from headrace.store import disk
from headrace.store.archive import Archive, Archived, Metadata, Submission
from headrace.store.disk import Member

MOST_UPLOADS = 1000
_ABANDONED_SECONDS = 24 * 3600
_LARGEST_READ = 16 << 20


class _Upload(Struct):
    name: str
    flat: bool
    metadata: Metadata
    touched: float
    folder: str = ""
    sizes: dict[str, int | None] = {}
    """By path below the folder. None for a folder."""


@contextmanager
def serving(path: Path, host: str, port: int) -> Iterator[Server]:
    with Archive(path, create=True) as archive:
        archive.recover()
        (uploads := archive.private / "uploads").mkdir(exist_ok=True)
        with disk.exclusive(str(uploads), f"another File Manager is serving {path}"):
            for left in uploads.iterdir():  # never acknowledged, so their senders still have them
                shutil.rmtree(left)
            with Server(host, port, FileManager(archive, str(uploads)).methods()) as server:
                yield server


class FileManager:
    def __init__(self, archive: Archive, uploads: str) -> None:
        self._archive, self._root = archive, uploads
        self._uploads: dict[str, _Upload] = {}
        self._twins: dict[str, str] = {}
        """For the latest uploads that equalled an earlier product, that product's id."""
        self._lock = threading.Lock()

    def methods(self) -> dict[str, Callable[..., Any]]:
        methods: dict[str, Callable[..., Any]] = {
            "hasProduct": lambda name: self._archive.has(checked(name, str)),
            "getProductTypeByName": lambda name: self._type(checked(name, str)),
            "ingestProduct": self._begin,
            "addProductReferences": self._add_references,
            "transferringProduct": lambda product: True,
            "transferFile": self._append,
            "removeFile": self._remove_file,
            "removeProductTransferStatus": lambda product: True,
            "setProductTransferStatus": self._finish,
            "removeProduct": lambda product: self._drop(checked(product, wire.Product).id),
            "getProductById": lambda id: self._product(self._archived({"id": id})),
            "getProductByName": self._by_name,
            "getProductReferences": lambda product: self._references(self._archived(product)),
            "getMetadata": self._metadata,
            "retrieveFile": self._retrieve,
        }
        served = {f"filemgr.{name}": partial(self._alone, call) for name, call in methods.items()}
        return {"filemgr.isAlive": lambda: True, **served}

    def _alone(self, method: Callable[..., Any], *parameters: object) -> Any:
        with self._lock:
            return to_builtins(method(*parameters), builtin_types=(bytes,))

    def _type(self, name: str) -> wire.ProductType:
        return wire.ProductType(f"urn:oodt:{name}", name, name, file_url(f"{self._root}/{uuid4()}"))

    def _begin(self, given: object, metadata: object, client_transfer: object) -> str:
        if client_transfer is not True:
            raise Unavailable("this server reads no files for its clients; use client transfer")
        product, now = checked(given, wire.Product), time.monotonic()
        if not product.name or product.structure not in ("Flat", "Hierarchical"):
            raise Unavailable("a product needs a name, and the structure Flat or Hierarchical")
        for id in [id for id, up in self._uploads.items() if now - up.touched > _ABANDONED_SECONDS]:
            self._drop(id)
        if len(self._uploads) >= MOST_UPLOADS:
            raise Unavailable(f"{MOST_UPLOADS} ingests are unfinished; try again later")
        core = {"ProductName": [product.name], "ProductStructure": [product.structure]}
        facts = {"ProductType": [product.type.name]} | wire.metadata_from(metadata) | core
        self._uploads[id := str(uuid4())] = _Upload(
            product.name, product.structure == "Flat", facts, now
        )
        return id

    def _add_references(self, given: object) -> bool:
        product = checked(given, wire.Product)
        upload, sizes = self._upload(product.id), {}
        for reference in product.references:
            path = file_path(reference.data_store_reference)
            sizes[self._confined(path)] = None if path.endswith("/") else int(reference.file_size)
        if not sizes:
            raise Unavailable("a product needs at least one reference")
        first = next(iter(sizes))
        folder = os.path.dirname(first) if upload.flat else first
        if not upload.flat:
            del sizes[first]
        if not all(path.startswith(self._confined(folder) + "/") for path in sizes):
            raise Unavailable("a product's files must all be in one folder")
        for other in self._uploads.values():
            shorter, longer = sorted((other.folder + "/", folder + "/"), key=len)
            if other is not upload and other.folder and longer.startswith(shorter):
                raise Unavailable("another unfinished ingest is using that folder")
        upload.folder = folder
        upload.sizes = {path[len(folder) + 1 :]: size for path, size in sizes.items()}
        return True

    def _confined(self, path: str) -> str:
        path = path.rstrip("/")
        inside = path.startswith(self._root + "/") and disk.stays_inside(path[1:])
        if not (inside and os.path.realpath(path) == path):
            raise Unavailable("files go below the repositoryPath of the product's type")
        return path

    def _announced(self, given: object) -> tuple[str, int]:
        """The path of a file that an unfinished ingest has a reference to, and its size."""
        path = self._confined(checked(given, str))
        for upload in self._uploads.values():
            size = upload.sizes.get(path.removeprefix(upload.folder + "/"))
            if size is not None:
                upload.touched = time.monotonic()
                return path, size
        raise Unavailable("no unfinished ingest has a reference to that file")

    def _append(self, given: object, data: object, offset: int, length: int) -> bool:
        (path, size), piece = self._announced(given), checked(data, bytes)[offset : offset + length]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            if file.tell() + len(piece) > size:
                raise Unavailable("the file is larger than its reference says")
            file.write(piece)
        return True

    def _remove_file(self, given: object) -> bool:
        with suppress(FileNotFoundError):
            os.unlink(self._announced(given)[0])
        return True

    def _finish(self, given: object) -> bool:
        product = checked(given, wire.Product)
        upload = self._upload(product.id)
        if product.transfer_status != RECEIVED:
            return True
        if not upload.folder:
            raise Unavailable("call addProductReferences first")
        members = partial(self._members, upload)
        [result] = self._archive.store(
            [Submission(product.id, upload.name, upload.metadata, members)]
        )
        if isinstance(result, Exception):
            raise result
        if result != product.id:
            self._twins = dict(list(self._twins.items())[-MOST_UPLOADS:]) | {product.id: result}
        return self._drop(product.id)

    def _members(self, upload: _Upload) -> Iterator[Member]:
        for name, size in upload.sizes.items():
            if size is None:
                yield Member(name)
                continue
            path = self._confined(f"{upload.folder}/{name}")
            if not size and not os.path.lexists(path):  # OODT sends nothing for an empty file
                yield Member(name, 0, [])
                continue
            seen = snapshot.look(path)
            if not (os.path.isfile(path) and seen[""].size == size and os.stat(path).st_nlink == 1):
                raise Unavailable(f"{name} has not arrived whole")
            yield from snapshot.members(path, seen, name)

    def _upload(self, id: str) -> _Upload:
        if id not in self._uploads:
            raise Unavailable("no such ingest is under way; archived products cannot be changed")
        return self._uploads[id]

    def _drop(self, id: str) -> bool:
        folder = self._upload(id).folder
        del self._uploads[id]
        with suppress(OSError, Unavailable):
            shutil.rmtree(self._confined(folder))
            while (folder := os.path.dirname(folder)) != self._root:
                os.rmdir(folder)
        return True

    def _archived(self, given: object) -> Archived:
        id = checked(given, wire.Product).id
        for product in self._archive.catalogue.with_ids([self._twins.get(id, id)]).values():
            return product
        raise Unavailable(f"there is no product with the id {id}")

    def _by_name(self, name: object) -> wire.Product:
        for product in self._archive.catalogue.latest([checked(name, str)]).values():
            return self._product(product)
        raise Unavailable(f"there is no product named {name}")

    def _product(self, product: Archived) -> wire.Product:
        kind = self._type(next(iter(product.metadata.get("ProductType", [])), ""))
        references = self._references(product, checksums=False)
        return wire.Product(product.id, product.name, kind, product.structure, RECEIVED, references)

    def _references(self, product: Archived, *, checksums: bool = True) -> list[Reference]:
        """A client deletes its original on the strength of a checksum, so each is made afresh."""
        folder = self._archive.folder_of(product)
        found = [] if product.structure == "Flat" else [Reference(*[file_url(folder + "/")] * 2)]
        for file in product.files:
            url = file_url(path := f"{folder}/{file.name}" + "/" * (not file.sha256))
            found.append(
                Reference(url, url, str(file.size), media_type(path) or "application/octet-stream")
            )
            if checksums and file.sha256:
                found[-1].sha256 = disk.flaw(folder, file) or file.sha256
        return found

    def _metadata(self, given: object) -> Metadata:
        product = self._archived(given)
        return wire.sendable(product.metadata | {"CAS.ProductId": [product.id]})

    def _retrieve(self, given: object, offset: int, length: int) -> bytes:
        path = checked(given, str)
        folder, _, name = path.removeprefix(f"{self._archive.path}/").partition("/")
        product = self._archive.catalogue.in_folder(folder)
        known = product and any(file.name == name and file.sha256 for file in product.files)
        if not (known and os.path.realpath(path) == path):
            raise Unavailable("that is not a file of an archived product")
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(max(0, min(length, _LARGEST_READ)))
