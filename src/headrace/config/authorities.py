"""Finding a state folder's authorities in its jobs' configuration, where their secrets stay."""

import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.config.state import CONFIG_NAME
from headrace.ledger import JobState
from headrace.model import ConfigError

if TYPE_CHECKING:
    from headrace.config.directory import Directory

_BESIDE = ".headrace"


def directory_of(state: Path, jobs: Collection[JobState]) -> "Directory":
    recorded = {os.fsdecode(job.config) for job in jobs if job.config}
    wanted = {_followed(path, state) for path in recorded}
    paths = set(filter(os.path.isfile, wanted or [_beside(state, CONFIG_NAME)]))
    if len(paths) > 1:
        paths = set(map(os.path.realpath, paths))
    having = {path: found for path in sorted(paths) if (found := directory_in(path)).configured}
    if len(having) > 1:
        raise ConfigError(
            f"{' and '.join(having)} share a state folder, and each has authorities; "
            "keep the authorities in one of them"
        )
    needed = [os.fsdecode(job.config) for job in jobs if job.config and job.has_authorities]
    gone = [path for path in needed if not having and not os.path.isfile(_followed(path, state))]
    if gone:  # or any name would be taken on trust
        raise ConfigError(
            f"{gone[0]}, which had the authorities, is gone; "
            "put it back, or sync its jobs from their new configuration"
        )
    return next(iter(having.values()), None) or _parsed(None, b"")


def directory_in(config: str | Path) -> "Directory":
    try:
        with open(config, "rb", buffering=0) as file:
            return _parsed(str(config), file.read())
    except OSError as error:
        raise ConfigError(f"cannot read {config}: {error.strerror}") from error


def _followed(config: str, state: Path) -> str:
    """A project that was moved or copied took its configuration along with its state."""
    folder, name = os.path.split(config)
    own = _beside(state, name)
    if own == config or not os.path.isfile(own):
        return config
    is_apart = os.path.isfile(config) and not os.path.isdir(os.path.join(folder, _BESIDE))
    return config if is_apart else own


def _beside(state: Path, name: str) -> str:
    """Empty for a state folder that is not a project's own."""
    folder, own = os.path.split(state)
    return os.path.join(folder, name) if own == _BESIDE else ""


@lru_cache(16)
def _parsed(config: str | None, text: bytes) -> "Directory":
    """The same for as long as the file is, so that its cache outlasts a search."""
    from headrace.config.directory import Directory

    if config is None:
        return Directory()
    from headrace.config.file import ConfigFile

    return ConfigFile(Path(config)).directory()
