"""Finding the candidates for products in a staging folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from headrace.model import ConfigError, Unavailable
from headrace.sources.files.selection import Selection
from headrace.sources.staging.own import CONFIGURATION, is_own

Kinds: TypeAlias = Literal["files", "folders", "both"]
_SQLITE_COMPANIONS = ("", "-wal", "-shm", "-journal")


class Area:
    """Hidden names, sidecars and Headrace's own folders are passed over. Links are not followed."""

    def __init__(
        self,
        path: Path,
        kinds: Kinds,
        recursive: bool,
        include: Sequence[str] | str,
        exclude: Sequence[str] | str,
    ) -> None:
        if kinds not in ("files", "folders", "both"):
            raise ConfigError(f'products is "files", "folders" or "both", not {kinds!r}')
        self.path, self._kinds, self._recursive = path, kinds, recursive
        self._selection = Selection(include, exclude, hidden=False)
        self._own: set[str] = set()
        self._pending: list[str] = []

    def open(self, own: Iterable[str | Path]) -> None:
        real = self.path.resolve()
        self._only = real.name if real.is_file() else None  # one product may be named outright
        self.root = str(real.parent if self._only else real)
        places = [Path(place).resolve() for place in own]
        if real in places:
            raise ConfigError(f"Headrace would write into {real} itself; choose another folder")
        for folder in (real, *real.parents):
            if is_own(str(folder)):
                raise ConfigError(
                    f"{folder} is an archive or a state folder; keep the staging folder outside it"
                )
        inside = [str(p.relative_to(self.root)) for p in places if p.is_relative_to(self.root)]
        self._own = {place + ending for place in inside for ending in _SQLITE_COMPANIONS}

    def check(self) -> None:
        try:
            os.scandir(self.root).close()
        except OSError as error:
            raise Unavailable(f"cannot read the folder {self.path}: {error.strerror}") from error

    def candidates(
        self, suffixes: tuple[str, ...], unreadable: Callable[[str, OSError], None]
    ) -> Iterator[str]:
        """Paths below the root, by name within each folder."""
        self._pending = [""]
        while self._pending:
            prefix = self._pending.pop()
            try:
                with os.scandir(f"{self.root}/{prefix}") as entries:
                    found = sorted((e.name, e.is_dir(follow_symlinks=False)) for e in entries)
            except OSError as error:
                unreadable(prefix or ".", error)
                continue
            for name, is_folder in found:
                path = prefix + name
                if name.endswith(suffixes) or path in self._own or self._only not in (None, name):
                    continue
                if is_own(f"{self.root}/{path}") if is_folder else name == CONFIGURATION:
                    continue
                if self._takes(name, path, is_folder):
                    yield path
                elif is_folder and self._selection.enters(name, path):
                    self.descend(path)

    def descend(self, folder: str) -> None:
        if self._recursive:
            self._pending.append(folder + "/")

    def _takes(self, name: str, path: str, is_folder: bool) -> bool:
        if self._kinds == ("files" if is_folder else "folders"):
            return False
        holds_own = is_folder and any(own.startswith(path + "/") for own in self._own)
        return not holds_own and bool(self._selection.takes(name, path))
