"""Which archive a job uses, so that an unmounted disk is not taken for an empty archive."""

import os
from pathlib import Path

from headrace.database import private_folder
from headrace.model import Unavailable
from headrace.model.fingerprint import fingerprint


class KnownArchive:
    def __init__(self, state: Path, job: str) -> None:
        self._state, self._file = state, state / "known-archives" / fingerprint(job)

    def identity(self) -> str | None:
        return self._file.read_text() if os.path.exists(self._file) else None

    def check(self, archive: Path, identity: str | None) -> None:
        """Without an identity, the archive is not there."""
        if self.identity() not in (None, identity):
            trouble = "is not the one that this job has used" if identity else "is missing"
            raise Unavailable(
                f"the archive in {archive} {trouble}; mount or restore it, "
                f"or to accept a new archive, delete {self._file}"
            )

    def remember(self, identity: str) -> None:
        from headrace.store import disk

        if self.identity() is None:
            private_folder(self._state)
            folder, draft = private_folder(self._file.parent), self._file.with_suffix(".new")
            draft.touch(0o600)
            draft.write_text(identity)
            disk.flush([str(draft)])
            draft.replace(self._file)
            disk.flush([str(folder), str(self._state)])

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)
