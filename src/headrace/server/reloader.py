"""Reading the configuration, and reading it again when it has changed."""

import os
from pathlib import Path

from headrace.config.project import Project
from headrace.model import ConfigError
from headrace.server.plans import make_plans
from headrace.server.summaries import summaries


class LoadedConfig:
    """One reading. A fault of a single job is in its plan, and any other is a ConfigError."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.notifiers = project.file.notifiers() if project.file else {}
        self.summaries = summaries(project.state)
        remembered = [name for name, summary in self.summaries.items() if summary.place]
        found = make_plans(project, dict.fromkeys([*project.configured, *remembered]))
        self.plans, self.modules = found.plans, found.modules


class Reloader:
    def __init__(self, project: Project) -> None:
        self._path, self._state = project.file.path if project.file else None, project.state
        self._files = {self._path} if self._path else set()
        self._faulty = False
        self._tried = self._seen = self._versions()
        self.current = self._read(project)
        plans = self.current.plans.values()
        if not plans:
            other = f"add one to {self._path}" if self._path else "`headrace init`"
            raise ConfigError(f"there is no job to serve; try `headrace sync FOLDER`, or {other}")
        if all(plan.problem for plan in plans):
            raise ConfigError(next(iter(plans)).problem)

    def newer(self, *, anyway: bool = False) -> LoadedConfig | None:
        """Once an edit has lasted from one call to the next, lest half a file be read.

        It is refused if it breaks a job of the configuration, or brings a broken one.
        """
        if self._faulty and self._path:  # the cure may be a module that could not be imported
            self._files.update(self._path.parent.glob("*.py"))
        before, self._seen = self._seen, self._versions()
        if not anyway and (self._seen != before or self._seen == self._tried):
            return None
        self._tried, old = self._seen, self.current
        new = self._read(Project(self._path, self._state) if self._path else old.project)
        if old.project.configured and not new.project.configured:
            raise ConfigError(f"{self._path} has no jobs; to serve none, stop the server")
        for name in new.project.configured:
            if new.plans[name].problem and not (name in old.plans and old.plans[name].problem):
                raise ConfigError(new.plans[name].problem)
        self.current = new
        return new

    def _read(self, project: Project) -> LoadedConfig:
        config = LoadedConfig(project)
        self._faulty = any(plan.problem for plan in config.plans.values())
        for path in set(config.modules.values()) - self._files:
            self._files.add(path)
            self._tried[path] = _version(path)
        return config

    def _versions(self) -> dict[object, object]:
        places = {name: each.place for name, each in summaries(self._state).items() if each.place}
        return dict([*places.items(), *((path, _version(path)) for path in self._files)])


def _version(path: Path) -> object:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_ctime_ns
