"""Large files wait on disk, since steps read them more than once and from other processes."""

import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from headrace.model import Context, Stream
from headrace.model.fingerprint import fingerprint


class Download(Stream):
    """The file lasts as long as this object. A pickled copy only borrows it."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        weakref.finalize(self, path.unlink, missing_ok=True)

    @contextmanager
    def filling(self) -> Iterator[IO[bytes]]:
        with self.path.open("xb") as file:
            yield file
            self.size = file.tell()

    def open(self) -> IO[bytes]:
        return self.path.open("rb")


class Downloads:
    """A job's folder for them: in the state folder, which is private, and on a disk."""

    def __init__(self, context: Context) -> None:
        self._folder = context.state / "downloads" / fingerprint(context.job)
        if not context.dry_run:
            shutil.rmtree(self._folder, ignore_errors=True)  # what a killed sync left

    def new(self) -> Download:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        return Download(self._folder / os.urandom(8).hex())
