"""Where the configuration and the state are."""

import os
from pathlib import Path
from typing import TypeAlias

from headrace.model import ConfigError

CONFIG_NAME = "headrace.toml"
Place: TypeAlias = str | os.PathLike[str] | None


def absolute(place: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(place)).absolute()  # Path.expanduser raises on `~draft`


def find_config(given: Place = None) -> Path | None:
    """As given, or in the current folder or above.

    One above that another user owns is passed over: it could run their code as ours.
    """
    if given:
        if not (path := absolute(given)).exists():
            raise ConfigError(f"there is no configuration at {path}")
        return path / CONFIG_NAME if path.is_dir() else path
    here = Path.cwd()
    for folder in (here, *here.parents):
        path = folder / CONFIG_NAME
        if os.path.isfile(path) and (folder == here or path.stat().st_uid in (0, os.geteuid())):
            return path
    return None


def state_folder(given: Place = None, config: Path | None = None) -> Path:
    """As given, or `HEADRACE_STATE`, or beside the configuration, or in the user's data folder."""
    if chosen := given or os.environ.get("HEADRACE_STATE"):
        return absolute(chosen)
    if config := config or find_config():
        return config.parent / ".headrace"
    from platformdirs import user_data_path

    return user_data_path("headrace")
