"""The delivery protocol for one output: commit the intent, send, confirm."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from headrace.engine.crew import Mailbox
from headrace.engine.deliver import changes
from headrace.engine.deliver.changes import NOTHING, Change
from headrace.engine.deliver.sender import Errors, Sender
from headrace.engine.process.tasks import Product, Trouble
from headrace.engine.report import Outcome
from headrace.engine.retries import Retries
from headrace.engine.route import Route
from headrace.engine.work import Work
from headrace.ledger import Book
from headrace.model import Skip, Unavailable
from headrace.model.errors import describe
from headrace.store.cache import Cache

_LINGER_SECONDS = 1.0  # the longest that a change waits for others to fill its batch

Parcel: TypeAlias = tuple[Work, Change]


class Courier:
    """Queues changes and sends a batch at a time, while the coordinator goes on."""

    def __init__(
        self,
        route: Route,
        book: Book,
        cache: Callable[[], Cache],
        retries: Retries,
        mailbox: Mailbox,
        delivered: Callable[[list[Work]], None],
    ) -> None:
        self.route = route
        self.sender = Sender(route.output, retries)
        self.busy = False
        self.last_chance = False
        """A key that is taken now fails its document, which until now could wait for it."""
        self._book, self._cache, self._mailbox, self._delivered = book, cache, mailbox, delivered
        self._queue: deque[Parcel] = deque()
        self._bytes = self._items = 0
        self._since = 0.0

    @property
    def full(self) -> bool:
        output = self.route.output
        return self._bytes >= output.batch_bytes or self._items >= output.batch_records

    def post(self, work: Work, change: Change) -> None:
        name, deliveries = self.route.name, work.entry.deliveries
        old = deliveries.get(name, NOTHING)
        if not (old.cached or change.cache_keys):
            change.cache_keys = None
        if not (items := change.items) and change.cache_keys is None:
            self._confirm(work, change)
        elif self.route.down:
            work.stranded = True
        else:
            for record in change.puts:
                self._book.rules.note(record.access)
            for access in change.access.values():
                self._book.rules.note(access)
            if not self._queue:
                self._since = time.monotonic()
            if self.route.branch.key is None:  # so one write can hold the intent for every output
                self._intend(work, change)
            work.pending += 1
            self._queue.append((work, change))
            self._bytes += change.size
            self._items += items or 1

    def dispatch(self, *, hurry: bool) -> None:
        if self.busy or not self._queue:
            return
        if hurry or self.full or time.monotonic() - self._since > _LINGER_SECONDS:
            parcels = self._take()
            with self._book.transaction():
                identity = self.route.next_identity() if any(c.items for _, c in parcels) else None
                if self.route.branch.key is not None:
                    parcels = [self._claim(work, change) for work, change in parcels]
                self._book.save(work.entry for work, _ in parcels if work.unsaved)
            for work, _ in parcels:
                work.unsaved = False
            self.busy = True
            send = partial(self._send, identity, parcels)
            self.route.crew.submit(send, partial(self._sent, identity, parcels), self._mailbox)

    def shed(self) -> None:
        """Give up the queue for now, so that an outage here does not hold up other outputs."""
        works = [work for work, _ in self._queue]
        self._queue.clear()
        self._bytes = self._items = 0
        for work in works:
            work.stranded |= bool(self.route.down)
            work.put_off |= not self.route.down
        self._delivered(works)

    def _take(self) -> list[Parcel]:
        output = self.route.output
        parcels: list[Parcel] = []
        size = items = 0
        while self._queue and size < output.batch_bytes:
            change = self._queue[0][1]
            more = change.items or 1
            if parcels and items + more > output.batch_records:
                break
            parcels.append(self._queue.popleft())
            size += change.size
            items += more
        self._bytes -= size
        self._items -= items
        return parcels

    def _intend(self, work: Work, change: Change) -> None:
        name, deliveries = self.route.name, work.entry.deliveries
        old = deliveries.get(name, NOTHING)
        if not changes.foreseen(old, change, self.route.state.epoch):
            deliveries[name] = changes.intending(old, change, in_place=self.route.in_place)
            work.unsaved = True

    def _claim(self, work: Work, change: Change) -> Parcel:
        """Keys from a template may clash, so they are reserved along with the intent."""
        name, keys = self.route.name, [record.key for record in change.puts]
        if keys and (taken := self._book.claim(name, keys, work.entry)):
            change = changes.yielding(work.entry.deliveries.get(name, NOTHING), change)
            self._contest(work, *taken)
        self._intend(work, change)
        return work, change

    def _contest(self, work: Work, key: str, job: str, id: str) -> None:
        """The owner may yet give up the key in this run, by changing or by being swept."""
        work.put_off = not self.last_chance
        if self.last_chance:
            owner = f"'{id}'" + f" of job '{job}'" * (job != self._book.name)
            reason = f"{self.route.name}: key '{key}' belongs to {owner}; make the key unique"
            work.troubles.append(Trouble(reason))

    def _send(self, identity: str | None, parcels: list[Parcel]) -> Errors | Unavailable:
        try:
            if identity:
                self.sender.set_identity(identity)
            used = [(work.entry.id, c) for work, c in parcels if c.cache_keys is not None]
            if used:
                uses = {id: change.cache_keys or [] for id, change in used}
                renewed = [id for id, change in used if not change.cache_adds]
                self._cache().use(self.route.name, uses, renewed)
            return self.sender.send([change for _, change in parcels], in_place=self.route.in_place)
        except Unavailable as error:
            return error

    def _sent(
        self, identity: str | None, parcels: list[Parcel], errors: Errors | Unavailable
    ) -> None:
        self.busy = False
        works = [work for work, _ in parcels]
        if isinstance(errors, Unavailable):
            self.route.down = describe(errors)
            for work in works:
                work.stranded = True
            self.shed()
            self._delivered(works)
            return
        freed: list[str] = []
        with self._book.unhurried():  # if a confirmation is lost, the batch is only sent again
            if identity:
                self.route.identity_written()
            for work, change in parcels:
                if errors and (error := _first_error(change, errors)):
                    self._reject(work, change, error)
                else:
                    freed += self._confirm(work, change)
            if freed:
                self._book.release(self.route.name, freed)
                self._book.save(work.entry for work in works)  # none may still name a freed key
            self._delivered(works)

    def _confirm(self, work: Work, change: Change) -> list[str]:
        """Returns the keys that the document no longer has."""
        deliveries, after = work.entry.deliveries, change.after
        old = deliveries.pop(self.route.name, NOTHING)
        if after is not None:
            kept = change.cache_keys is None or change.cache_adds
            cached = bool(change.cache_keys) or (kept and old.cached)
            deliveries[self.route.name] = replace(after, cached=True) if cached else after
        if change.items:
            work.outcome = max(work.outcome, Outcome.UPDATED)
        if not (change.deletes or change.access):
            return []
        return [key for key in old.records if after is None or key not in after.records]

    def _reject(self, work: Work, change: Change, error: Exception) -> None:
        after = change.after
        if isinstance(error, Skip) and change.puts and after and after.access is not None:
            product = Product([], after.basis, after.bound, describe(error))
            old = work.entry.deliveries[self.route.name]
            self.post(
                work,
                changes.replacing(
                    old,
                    product,
                    after.access,
                    after.stamp,
                    after.epoch,
                    in_place=self.route.in_place,
                ),
            )
        elif isinstance(error, Unavailable):  # it takes no such records, but all else still goes
            self.route.stalled, work.stranded = describe(error), True
        else:
            work.troubles.append(Trouble(f"{self.route.name}: {describe(error)}"))


def _first_error(change: Change, errors: Errors) -> Exception | None:
    keys = [*change.access, *(record.key for record in change.puts), *change.deletes]
    return next((errors[key] for key in keys if key in errors), None)
