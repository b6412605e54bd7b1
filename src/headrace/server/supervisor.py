"""Running a project's jobs unattended."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from importlib import invalidate_caches
from typing import Any, Self

from msgspec.structs import replace

from headrace.bulk.loader import Loader
from headrace.config.project import Project
from headrace.engine.report import Report
from headrace.engine.verify import Drift
from headrace.ledger import locked
from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe, suggest
from headrace.server.child import GRACE_SECONDS
from headrace.server.edition import Edition, Editions
from headrace.server.errands import Order
from headrace.server.herald import Herald
from headrace.server.keeper import Keeper
from headrace.server.loaders import Loaders
from headrace.server.log import log
from headrace.server.notebook import Notebook
from headrace.server.standing import Standing, standings
from headrace.server.views import JobView

_LOOK_SECONDS = 0.5
_HEAD_START = 2  # seconds for which a run keeps another from starting
_AT_ONCE = max(2, os.cpu_count() or 1)


class UnknownJob(ConfigError):
    """No job of this name is served."""


class Supervisor:
    """Keeps the jobs running while its block lasts. Any thread may call any method."""

    def __init__(self, project: Project) -> None:
        self.project = project
        """Replaced whenever the configuration is read again."""
        self.problem: str | None = None
        """Why the configuration as it now stands was refused."""
        self.started = time.time()
        self.loaders = Loaders()
        self._keepers: dict[str, Keeper] = {}
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._adopting, self._doubted = threading.Lock(), False
        self._threads = [
            threading.Thread(target=target, daemon=True) for target in (self._dispatch, self._look)
        ]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(locked(self.project.state, "the server's state folder"))
            self._editions = Editions(self.project)
            self._notebook = Notebook(self.project.state)
            self._herald = Herald(self._notebook)
            stack.callback(self._stop)
            self._adopt(self._editions.current)
            for thread in self._threads:
                thread.start()
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def healthy(self) -> bool:
        """Whether it is at work, however its jobs fare."""
        return all(thread.is_alive() for thread in self._threads)

    def jobs(self) -> list[JobView]:
        with self._changed:
            return [keeper.view() for keeper in self._keepers.values()]

    def job(self, name: str) -> JobView:
        with self._changed:
            return self._keeper(name).view()

    def run(
        self, name: str, *, full: bool = False, confirm_deletes: bool | str = False
    ) -> Future[Report]:
        """Sync as soon as the present run has ended, even if the job is paused."""
        return self._ask(name, Order("sync", full, confirm_deletes))

    def verify(self, name: str, *, repair: bool = False) -> Future[list[Drift]]:
        return self._ask(name, Order("verify", repair=repair))

    def pause(self, name: str) -> None:
        """Stop the job, and start it no more by itself, even after a restart."""
        with self._changed:
            keeper = self._keeper(name)
            with self._notebook.editing() as notes:
                notes.paused.add(name)
            keeper.pause()
        log("paused", f"{name}: paused", job=name)

    def resume(self, name: str) -> None:
        with self._changed:
            keeper = self._keeper(name)
            with self._notebook.editing() as notes:
                notes.paused.discard(name)
            keeper.resume()
            self._changed.notify_all()
        log("resumed", f"{name}: resumed", job=name)

    def cancel(self, name: str) -> None:
        """Stop the present run and drop those that wait. The next goes on from there."""
        with self._changed:
            self._keeper(name).cancel("was cancelled")
        log("cancelled", f"{name}: cancelled", job=name)

    def reload(self) -> None:
        """Read the configuration again soon, though it seems unchanged."""
        self._doubted = True

    def loader(self, name: str) -> Loader:
        keeper = self._keeper(name)
        if not (loader := self.loaders.get(name)):
            raise ConfigError(keeper.plan.problem or f"job '{name}' takes no pushed records")
        return loader

    def _keeper(self, name: str) -> Keeper:
        if not (keeper := self._keepers.get(name)):
            raise UnknownJob(f"there is no job '{name}'; {suggest(name, self._keepers)}")
        return keeper

    def _ask(self, name: str, order: Order) -> Future[Any]:
        with self._changed:
            if problem := self._keeper(name).plan.problem:
                raise ConfigError(problem)
            if self._stopping.is_set():
                raise Unavailable("the server is stopping")
            self._changed.notify_all()
            return self._keeper(name).ask(order)

    def _dispatch(self) -> None:
        """Runs start in turn, lest fifty start at midnight. None waits for another to end."""
        with self._changed:
            while not self._stopping.is_set():
                now, keepers = time.time(), list(self._keepers.values())
                room = _AT_ONCE - sum(k.busy and 0 <= now - k.since < _HEAD_START for k in keepers)
                dues = {keeper: due for keeper in keepers if (due := keeper.due) is not None}
                ready = sorted((k for k in dues if dues[k] <= now), key=lambda k: k.since)
                for keeper in ready[: max(room, 0)]:
                    keeper.start()
                coming = [due - now for due in dues.values() if due > now]
                self._changed.wait(min([_LOOK_SECONDS, *coming]))  # the clock may jump

    def _look(self) -> None:
        """Follow what others do to the ledger and the configuration."""
        mishap = None
        while not self._stopping.wait(_LOOK_SECONDS):
            try:
                self._take_stock(standings(self.project.state))
            except Exception as error:
                if mishap != (mishap := describe(error)):
                    log("unreadable", f"Cannot read the ledger: {mishap}", trouble=True)
            else:
                mishap = None
                self._follow_edits()

    def _follow_edits(self) -> None:
        doubted, self._doubted = self._doubted, False
        try:
            if edition := self._editions.newer(anyway=doubted):
                self._adopt(edition)
                self.problem = None
                log("reloaded", "The jobs were loaded again", jobs=list(edition.plans))
        except Exception as error:
            self.problem = describe(error)
            message = f"Going on with the jobs as they were: {self.problem}"
            log("refused", message, trouble=True, problem=self.problem)

    def _take_stock(self, found: Mapping[str, Standing]) -> None:
        troubles, changed = {}, set[str]()
        with self._changed:
            for name, keeper in self._keepers.items():
                keeper.observe(found.get(name, Standing()))
                if keeper.history.has_news:
                    keeper.history.has_news = False
                    changed |= keeper.plan.stores
                report = keeper.history.report  # only a new run shows that a job has recovered
                if keeper.troubles or (report and report.started > self.started):
                    troubles[name] = keeper.troubles
            for keeper in self._keepers.values():
                if keeper.plan.trails in changed and not keeper.paused:
                    keeper.ask(Order())
        self._herald.announce(troubles)

    def _adopt(self, edition: Edition) -> None:
        with self._adopting:
            if self._stopping.is_set():
                return
            project, before = edition.project, {n: k.plan for n, k in self._keepers.items()}
            with self._changed:
                self.project, self._herald.notifiers = project, edition.notifiers
                for name in before.keys() - edition.plans.keys():
                    self._keepers[name].pause("is no longer served")
                self._keepers = {name: self._keeper_for(edition, name) for name in edition.plans}
            for name in list(self.loaders):
                if not (name in edition.plans and edition.plans[name].push):
                    self.loaders.drop(name)
            for module in edition.modules:  # so that this process imports them as they are now
                sys.modules.pop(module, None)
            invalidate_caches()
            for name, keeper in self._keepers.items():
                try:
                    if keeper.plan.push:
                        self.loaders.configure(project, keeper)
                except Exception as error:
                    keeper.plan = replace(keeper.plan, problem=describe(error))
                keeper.loader = self.loaders.get(name)
                if problem := keeper.plan.problem:
                    log("broken", f"{name} cannot run: {problem}", trouble=True, job=name)

    def _keeper_for(self, edition: Edition, name: str) -> Keeper:
        plan = edition.plans[name]
        if keeper := self._keepers.get(name):
            keeper.reconfigure(edition.project, plan)
            return keeper
        standing = edition.standings.get(name, Standing())
        keeper = Keeper(edition.project, plan, standing, self._changed)
        keeper.paused = name in self._notebook.notes.paused
        return keeper

    def _stop(self) -> None:
        self._stopping.set()
        with self._adopting:
            with self._changed:
                keepers = self._keepers.values()
                for keeper in keepers:
                    keeper.pause("was stopped with the server")
                self._changed.notify_all()
            self.loaders.close()
        with self._changed:
            self._changed.wait_for(lambda: not any(k.child for k in keepers), GRACE_SECONDS + 1)
