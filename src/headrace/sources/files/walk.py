"""Listing a tree without following links."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import PurePosixPath

from headrace.model import Ref, Unlisted
from headrace.sources.files.permissions import way_into, way_to
from headrace.sources.files.reading import version_of
from headrace.sources.files.selection import Selection

_Folders = list[tuple[str, os.stat_result | None, str | None]]
"""Those still to list, each with what its parent's listing said of it, and the way to it."""


def walk(root: str, selection: Selection, *, permissions: bool = False) -> Iterator[Ref | Unlisted]:
    return _walk(root, "", None, selection, permissions)


def walk_at(
    root: str, ids: set[str], selection: Selection, *, permissions: bool
) -> Iterator[Ref | Unlisted]:
    """These files and folders only. Reading their parents shows how each is really spelled."""
    if "" in ids:
        yield from walk(root, selection, permissions=permissions)
        return
    names = defaultdict(set)
    for id in ids:
        if ids.isdisjoint(map(str, PurePosixPath(id).parents)):
            folder, _, name = id.rpartition("/")
            names[folder].add(name)
    for folder in filter(selection.reaches, names):
        if not folder or _is_there(root + folder):
            yield from _walk(root, folder and f"{folder}/", names[folder], selection, permissions)


def _is_there(folder: str) -> bool:
    """And is not reached through a link. If in doubt, listing it will say what is wrong."""
    try:
        return stat.S_ISDIR(os.lstat(folder).st_mode) and os.path.realpath(folder) == folder
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def _walk(
    root: str, top: str, names: Container[str] | None, selection: Selection, permissions: bool
) -> Iterator[Ref | Unlisted]:
    folders: _Folders = [(top, None, None)]
    while folders:
        prefix, expected, way = folders.pop()
        try:
            if permissions and prefix == top:
                way = way_to(root + top)
            only = names if prefix == top else None
            yield from _list(root, prefix, only, expected, way, selection, folders)
        except OSError as error:
            yield _unlisted(prefix, error)


def _list(
    root: str,
    prefix: str,
    only: Container[str] | None,
    expected: os.stat_result | None,
    way: str | None,
    selection: Selection,
    folders: _Folders,
) -> Iterator[Ref | Unlisted]:
    # Through a descriptor, each stat looks up one name instead of a whole path.
    descriptor = os.open(root + prefix, os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(descriptor)
        if expected and not os.path.samestat(status, expected):
            raise OSError("it was replaced during the listing")  # perhaps by a link out of the root
        if way is not None:
            way = way_into(way, descriptor, status)
        now, takes = time.time_ns(), selection.takes
        with os.scandir(descriptor) as entries:
            for entry in entries if only is None else (e for e in entries if e.name in only):
                name = entry.name
                id = prefix + name
                try:
                    if entry.is_file(follow_symlinks=False):
                        if takes(name, id):
                            status = entry.stat(follow_symlinks=False)
                            ref = Ref(id, version_of(status, now), status.st_size)
                            ref.access_version = way
                            yield ref
                    elif entry.is_dir(follow_symlinks=False) and selection.enters(name, id):
                        folders.append((id + "/", entry.stat(follow_symlinks=False), way))
                except FileNotFoundError:
                    continue
                except OSError as error:
                    yield _unlisted(id, error)
    finally:
        os.close(descriptor)


def _unlisted(prefix: str, error: OSError) -> Unlisted:
    reason = (error.strerror or str(error)).lower()
    return Unlisted(prefix, reason, forbidden=isinstance(error, PermissionError))
