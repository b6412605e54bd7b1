"""One output of a running job: its thread, its fingerprints and its identity."""

import os
from collections.abc import Callable
from contextlib import suppress

from msgspec import DecodeError, json
from xxhash import xxh3_64_intdigest

from headrace.engine.crew import Crew
from headrace.engine.job import Branch, Definition
from headrace.engine.process.keys import KeyTemplate
from headrace.engine.process.records import Outlet
from headrace.engine.retries import Patience
from headrace.ledger import Book, OutputState
from headrace.model import Context, Output, Ref, Step
from headrace.model.errors import describe
from headrace.model.fingerprint import fingerprint


class Route:
    """The target's identity maps each ledger that writes this job there to a random token.

    The token changes before and after each run that writes, so a restored backup is noticed too.
    """

    def __init__(self, job: Definition, branch: Branch, book: Book, ledger_id: str) -> None:
        self.name, self.output, self.branch = branch.name, branch.output, branch
        self.crew = Crew(1)
        self.down: str | None = None
        """Why nothing can be sent during this run."""
        self.stalled: str | None = None
        """Why no records can be made during this run. Deletions and access changes still go."""
        self._sets_access = self.output.offers("set_access")
        self.recognised = True
        """The target is the one that the ledger describes."""
        self._job, self._book, self._ledger_id = job, book, ledger_id
        self._marks: dict[str, str] = {}
        self._renewed = False
        self._opened = False
        self.state = book.state.outputs.setdefault(self.name, OutputState())

    @property
    def in_place(self) -> bool:
        """Access is set in place. Not in an older copy: it could open an older text to readers."""
        return self._sets_access and not self.state.prune

    @property
    def shared(self) -> bool:
        """Another ledger has written a job of this name to the target."""
        return bool(self._marks.keys() - {self._ledger_id})

    @property
    def superseded(self) -> bool:
        """This ledger has since written the job to the target under another output's name."""
        token = self._marks.get(self._ledger_id)
        others = (state for state in self._book.state.outputs.values() if state is not self.state)
        return any(token in state.tokens for state in others)

    def open(self, context: Context, *, write: bool) -> None:
        """Begin a new epoch if what was sent cannot be relied on, and derive the fingerprints."""
        settings = fingerprint(self.output.fingerprint())
        self._disconnect()
        self.down, self._marks, self._renewed = None, {}, not self.output.offers("identity")
        try:
            Patience(self._job.retries).call(lambda: self.crew.call(lambda: self._connect(context)))
            token = self._marks.get(self._ledger_id)
            self.recognised = self._renewed or token in self.state.tokens
            if not self.recognised or settings != self.state.settings:
                self.state.epoch += 1
                self.state.settings = settings
                self.state.prune |= token is not None and self.output.offers("records")
                if write:
                    self.mark()
        except Exception as error:
            self.down = describe(error)
        self.state.steps = [step.name for step in self.branch.steps]
        steps = [(step.fingerprint(), step.reads, step.grants) for step in self.branch.steps]
        self.fingerprint = fingerprint(steps, settings, self.branch.key, self.state.epoch)
        source = self._job.source.fingerprint(), self._job.policy.shaping()
        self._seed = int(fingerprint(self.fingerprint, source), 16)

    def close(self) -> None:
        self._disconnect()
        self.crew.dismiss()

    def stamp(self, version: str | None, access_listed: bool) -> int | None:
        """What a delivery holds when it is current for this version."""
        if version is None:
            return None
        return xxh3_64_intdigest(version.encode(), self._seed ^ access_listed)

    def outlet(self) -> Outlet:
        steps = self.branch.steps
        reads_access = any(step.reads is None or "access" in step.reads for step in steps)
        plugins: list[Step | Output] = [*steps, self.output]
        checks: list[Callable[[Ref], None]] = [p.admit for p in plugins if p.offers("admit")]
        key = None if self.branch.key is None else KeyTemplate(self.branch.key)
        bound = reads_access or not self._sets_access
        return Outlet(self.name, int(self.fingerprint, 16), bound, key, self.output.packer, checks)

    def next_identity(self) -> str | None:
        """Once in a run: note a new token beside the old, and return the identity to write."""
        if self._renewed:
            return None
        self._renewed = True
        old = self._marks.get(self._ledger_id)
        new = self._marks[self._ledger_id] = os.urandom(8).hex()
        self.state.tokens = [old, new] if old and self.recognised else [new]
        self._book.save_state()
        return json.encode(self._marks).decode()

    def identity_written(self) -> None:
        self.state.tokens = self.state.tokens[-1:]
        self._book.save_state()

    def take_over(self) -> None:
        """Declare that no other ledger writes this job to the target any more."""
        self._marks = {k: v for k, v in self._marks.items() if k == self._ledger_id}
        self._renewed = not self.output.offers("identity")
        self.recognised = True
        self.mark()

    def mark(self) -> None:
        """Write the next identity now."""
        if identity := self.next_identity():
            self.crew.call(lambda: self.output.set_identity(identity))
        self.identity_written()

    def conclude(self) -> None:
        """After a run that wrote, change the token again, to outdate backups taken during it."""
        if self._renewed and self.output.offers("identity") and not self.down:
            self._renewed, self.recognised = False, True
            try:
                self.mark()
            except Exception as error:
                self.down = describe(error)
            self._renewed = False

    def _connect(self, context: Context) -> None:
        self.output.open(context)
        self._opened = True
        if self.output.offers("identity") and (identity := self.output.identity()):
            with suppress(DecodeError):
                self._marks = json.decode(identity, type=dict[str, str])

    def _disconnect(self) -> None:
        if self._opened:
            self._opened = False
            with suppress(Exception):  # all that counts has been committed
                self.crew.call(self.output.close)
