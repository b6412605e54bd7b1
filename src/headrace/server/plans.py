"""Building every job in a fresh process, to learn whether and when each can run."""

import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from headrace.config.project import Project
from headrace.config.replay import stores
from headrace.config.schedule import Schedule
from headrace.model import ConfigError
from headrace.model.errors import describe
from headrace.model.fingerprint import fingerprint
from headrace.server.child import Child, Tell
from headrace.sources.collection import CollectionSource
from headrace.sources.files import Files
from headrace.sources.push import Push

_SECONDS = 120


class Plan(Struct, frozen=True):
    name: str
    problem: str | None = None
    """Why the job cannot be built."""
    schedule: Schedule | None = None
    watch: bool = False
    push: bool = False
    stores: frozenset[str] = frozenset()
    runs_after: str | None = None
    """The collection that it reads, unless it keeps to times of its own."""
    digest: str = ""
    """Changes with the job's settings, and with the user's own modules if it may use them."""

    @property
    def follows(self) -> bool:
        """Whether it has a process that waits for changes."""
        return not self.push and (self.watch or bool(self.schedule and self.schedule.continuous))


class Plans(Struct):
    plans: dict[str, Plan]
    modules: dict[str, Path]
    """Those that the jobs import from the configuration's folder."""


def make_plans(project: Project, names: Iterable[str]) -> Plans:
    found, waiting = Plans({}, {}), list(names)
    while waiting:  # after a job that ends the process, another process takes the rest
        child = Child(lambda line: None, _build_all, project, list(waiting))
        timer = threading.Timer(_SECONDS, child.stop)
        timer.daemon = True
        timer.start()
        for plan, modules in child.messages():
            found.plans[waiting.pop(0)] = plan
            found.modules |= modules
        timer.cancel()
        if waiting:
            name = waiting.pop(0)
            fate = f"took over {_SECONDS} s" if child.stopped else f"crashed ({child.fate()})"
            found.plans[name] = Plan(name, f"building job '{name}' {fate}; check its plug-ins")
    return found


def _build_all(tell: Tell, project: Project, names: list[str]) -> None:
    for name in names:
        try:
            plan = _plan(project, name)
        except (Exception, SystemExit) as error:
            plan = Plan(name, describe(error))
        tell((plan, _own_modules(project)))


def _plan(project: Project, name: str) -> Plan:
    (job,) = project.jobs([name], new_folders=False)
    if job.name != name:
        raise ConfigError(f"job '{name}' has been forgotten")
    code = [path.read_bytes() for path in _own_modules(project).values()]
    source, collections = job.source, set(stores(job))
    if isinstance(source, Push):
        collections.add(source.collection or name)
    timed = job.schedule and not job.continuous
    return Plan(
        name,
        stores=frozenset(collections),
        runs_after=source.name if type(source) is CollectionSource and not timed else None,
        schedule=job.schedule,
        watch=job.watched or (job.folder is not None and isinstance(source, Files)),
        push=isinstance(source, Push),
        digest=fingerprint(project.file and project.file.digest(name), str(job.folder), code),
    )


def _own_modules(project: Project) -> dict[str, Path]:
    """Not those of a virtual environment that happens to lie in the same folder."""
    if not project.file:
        return {}
    folder, found = project.file.path.parent, {}
    for name, module in sorted(sys.modules.copy().items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        top = name.partition(".")[0]
        if top != "headrace" and (path == folder / f"{top}.py" or folder / top in path.parents):
            found[name] = path
    return found
