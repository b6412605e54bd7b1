"""What the terminal shows while a sync or a push runs."""

import sys
import time
from typing import TYPE_CHECKING

from headrace.cli.terminal import Terminal
from headrace.engine.report import Observer

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.4  # a quick sync shows no bar, and does not pay for loading one


class Watcher(Observer):
    def __init__(self, job: str, terminal: Terminal) -> None:
        self._job, self._terminal = job, terminal
        self._started = time.monotonic()
        self._wanted = sys.stderr.isatty()
        self._bar: Progress | None = None

    def planned(self, action: str, id: str) -> None:
        if self._terminal.json:  # there, standard output holds one line for each job
            self._terminal.note(f"would {action} {id}")
        self._terminal.line(f"would {action} {id}")
        self._wanted = False

    def progress(self, done: int, found: int) -> None:
        elapsed = time.monotonic() - self._started
        if self._wanted and elapsed > _QUIET_SECONDS:
            bar = self._bar = self._bar or self._new_bar()
            bar.update(bar.task_ids[0], completed=done, total=found, rate=done / elapsed)
            bar.start()  # only the first call does anything

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _new_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        counts = "{task.completed:,.0f} of {task.total:,.0f}, {task.fields[rate]:,.0f} a second"
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn(counts),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=5,
        )
        bar.add_task(self._job, total=0, rate=0)
        return bar
