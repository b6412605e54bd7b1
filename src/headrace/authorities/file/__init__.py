"""People and groups from a file."""

import os
from pathlib import Path

from headrace.authorities.file.formats import read
from headrace.authorities.file.roster import Roster
from headrace.model import Authority, ConfigError, Context, Unavailable

_LARGEST = 64 << 20


class FileAuthority(Authority):
    """The file is read for each question, and parsed again if it has changed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()
        self._last: tuple[bytes, Roster] | None = None

    def open(self, context: Context) -> None:
        self._roster()

    def principals(self, user: str) -> list[str] | None:
        return self._roster().principals(user)

    def _roster(self) -> Roster:
        try:
            return self._read()
        except OSError as error:
            raise Unavailable(f"cannot read {self.path}: {error.strerror}") from error
        except ConfigError as error:
            raise Unavailable(f"{self.path}: {error}") from error

    def _read(self) -> Roster:
        with self.path.open("rb") as file:
            data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise ConfigError(f"it is larger than {_LARGEST >> 20} MiB")
        last = self._last
        if last is None or last[0] != data:
            last = self._last = data, read(data, self.path.suffix.lower())
        return last[1]
