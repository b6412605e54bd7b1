"""`init` and `check`."""

import os
import re
from argparse import Namespace
from itertools import chain
from pathlib import Path

from msgspec import json, to_builtins

from headrace.cli.terminal import Terminal
from headrace.config import check as library
from headrace.config.project import Project
from headrace.config.state import CONFIG_NAME, absolute
from headrace.model import ConfigError
from headrace.model.text import storable

_STARTER = """\
# Paths are relative to this file. ${{NAME}} comes from the environment.

[outputs.search]
type = "index"

# [outputs.table]
# type = "sqlite"
# path = "out.db"

[jobs.{name}]
source = {{ type = "files", path = {path}{exclude} }}
steps = ["extract"]
outputs = ["search"]
# A search with --as USER finds the files that this account can open.
"""


def init(args: Namespace, terminal: Terminal) -> bool:
    config, folder = absolute(args.config or CONFIG_NAME), Path(args.folder).absolute()
    if not folder.is_dir():
        raise ConfigError(f"there is no folder {args.folder}")
    path = args.folder if os.path.isabs(args.folder) else os.path.relpath(folder, config.parent)
    if storable(path) != path:
        raise ConfigError(
            "TOML cannot spell that folder's name; `headrace sync FOLDER` can sync it"
        )
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.resolve().name).strip("-") or "documents"
    inside = config.resolve().is_relative_to(folder.resolve())
    exclude = f", exclude = [{_quoted(config.name)}]" if inside else ""
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(_STARTER.format(name=name, path=_quoted(path), exclude=exclude))
    except FileExistsError:
        raise ConfigError(f"{config} exists already; edit it, or remove it first") from None
    terminal.data({"config": str(config), "job": name})
    terminal.line(f"Wrote {config}. Next: headrace sync")
    return True


def check(args: Namespace, terminal: Terminal) -> bool:
    project, sound = Project(args.config, args.state), True
    jobs = project.jobs(args.targets)
    if project.file and not args.targets:
        for name in project.file.outputs:
            project.file.output(name)  # even one that no job uses
        project.file.notifiers()
    if not jobs:
        raise ConfigError("there are no jobs to check; `headrace init` writes one")
    trials = [library.check(job, project.state) for job in jobs]
    if project.file:
        trials.append(library.check_authorities(project.file.directory(), jobs, project.state))
    for finding in chain(*trials):
        terminal.data(to_builtins(finding) | {"ok": not finding.problem})
        subject = f"{finding.job}: {finding.subject}" if finding.job else finding.subject
        terminal.line(f"{subject}: {finding.problem or 'ok'}")
        sound &= not finding.problem
    return sound


def _quoted(text: str) -> str:
    return json.encode(text.replace("${", "$${")).decode()
