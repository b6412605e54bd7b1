"""Rules that take files out of staging. Each can be cut short at any point and run again."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from msgspec.structs import replace

from headrace.sources.staging import snapshot
from headrace.sources.staging.errors import Changed
from headrace.sources.staging.met import write_met
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule, dotted, texts
from headrace.store import disk
from headrace.store.disk import Member

TEMPORARY = ".headrace-"


class _Tidying(Rule):
    """Acts on the product, and on the sidecars with these suffixes, if none has changed."""

    repeatable = removes = checks_product = True

    def __init__(self, data: bool, sidecars: Sequence[str] | str) -> None:
        self.suffixes = [dotted(suffix) for suffix in texts(sidecars)]
        self.data = data

    def __call__(self, product: Product) -> None:
        wanted = [""] * self.data + [s for s in self.suffixes if product.seen.get(s)]
        if product.resumed:
            for suffix in wanted:
                _destroy(product, suffix)
        present = product.confirm()
        if self.data and "" in present:
            snapshot.settle(product.location, product.seen[""])
        for suffix in wanted:
            if suffix in present:
                self._take(product, suffix)

    def _take(self, product: Product, suffix: str) -> None:
        raise NotImplementedError


class Delete(_Tidying):
    """Deletes the product from staging, its sidecars, or both."""

    def __init__(self, *, data: bool = True, sidecars: Sequence[str] | str = ()) -> None:
        super().__init__(data, sidecars)

    def _take(self, product: Product, suffix: str) -> None:
        _delete(product, suffix)


class Move(_Tidying):
    """Moves the product to a folder, its sidecars, or both."""

    def __init__(
        self, to: str | Path, *, data: bool = True, sidecars: Sequence[str] | str = ()
    ) -> None:
        super().__init__(data, sidecars)
        self.folders = [Path(to).expanduser().absolute()]

    def _take(self, product: Product, suffix: str) -> None:
        path, name = product.location + suffix, product.filename + suffix
        try:
            _put(path, self.folders[0], name, product)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            members = snapshot.members(path, product.seen[suffix], name)
            if stat.S_ISDIR(product.seen[suffix][""].mode):
                inside = (replace(each, name=f"{name}/{each.name}") for each in members)
                members = chain([Member(name)], inside)
            _copy(members, self.folders[0], name, product)
            product.check_unchanged()
            _delete(product, suffix)


class WriteMetadata(Rule):
    """Writes the product's metadata to `<to>/<file name>.met`."""

    def __init__(self, to: str | Path) -> None:
        self.folders = [Path(to).expanduser().absolute()]

    def __call__(self, product: Product) -> None:
        name, content = product.filename + ".met", write_met(product.metadata)
        _copy([Member(name, len(content), [content])], self.folders[0], name, product)


def finish_deletions(product: Product) -> None:
    """Those that were cut short, which left something under a hidden name."""
    for suffix in product.seen:
        with suppress(Changed):
            _destroy(product, suffix)


def _put(path: str, folder: Path, name: str, product: Product) -> None:
    """Where the name is taken, a product's files go together into a folder of their own."""
    disk.make_folder(folder)
    for place in chain([folder], (folder / f"{product.token}-{n}" for n in count(1))):
        if place == folder and (folder / f"{product.token}-1").exists():
            continue
        disk.make_folder(place)
        with suppress(FileExistsError):
            disk.rename_new(path, str(place / name))
            return


def _copy(members: Iterable[Member], folder: Path, name: str, product: Product) -> None:
    """The copy gets its name only once it is whole, durable and checked."""
    disk.make_folder(folder)
    scratch = str(folder / f"{TEMPORARY}{product.token}")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        files = disk.write_tree(scratch, members)
        disk.flush(disk.tree_paths(scratch, files))
        disk.check_copy(scratch, files)
        _put(f"{scratch}/{name}", folder, name, product)
        disk.flush([str(folder), *map(str, folder.glob(f"{product.token}-*"))])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _delete(product: Product, suffix: str) -> None:
    """It is first renamed aside, so that a newcomer under its name cannot be hit instead."""
    os.rename(product.location + suffix, _aside(product, suffix))
    _destroy(product, suffix)


def _destroy(product: Product, suffix: str) -> None:
    """Delete what was renamed aside if it is what was read, and put it back if not."""
    aside, then = _aside(product, suffix), product.seen[suffix]
    now = snapshot.look(aside)
    if not all(name in then and then[name].survives_in(state) for name, state in now.items()):
        _put(aside, product.path.parent, product.filename + suffix, product)
        raise Changed
    for name, state in now.items():
        if stat.S_ISDIR(state.mode) and not state.mode & stat.S_IWUSR:
            with suppress(PermissionError):  # if it is another's, our group may still write there
                os.chmod(snapshot.below(aside, name), state.mode | stat.S_IWUSR)
    for name, state in reversed(now.items()):  # a folder comes before what it holds
        (os.rmdir if stat.S_ISDIR(state.mode) else os.unlink)(snapshot.below(aside, name))


def _aside(product: Product, suffix: str) -> str:
    folder = product.location.rpartition("/")[0]
    return f"{folder}/{TEMPORARY}{product.token}{suffix}"
