"""Which documents the coordinator gets, and in what order.

Each document has at most one piece of work under way, and later requests for it wait their turn,
so nothing older can overwrite something newer.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from headrace.engine.checkpoints import Checkpoints
from headrace.engine.coordinator import Coordinator
from headrace.engine.planner import deleting, remembered
from headrace.engine.process.tasks import Trouble
from headrace.engine.report import Outcome
from headrace.engine.spool import Spool
from headrace.engine.work import Edit, Request, Work
from headrace.ledger import Book, Delivery, Entry
from headrace.model import NOBODY, Gone, Ref
from headrace.model.errors import describe
from headrace.model.text import escape, unescape

PAGE = 1000
_ACTIVE = 8000
_ACTIVE_BYTES = 32 << 20


class Agenda:
    """A run has rounds. What is put off in one is taken up in the next.

    In the first, routine rechecks are put off, as is the work for an output that is struggling.
    A document whose key belongs to another may be put off until the last, after the sweep.
    """

    def __init__(self, coordinator: Coordinator, book: Book, folder: Path | None) -> None:
        self.coordinator = coordinator
        self.checkpoints = Checkpoints()
        self.on_settled: Callable[[], None] = lambda: None
        self.has_containers = book.has_containers()
        self._book, self._folder, self._tally = book, folder, coordinator.tally
        self._found, self._put_off = Spool(folder), Spool(folder)
        self._policy = coordinator.job.policy
        self._round = 1
        self._put_off_in = bytearray()
        """By row, the round in which the document was last put off."""
        self._active: dict[str, Work] = {}
        self._load = self._load_bytes = 0
        self._most = max(_ACTIVE, *(2 * r.output.batch_records for r in coordinator.routes))
        self._announces = (
            coordinator.job.source.offers("settled") and not self._tally.report.dry_run
        )
        self._is_graph = self._fetch_missed = False

    @property
    def lost_children(self) -> bool:
        """Documents lead to others here, and one of them could not be fetched."""
        return self._is_graph and self._fetch_missed

    def close(self) -> None:
        self._found.close()
        self._put_off.close()

    def offer(self, refs: Sequence[Ref], special: Mapping[int, Request]) -> None:
        """Take a page of a listing. `special` holds, by position, what is more than a ref."""
        ids = [escape(str(ref.id)) for ref in refs]
        rows, stamp, marks = (
            self._book.stamps(ids),
            self.coordinator.planner.stamp,
            self._tally.marks,
        )
        active, segment, unchanged = self._active, self.checkpoints.segment, Outcome.UNCHANGED.value
        requests: list[Request] = []
        asked: set[str] = set()
        for position, (ref, id) in enumerate(zip(refs, ids, strict=True)):
            row = rows.get(stamp(id, ref)) if rows else None
            if row is None or id in active or id in asked or marks[row]:
                request = special.get(position) or Request(ref, id)
                request.segment = segment
                requests.append(request)
                asked.add(id)
            else:
                marks[row] = unchanged
        self.checkpoints.hold(segment, len(requests))
        self._admit(requests)
        while self._found:
            self._admit(self._found.take())

    def edit(self, entries: Iterable[Entry], edit: Edit) -> None:
        self.request(Request(Ref(unescape(entry.id)), entry.id, edit=edit) for entry in entries)

    def request(self, requests: Iterable[Request]) -> None:
        stream = iter(requests)
        while page := list(islice(stream, PAGE)):
            for request in page:
                request.segment = self.checkpoints.segment
            self.checkpoints.hold(self.checkpoints.segment, len(page))
            self._admit(page)

    def contents(self, container: str) -> Iterator[Entry]:
        """All that a container holds, innermost first, so that a crash leaves a way to the rest."""
        met = {container}
        stack: list[tuple[Entry | None, Iterator[Entry]]] = [(None, self._book.inside(container))]
        while stack:
            entry = next(stack[-1][1], None)
            if entry is None:
                if finished := stack.pop()[0]:
                    yield finished
            elif entry.id not in met and not _may_have_moved(entry):
                met.add(entry.id)
                stack.append((entry, self._book.inside(entry.id)))

    def drain(self) -> None:
        """Wait until all that this round holds is settled or put off."""
        while self._active or self._found:
            if self._found:
                self._admit(self._found.take())
            self._wait_while(lambda: bool(self._active) and not self._found)

    def next_round(self, *, last: bool = False) -> None:
        self.drain()
        self._round = min(self._round + 1, 255)
        self.coordinator.scheduler.may_shed = False
        for courier in self.coordinator.couriers.values():
            courier.last_chance = last
        waiting, self._put_off = self._put_off, Spool(self._folder)
        try:
            while waiting:
                self._admit(waiting.take())
        finally:
            waiting.close()
        self.drain()

    def _admit(self, requests: list[Request]) -> None:
        entries = self._book.lookup({request.id for request in requests}) if requests else {}
        for request in requests:
            entry, work = entries.get(request.id), self._active.get(request.id)
            if request.once and (work or (entry and self._tally.marks[entry.row])):
                self.checkpoints.release(request.segment)
                continue
            self._load += 1
            self._load_bytes += request.size
            if work:
                work.queue = work.queue or deque()
                work.queue.append(request)
            else:
                self._begin(request, entry)
        self._advance(blocked=False)
        self._wait_while(self._crowded)

    def _begin(self, request: Request, entry: Entry | None) -> Work | None:
        if entry is None:
            work = Work(
                request, Entry(request.id, self._tally.new_row(), first_seen=time.time()), False
            )
        else:
            self._tally.mark(entry.row, Outcome.PENDING)
            if self._must_wait(request, entry):
                self._unload(request)
                self._postpone(request, entry.row)
                return None
            indexed = entry.hub or any(map(_taken, entry.deliveries.values()))
            work = Work(request, entry, known=True, indexed=indexed)
            if request.ref.access_version is not None and not request.edit:
                self._read_access(work)
        if not request.edit:  # the source must later be asked in a way that it recognises
            id: object = request.ref.id
            work.entry.numeric = type(id) is int
            if not work.entry.numeric:
                request.ref.id = str(id)
        self._active[request.id] = work
        self.coordinator.start(work)
        return work

    def _read_access(self, work: Work) -> None:
        """A new document has no records to restrict, so its access is left to the fetch."""
        ref = work.request.ref
        try:
            work.request.ref = replace(
                ref, access=self.coordinator.job.source.access(ref) or NOBODY
            )
        except Exception as error:
            work.request.ref = replace(ref, access=NOBODY, version=None, access_version=None)
            if not isinstance(error, Gone):  # the fetch will tell what became of it
                work.troubles.append(Trouble(f"access: {describe(error)}"))

    def _must_wait(self, request: Request, entry: Entry) -> bool:
        if entry.row < len(self._put_off_in) and self._put_off_in[entry.row] == self._round:
            return True  # behind an earlier request
        ref = request.ref
        if ref.version is not None or request.parts or request.edit or entry.failure or entry.hub:
            return False  # more than a routine recheck
        if ref.access_version is not None:
            return False  # it may hide a revocation
        return self._round == 1 and self._policy.given(ref.access) in (None, entry.access)

    def _postpone(self, request: Request, row: int) -> None:
        self._put_off_in += bytes(max(0, row + 1 - len(self._put_off_in)))
        self._put_off_in[row] = self._round
        request.once = False
        self._put_off.add(request)

    def _unload(self, request: Request) -> None:
        self._load -= 1
        self._load_bytes -= request.size

    def _crowded(self) -> bool:
        crowded = self._load > self._most or self._load_bytes > _ACTIVE_BYTES
        return crowded or self.coordinator.scheduler.crowded

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            if not self._advance(blocked=not self.coordinator.scheduler.crowded):
                self.coordinator.scheduler.wait()

    def _advance(self, *, blocked: bool) -> bool:
        works = self.coordinator.advance(blocked=blocked)
        for work in works:
            self._settle(work)
        if works:
            self.on_settled()
        return bool(works)

    def _settle(self, work: Work) -> None:
        request, entry = work.request, work.entry
        del self._active[request.id]
        self._unload(request)
        self._follow(work)
        if work.put_off:
            self._postpone(request, entry.row)
        else:
            # A failed ref is fetched again from the ledger. Anything else must be listed again.
            if not (
                work.stranded
                or (work.outcome is Outcome.FAILED and (request.parts or request.edit))
            ):
                self.checkpoints.release(request.segment)
            self._announce(work)
        while work.queue:
            successor = self._begin(
                work.queue.popleft(), None if entry.gone and not entry.deliveries else entry
            )
            if successor:
                successor.queue = work.queue
                break

    def _follow(self, work: Work) -> None:
        """Queue the documents that this one leads to, or takes with it."""
        request, entry = work.request, work.entry
        self._is_graph |= entry.hub or request.ref.hub
        missed = work.outcome is Outcome.FAILED or self._tally.report.dry_run
        self._fetch_missed |= missed and not (work.processed or request.edit)
        self.has_containers |= entry.container is not None
        found = [
            Request(ref, escape(str(ref.id)), request.segment, once=True) for ref in work.children
        ]
        if work.vanished and self.has_containers:
            found += [
                Request(Ref(unescape(e.id)), e.id, request.segment, edit=deleting)
                for e in self.contents(entry.id)
            ]
        if found:
            self.checkpoints.hold(request.segment, len(found))
            for child in found:
                self._found.add(child)

    def _announce(self, work: Work) -> None:
        if self._announces and work.outcome:
            source = self.coordinator.job.source
            try:
                source.settled(remembered(work.entry).id, work.outcome.name.lower())
            except Exception as error:
                self._tally.problem(f"the source's settled method failed: {describe(error)}")


def _taken(delivery: Delivery) -> bool:
    """A fragment has no records to show for it."""
    return bool(delivery.records or (delivery.basis and not delivery.skipped))


def _may_have_moved(entry: Entry) -> bool:
    """Its latest version could not be fetched, so only the next attempt can tell where it is."""
    return entry.failure is not None and entry.failure.version not in (None, entry.version)
