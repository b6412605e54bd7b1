"""`Ledger`, as programs open it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headrace.config.authorities import directory_in
from headrace.config.search import index_note
from headrace.config.state import Place, state_folder
from headrace.engine import ledger
from headrace.engine.job import Definition
from headrace.engine.session import Session
from headrace.model import ConfigError


class Ledger(ledger.Ledger):
    """What was sent where, in which version. It finds the state as the command line does."""

    def __init__(self, state: Place = None) -> None:
        super().__init__(state_folder(state))

    @contextmanager
    def open(self, job: Definition, *, dry_run: bool = False) -> Iterator[Session]:
        """Take the job's lock and open its outputs. A dry run takes no lock and writes nothing."""
        with super().open(job, dry_run=dry_run) as session:
            if not dry_run:
                session.book.state.index = index_note(job)
                if not job.replays:  # a collection names none
                    session.book.state.authority = job.source.authority
                session.book.state.config = os.fsencode(job.config) if job.config else None
                with suppress(ConfigError):  # it has been edited or removed since it was read
                    configured = job.config and directory_in(job.config).configured
                    session.book.state.has_authorities = bool(configured)
            yield session
