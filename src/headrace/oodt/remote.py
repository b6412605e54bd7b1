"""A File Manager as the keeper of a staging area's products."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from msgspec import to_builtins

from headrace.model import Unavailable
from headrace.oodt import wire
from headrace.oodt.rpc import Client, Refused
from headrace.oodt.wire import RECEIVED, Reference, checked, file_path, file_url
from headrace.sources.files.selection import media_type
from headrace.store import disk
from headrace.store.archive import Submission
from headrace.store.archive.layout import folder_name
from headrace.store.disk import PIECE, Member

T = TypeVar("T")

_LARGEST_OFFSET = (1 << 31) - 1  # XML-RPC's integers have 32 bits


class RemoteFileManager:
    """With `shared_disk`, files are copied into its repository; without, they go by XML-RPC."""

    def __init__(self, url: str, *, shared_disk: bool) -> None:
        self._client, self._shared_disk = Client(url, "filemgr"), shared_disk
        self.address = str(self._client.endpoint)

    def has(self, name: str) -> bool:
        wire.sendable({"ProductName": [name]})
        return bool(self._client("hasProduct", name))

    def store(self, submissions: Sequence[Submission]) -> list[str | Exception]:
        return self._each(submissions, lambda each: self._earlier(each) or self._ingest(each))

    def holding(self, submissions: Sequence[Submission]) -> Sequence[str | Exception | None]:
        return self._each(submissions, self._earlier)

    def _each(
        self, submissions: Sequence[Submission], handle: Callable[[Submission], T]
    ) -> list[T | Exception]:
        try:
            self._call("isAlive")
        except Unavailable as error:
            return [error] * len(submissions)
        results: list[T | Exception] = []
        for submission in submissions:
            try:
                results.append(handle(submission))
            except Exception as error:
                results.append(error)
        return results

    def _earlier(self, submission: Submission) -> str | None:
        """The id under which a run that was cut short got it through. Half of one is removed."""
        if not (submission.repeated and self.has(submission.name)):
            return None
        try:
            found = self._client("getProductById", submission.id)
        except Refused:
            found = self._client("getProductByName", submission.name)
        product = checked(found, wire.Product)
        product.references = checked(self._call("getProductReferences", product), list[Reference])
        if product.transfer_status != RECEIVED:
            origins = {file_path(ref.orig_reference).rstrip("/") for ref in product.references}
            if submission.origin in origins:
                self._call("removeProduct", product)
            return None
        kept = wire.metadata_from(self._client("getMetadata", to_builtins(product)))
        # A File Manager drops the keys that its policy does not know, and sets its own location.
        shared = (kept.keys() & submission.metadata.keys()) - {"FileLocation"}
        if any(set(submission.metadata[key]) - set(kept[key]) for key in shared):
            return None
        sums = [disk.checksum(m.pieces) for m in submission.members() if m.pieces is not None]
        return product.id if self._holds(product, sums) else None

    def _ingest(self, submission: Submission) -> str:
        metadata = wire.sendable(submission.metadata)
        kind = checked(
            self._client("getProductTypeByName", metadata["ProductType"][0]), wire.ProductType
        )
        if kind.versioner_class != wire.BASIC_VERSIONER:
            raise Unavailable(
                f"product type {kind.name} uses {kind.versioner_class}, which is Java; "
                f"give it {wire.BASIC_VERSIONER} in product-types.xml"
            )
        product = wire.Product("", submission.name, kind, metadata["ProductStructure"][0])
        members = list(submission.members())
        folder = self._vacant_folder(product, members)
        product.references = list(_references(product, submission.origin, folder, members))
        unnamed = {key: value for key, value in to_builtins(product).items() if key != "id"}
        product.id = checked(self._client("ingestProduct", unnamed, metadata, True), str)
        try:
            self._call("addProductReferences", product)
            self._call("transferringProduct", product)
            transfer = self._copy if self._shared_disk else self._send
            sums = transfer(folder, submission.members())
            self._call("removeProductTransferStatus", product)
            product.transfer_status = RECEIVED
            self._call("setProductTransferStatus", product)
            product.id = self._kept_as(product)
            if not self._holds(product, sums):
                raise Unavailable("the File Manager's copy reads back wrong")
        except Exception:
            with suppress(Unavailable):
                self._call("removeProduct", product)
            raise
        return product.id

    def _kept_as(self, product: wire.Product) -> str:
        """Headrace's server answers with an earlier product, if that is the very same."""
        return checked(self._client("getProductById", product.id), wire.Product).id

    def _vacant_folder(self, product: wire.Product, members: list[Member]) -> str:
        """OODT's own client would write over an earlier product of the same name."""
        repository = file_path(product.type.repository_path).rstrip("/")
        folder = f"{repository}/{folder_name(product.name)}"
        if self._shared_disk:
            taken = os.path.lexists(folder)
        else:
            taken = any(self._exists(f"{folder}/{member.name}") for member in members)
        if taken or self.has(product.name):
            return f"{repository}/{folder_name(product.name, str(uuid4()))}"
        return folder

    def _exists(self, path: str) -> bool:
        try:
            self._client("retrieveFile", path, 0, 1)
        except Refused:
            return False
        return True

    def _copy(self, folder: str, members: Iterable[Member]) -> list[str]:
        disk.make_folder(Path(folder).parent)
        files = disk.write_tree(folder, members)
        disk.flush(disk.tree_paths(folder, files))
        return [file.sha256 for file in files if file.sha256]

    def _send(self, folder: str, members: Iterable[Member]) -> list[str]:
        sums = []
        for member in members:
            if member.pieces is not None:
                path, digest = f"{folder}/{member.name}", sha256()
                # Each call appends; its offset is within the piece. An empty file needs one too.
                for piece in member.pieces if member.size else [*member.pieces, b""]:
                    digest.update(piece)
                    self._call("transferFile", path, piece, 0, len(piece))
                sums.append(digest.hexdigest())
        return sums

    def _holds(self, product: wire.Product, sums: list[str]) -> bool:
        references = checked(self._call("getProductReferences", product), list[Reference])
        kept = [
            ref.sha256 or disk.checksum(self._read_back(file_path(ref.data_store_reference)))
            for ref in references
            if not ref.data_store_reference.endswith("/")
        ]
        return sorted(kept) == sorted(sums)

    def _read_back(self, path: str) -> Iterator[bytes]:
        if self._shared_disk:
            yield from disk.pieces_of(path)
            return
        offset = 0
        while piece := self._client("retrieveFile", path, offset, PIECE):
            yield piece
            if (offset := offset + len(piece)) > _LARGEST_OFFSET:
                raise Unavailable(
                    "a copy of 2 GiB or more cannot be checked by XML-RPC; "
                    "use LocalDataTransferFactory on a disk that the File Manager shares"
                )

    def _call(self, method: str, *parameters: object) -> Any:
        """For methods that answer false when they fail."""
        answer = self._client(method, *to_builtins(parameters, builtin_types=(bytes,)))
        if answer is False:
            raise Refused(f"the File Manager could not carry out {method}")
        return answer


def _references(
    product: wire.Product, origin: str, folder: str, members: list[Member]
) -> Iterator[Reference]:
    """A folder product's first reference is to the folder itself. Folders end in a slash."""
    flat = product.structure == "Flat"
    if not flat:
        yield Reference(file_url(origin + "/"), file_url(folder + "/"))
    for member in members:
        name = member.name + "/" * (member.pieces is None)
        yield Reference(
            file_url(origin if flat else f"{origin}/{name}"),
            file_url(f"{folder}/{name}"),
            str(member.size),
            media_type(name) or "application/octet-stream",
        )
