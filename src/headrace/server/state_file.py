"""What a server remembers from one start to the next."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import DecodeError, Struct, json

from headrace.model import ConfigError

FORMAT = 1


class Told(Struct):
    """What a notifier last heard of a job."""

    troubles: list[str] = []
    last_start: float = 0
    """Of the job's last run by then."""


class SavedState(Struct):
    format: int = FORMAT
    paused: set[str] = set()
    told: dict[str, dict[str, Told]] = {}
    """By notifier and job."""


class StateFile:
    def __init__(self, state: Path) -> None:
        self._path, self._lock = state / "serve.json", threading.Lock()
        try:
            self.saved = json.decode(self._path.read_bytes(), type=SavedState)
        except FileNotFoundError:
            self.saved = SavedState()
        except DecodeError:
            raise ConfigError(
                f"{self._path} is damaged; delete it, which resumes any paused job"
            ) from None
        if self.saved.format > FORMAT:
            raise ConfigError(f"{self._path} is from a newer Headrace; upgrade this one")

    @contextmanager
    def editing(self) -> Iterator[SavedState]:
        """Readers see the edit only once it is on disk."""
        with self._lock:
            saved = json.decode(json.encode(self.saved), type=SavedState)
            yield saved
            with (draft := self._path.with_suffix(".new")).open("wb") as file:
                file.write(json.encode(saved))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
            self.saved = saved
