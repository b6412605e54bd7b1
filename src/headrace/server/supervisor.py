"""Running a project's jobs unattended."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from importlib import invalidate_caches
from itertools import product
from typing import Any, Self

from msgspec.structs import replace

from headrace.bulk.loader import Loader
from headrace.config.project import Project
from headrace.engine.report import Report
from headrace.engine.verify import Drift
from headrace.ledger import Busy, locked
from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe, suggest
from headrace.server.child import GRACE_SECONDS
from headrace.server.loaders import Loaders
from headrace.server.log import log
from headrace.server.notifications import Notifications
from headrace.server.orders import Order
from headrace.server.reloader import LoadedConfig, Reloader
from headrace.server.runner import JobRunner
from headrace.server.state_file import StateFile
from headrace.server.summaries import LedgerSummary, summaries
from headrace.server.views import JobView

_POLL_SECONDS = 0.5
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
        self._runners: dict[str, JobRunner] = {}
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._adopting, self._reload_asked = threading.Lock(), False
        self._threads = [
            threading.Thread(target=target, daemon=True) for target in (self._dispatch, self._poll)
        ]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(state := self.project.state, "the server"))
            except Busy:
                raise Busy(f"another server is using {state}; stop it, or give --state") from None
            self._reloader = Reloader(self.project)
            self._state_file = StateFile(self.project.state)
            self._notifications = Notifications(self._state_file)
            stack.callback(self._stop)
            self._adopt(self._reloader.current)
            self._wake_stale_readers()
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
            return [runner.view() for runner in self._runners.values()]

    def job(self, name: str) -> JobView:
        with self._changed:
            return self._runner(name).view()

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
            runner = self._runner(name)
            with self._state_file.editing() as saved:
                saved.paused.add(name)
            runner.pause()
        log("paused", f"{name}: paused", job=name)

    def resume(self, name: str) -> None:
        with self._changed:
            runner = self._runner(name)
            with self._state_file.editing() as saved:
                saved.paused.discard(name)
            runner.resume()
            self._changed.notify_all()
        log("resumed", f"{name}: resumed", job=name)

    def cancel(self, name: str) -> None:
        """Stop the present run and drop those that wait. The next goes on from there."""
        with self._changed:
            self._runner(name).cancel("was cancelled")
        log("cancelled", f"{name}: cancelled", job=name)

    def reload(self) -> None:
        """Read the configuration again soon, though it seems unchanged."""
        self._reload_asked = True

    def loader(self, name: str) -> Loader:
        runner = self._runner(name)
        if not (loader := self.loaders.get(name)):
            raise ConfigError(runner.plan.problem or f"job '{name}' takes no pushed records")
        return loader

    def _runner(self, name: str) -> JobRunner:
        if not (runner := self._runners.get(name)):
            raise UnknownJob(f"there is no job '{name}'; {suggest(name, self._runners)}")
        return runner

    def _ask(self, name: str, order: Order) -> Future[Any]:
        with self._changed:
            if problem := self._runner(name).plan.problem:
                raise ConfigError(problem)
            if self._stopping.is_set():
                raise Unavailable("the server is stopping")
            self._changed.notify_all()
            return self._runner(name).ask(order)

    def _dispatch(self) -> None:
        """Runs start in turn, lest fifty start at midnight. None waits for another to end."""
        with self._changed:
            while not self._stopping.is_set():
                now, runners = time.time(), list(self._runners.values())
                room = _AT_ONCE - sum(k.busy and 0 <= now - k.since < _HEAD_START for k in runners)
                dues = {runner: due for runner in runners if (due := runner.due) is not None}
                ready = sorted((k for k in dues if dues[k] <= now), key=lambda k: k.since)
                for runner in ready[: max(room, 0)]:
                    runner.start()
                coming = [due - now for due in dues.values() if due > now]
                self._changed.wait(min([_POLL_SECONDS, *coming]))  # the clock may jump

    def _poll(self) -> None:
        """Follow what others do to the ledger and the configuration."""
        trouble = None
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                found, trouble = summaries(self.project.state), None
            except Exception as error:
                found = None
                if trouble != (trouble := describe(error)):
                    log("unreadable", f"Cannot read the ledger: {trouble}", trouble=True)
            self._review_jobs(found)
            if not trouble:
                self._follow_edits()

    def _follow_edits(self) -> None:
        asked, self._reload_asked = self._reload_asked, False
        try:
            if config := self._reloader.newer(anyway=asked):
                self._adopt(config)
                self.problem = None
                log("reloaded", "The jobs were loaded again", jobs=list(config.plans))
        except Exception as error:
            self.problem = describe(error)
            message = f"Going on with the jobs as they were: {self.problem}"
            log("refused", message, trouble=True, problem=self.problem)

    def _review_jobs(self, found: Mapping[str, LedgerSummary] | None) -> None:
        changed = set[str]()
        with self._changed:
            for name, runner in self._runners.items():
                runner.observe(None if found is None else found.get(name, LedgerSummary()))
                if runner.history.has_news:
                    runner.history.has_news = False
                    changed |= runner.plan.stores
            for runner in self._runners.values():
                if runner.plan.runs_after in changed:
                    runner.catch_up()
            conditions = {name: runner.condition for name, runner in self._runners.items()}
        self._notifications.announce(conditions)

    def _wake_stale_readers(self) -> None:
        """Their collections may have changed while no server ran."""
        with self._changed:
            for reader, storer in product(self._runners.values(), repeat=2):
                report = storer.history.report
                ended = report.started + report.seconds if report else 0
                if (
                    reader.plan.runs_after in storer.plan.stores
                    and reader.history.last_start < ended
                ):
                    reader.catch_up()

    def _adopt(self, config: LoadedConfig) -> None:
        with self._adopting:
            if self._stopping.is_set():
                return
            project, before = config.project, {n: k.plan for n, k in self._runners.items()}
            with self._changed:
                self.project, self._notifications.notifiers = project, config.notifiers
                for name in before.keys() - config.plans.keys():
                    self._runners[name].pause("is no longer served")
                self._runners = {name: self._runner_for(config, name) for name in config.plans}
            for name in list(self.loaders):
                if not (name in config.plans and config.plans[name].push):
                    self.loaders.drop(name)
            for module in config.modules:  # so that this process imports them as they are now
                sys.modules.pop(module, None)
            invalidate_caches()
            for name, runner in self._runners.items():
                try:
                    if runner.plan.push:
                        self.loaders.configure(project, runner)
                except Exception as error:
                    runner.plan = replace(runner.plan, problem=describe(error))
                runner.loader = self.loaders.get(name)
                if problem := runner.plan.problem:
                    log("broken", f"{name} cannot run: {problem}", trouble=True, job=name)

    def _runner_for(self, config: LoadedConfig, name: str) -> JobRunner:
        plan = config.plans[name]
        if runner := self._runners.get(name):
            runner.reconfigure(config.project, plan)
            return runner
        summary = config.summaries.get(name, LedgerSummary())
        paused = name in self._state_file.saved.paused
        return JobRunner(config.project, plan, summary, self._changed, paused=paused)

    def _stop(self) -> None:
        self._stopping.set()
        with self._adopting:
            with self._changed:
                runners = self._runners.values()
                for runner in runners:
                    runner.pause("was stopped with the server")
                self._changed.notify_all()
            self.loaders.close()
        with self._changed:
            self._changed.wait_for(lambda: not any(k.child for k in runners), GRACE_SECONDS + 1)
