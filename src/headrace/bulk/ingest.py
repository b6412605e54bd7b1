"""The server's side of one ingest: it checks records, stores them, and says how they fare."""

import time
from typing import Protocol

from msgspec import Raw, msgpack

from headrace.bulk.frames import Garbled
from headrace.bulk.loader import Loader
from headrace.bulk.messages import (
    VERSION,
    Ask,
    End,
    Finished,
    Ready,
    Records,
    Rejected,
    Request,
    State,
    Status,
)
from headrace.bulk.tickets import Ticket
from headrace.model import ConfigError, HeadraceError, Unavailable
from headrace.store import pushed
from headrace.store.transactions import StillOpen, Transaction

_BACKLOG_BYTES = 6 << 20
_STATUS_SECONDS = 0.25  # these also tell the client that the server lives
_POLL_SECONDS = 0.02
_DEAF_SECONDS = 300


class Client(Protocol):
    """A connection to the bulk port, or an HTTP request that stands in for one."""

    def receive(self, seconds: float, /) -> Request | None: ...

    def send(self, message: object, patience: float, /) -> None: ...


class Ingest:
    def __init__(self, client: Client, loader: Loader, ticket: Ticket) -> None:
        self._client, self._loader, self._ticket = client, loader, ticket
        self._inbox = loader.inbox
        self._transaction: Transaction | None = None
        self._accepted = self._rejected = 0
        self._uncommitted = False
        self._reported = time.monotonic()

    def run(self) -> None:
        if wanted := self._ticket.begin.transaction:
            self._transaction = Transaction(self._inbox, None if wanted is True else wanted)
            self._uncommitted = True
        try:
            self._send(Ready(VERSION))
            state = self._end(self._load().action)
        except BaseException as error:
            if not isinstance(error, HeadraceError):
                self._loader.check_served()  # or its store is closed, and the next one cleans up
            if self._transaction:
                self._transaction.abandon("one of its ingests was cut short")
            raise
        self._send(Finished(self._status(state)))

    def _load(self) -> End:
        while True:
            match self._client.receive(_STATUS_SECONDS):
                case Records(records):
                    self._store(self._checked(records))
                case Ask():
                    self._report("loading", now=True)
                case End() as end:
                    return end
                case None:
                    pass
                case _:
                    raise Garbled("the ingest has begun already")
            self._report("loading")

    def _checked(self, records: list[Raw]) -> list[Raw]:
        good = []
        for record in records:
            try:
                pushed.check(record)
                good.append(record)
            except Exception as error:  # whatever its bytes make a decoder raise
                self._rejected += 1
                self._send(Rejected(record, pushed.reason_for(error)))
        return good

    def _store(self, records: list[Raw]) -> None:
        if not records:
            return
        if self._transaction:
            self._transaction.add(msgpack.encode(records), len(records))
        else:
            while self._inbox.backlog() > _BACKLOG_BYTES:
                time.sleep(_POLL_SECONDS)
                self._report("waiting")
            self._inbox.add(self._ticket.ingest, msgpack.encode(records), len(records))
            self._loader.wake()
        self._accepted += len(records)

    def _end(self, action: str) -> State:
        transaction = self._transaction
        state: State = "cancelled" if action in ("cancel", "rollback") else "finished"
        if not transaction:
            if state == "finished":
                self._await_outputs()
        elif action == "cancel":
            transaction.abandon("one of its ingests was cancelled")
            self._accepted = 0
        elif action == "rollback":
            state = "finished" if self._is_unknown(transaction) else state
            transaction.roll_back()
            self._accepted = 0
        elif action == "end" and transaction.name:
            transaction.leave()
        else:
            self._commit(transaction)
            self._await_outputs()
        return state

    def _is_unknown(self, transaction: Transaction) -> bool:
        """Nothing was ever sent under its name, or all of that is committed or rolled back."""
        sent = self._accepted or self._rejected
        return bool(transaction.name and transaction.is_new and not sent)

    def _commit(self, transaction: Transaction) -> None:
        if self._is_unknown(transaction):
            self._transaction = None
            transaction.roll_back()
            raise ConfigError(
                f"there is no transaction '{transaction.name}'; it may have been committed already"
            )
        try:
            self._accepted = transaction.commit(self._ticket.ingest)
        except StillOpen:
            self._transaction = None
            raise
        self._transaction, self._uncommitted = None, False

    def _await_outputs(self) -> None:
        self._ticket.await_position(self._inbox.end())
        self._loader.wake()
        self._report("finishing", now=True)  # a client that loses us now knows of its commit
        while not self._ticket.done.wait(_STATUS_SECONDS):
            self._report("finishing")
        self._report("finishing", now=True)
        if self._ticket.problem:
            raise Unavailable(self._ticket.problem)

    def _report(self, state: State, *, now: bool = False) -> None:
        while self._ticket.failures:
            self._rejected += 1
            self._accepted -= 1
            self._send(self._ticket.failures.popleft())
        if now or time.monotonic() - self._reported >= _STATUS_SECONDS:
            self._reported = time.monotonic()
            self._send(self._status(state))

    def _status(self, state: State) -> Status:
        queued = self._accepted if self._uncommitted else self._inbox.waiting(self._ticket.ingest)
        return Status(self._accepted - queued, queued, self._rejected, self._ticket.skipped, state)

    def _send(self, message: object) -> None:
        self._client.send(message, _DEAF_SECONDS)
