"""The index's folder: Tantivy's files, and a manifest with the format and the jobs' identities."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import DecodeError, Struct, json

from headrace.model import Unavailable

FORMAT = 1
"""Goes up whenever the schema, or the way that words and values become terms, changes."""

TANTIVY_META = "meta.json"
_MANIFEST = "headrace.json"


class Manifest(Struct):
    format: int
    identities: dict[str, str]


class _Versioned(Struct):
    """All that the manifest of every format must have."""

    format: int


def has_index(folder: Path) -> bool:
    return (folder / TANTIVY_META).exists()


def read_manifest(folder: Path) -> Manifest:
    """The manifest, which counts only while the index that it describes is there."""
    blank = Manifest(FORMAT, {})
    try:
        content = (folder / _MANIFEST).read_bytes()
        if (found := json.decode(content, type=_Versioned).format) > FORMAT:
            raise Unavailable(
                f"the index in {folder} has format {found}, newer than this Headrace reads "
                f"({FORMAT}): upgrade Headrace, or delete that folder and sync again"
            )
        return json.decode(content, type=Manifest) if has_index(folder) else blank
    except (FileNotFoundError, DecodeError):  # without identities, everything is sent again
        return blank


def write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / _MANIFEST, [json.encode(manifest)])


def make_private(folder: Path) -> None:
    """Create a folder and its missing parents, each for its owner alone."""
    if not folder.parent.exists():
        make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def replace_file(path: Path, content: Iterable[bytes]) -> None:
    """Write a file durably, whole or not at all. Only the index's writer may call this."""
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with descriptor(path.parent) as parent:
        os.fsync(parent)


@contextmanager
def descriptor(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    number = os.open(path, flags, 0o600)
    try:
        yield number
    finally:
        os.close(number)


@contextmanager
def reporting_faults(folder: Path, action: str) -> Iterator[None]:
    """Tantivy raises ValueError for everything, from a full disk to a damaged file."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise Unavailable(
            f"cannot {action} the index in {folder}: {error} "
            "(if it is damaged, delete that folder and sync again)"
        ) from error
