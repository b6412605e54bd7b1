"""Where the configuration and the state are."""

import os
from pathlib import Path
from typing import TypeAlias

CONFIG_NAME = "headrace.toml"
Place: TypeAlias = str | os.PathLike[str] | None


def find_config() -> Path | None:
    """In the current folder or above. One that another user owns could run their code as ours."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        path = folder / CONFIG_NAME
        if os.path.isfile(path) and (folder == here or path.stat().st_uid in (0, os.geteuid())):
            return path
    return None


def state_folder(given: Place = None, config: Path | None = None) -> Path:
    """As given, or `HEADRACE_STATE`, or beside the configuration, or in the user's data folder."""
    if chosen := given or os.environ.get("HEADRACE_STATE"):
        return Path(chosen).expanduser().absolute()
    if config := config or find_config():
        return config.parent / ".headrace"
    from platformdirs import user_data_path

    return user_data_path("headrace")
