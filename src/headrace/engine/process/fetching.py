"""Getting a document from its source, and taking its measure."""

from array import array
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile

from msgspec import json
from xxhash import xxh3_64, xxh3_64_intdigest

from headrace.engine.policy import Policy
from headrace.engine.process import worker
from headrace.engine.process.rate import Rate
from headrace.engine.process.records import Outlet
from headrace.engine.process.tasks import Seen, Skipped, Task, Trouble
from headrace.model import Document, Gone, HeadraceError, Ref, Skip, Source, Stream
from headrace.model.errors import describe
from headrace.model.text import escape

_NOT_FOR_ALL = "fetch_many raised Gone or Skip; return it in the place of the ref concerned"
_encode = json.Encoder(order="sorted", enc_hook=repr).encode


class Fetcher:
    def __init__(self, source: Source, outlets: Sequence[Outlet]) -> None:
        self.source = source
        self._outlets = {outlet.name: outlet for outlet in outlets}
        self.checked = any(outlet.checks for outlet in outlets)
        self._rate = Rate(source.rate) if source.rate else None
        self._host_rate = Rate(source.host_rate) if source.host_rate else None

    def fetch(self, task: Task) -> int:
        """Fill in `task.fetched` unless that is done, and return the bytes it holds."""
        if task.fetched is None:
            worker.renew_time_limit()
            try:
                task.fetched = self._get(task)
            except Exception as error:
                task.fetched = _mishap(error)
        return weight(task.fetched) if isinstance(task.fetched, list) else 0

    def fetch_many(self, tasks: list[Task]) -> list[Task]:
        """Ask the source once, and return the first tasks, which that has answered."""
        worker.renew_time_limit()
        for task in tasks:
            try:
                task.fetched = task.fetched or self.refused(task)
            except Exception as error:
                task.fetched = _mishap(error)
        if wanted := [task for task in tasks if task.fetched is None]:
            for task, answer in zip(wanted, self._answers([t.ref for t in wanted]), strict=False):
                task.asked = True
                try:
                    task.fetched = (
                        _mishap(answer) if isinstance(answer, Exception) else _parts(answer)
                    )
                except Exception as error:
                    task.fetched = _mishap(error)
        return list(takewhile(lambda task: task.fetched is not None, tasks))

    def refused(self, task: Task) -> Skipped | None:
        """Why no stale output would take the document, if the listing is enough to tell."""
        if self.checked or self._host_rate:
            task.ref = self.source.describe(task.ref)
        if task.ref.hub:
            return None
        reason = None
        for name in task.outputs:
            if not (reason := refusal(self._outlets[name], task.ref)):
                break
        return reason

    def _get(self, task: Task) -> list[Document] | Skipped:
        if refused := self.refused(task):
            return refused
        self._wait_turn(task.ref)
        task.asked = True
        return _parts(self.source.fetch(task.ref))

    def _answers(self, refs: list[Ref]) -> Sequence[Document | Sequence[Document] | Exception]:
        try:
            self._wait_turn(refs[0])
            answers = list(self.source.fetch_many(refs))
            if not 0 < len(answers) <= len(refs):
                raise HeadraceError(f"it returned {len(answers)} results for {len(refs)} refs")
        except (Gone, Skip) as error:  # these speak of one document, and would delete them all
            return [error if len(refs) == 1 else HeadraceError(_NOT_FOR_ALL)] * len(refs)
        except Exception as error:
            return [error] * len(refs)
        return answers

    def _wait_turn(self, ref: Ref) -> None:
        if self._host_rate:
            from urllib.parse import urlsplit

            self._host_rate.wait(urlsplit(ref.url or str(ref.id)).hostname or "")
        if self._rate:
            self._rate.wait()


def _parts(fetched: Document | Sequence[Document]) -> list[Document]:
    parts = list(fetched) if hasattr(fetched, "__iter__") else [fetched]
    if not parts or not all(isinstance(part, Document) for part in parts):
        raise HeadraceError("it returned no Document; raise Gone or Skip if there is none")
    return [part.replace() for part in parts if isinstance(part, Document)]


def _mishap(error: Exception) -> Skipped | Trouble:
    return Skipped(describe(error)) if isinstance(error, Skip) else Trouble.of(error, "fetch")


def weight(parts: Sequence[Document]) -> int:
    total = 0
    for doc in parts:
        total += len(doc.text or "") + (0 if doc.content is None else doc.size)
    return total


def refusal(outlet: Outlet, ref: Ref) -> Skipped | None:
    try:
        for check in outlet.checks:
            check(ref)
    except Skip as skip:
        return Skipped(describe(skip))
    return None


def fetched_ref(ref: Ref, doc: Document) -> Ref:
    """What the checks judge after the fetch."""
    modified = doc.fields.get("modified")
    modified = modified if isinstance(modified, datetime) else ref.modified
    return Ref(ref.id, ref.version, doc.size, doc.type or ref.type, modified, doc.url or ref.url)


def version_text(version: object) -> str | None:
    return None if version is None or version == "" else escape(str(version))


def unfetched(ref: Ref, policy: Policy) -> Seen:
    """For a skipped document. Its size and date stand in for its content, to notice a move."""
    access = policy.given(ref.access)
    content = xxh3_64_intdigest(_encode((ref.size, ref.modified)))
    return Seen(version_text(ref.version), access, content, ref.size, ref.type, unread=True)


def measure(task: Task, parts: list[Document], policy: Policy) -> tuple[Seen, bytes]:
    """What the ledger keeps of a fetch, and a digest of all that steps could read but access.

    A part is left with an access only if it has one of its own.
    """
    ref, first = task.ref, parts[0]
    version = version_text(ref.version if first.version is None else first.version)
    access = policy.given(ref.access)
    if first.access is not None:
        listed, access = access, policy.given(first.access)
        if listed not in (None, access):
            version = None  # the listing and the fetch disagree, so look again next time
    elif access is None and first.mode != "replace":
        access = task.access
    if access is None and ref.access_version is not None:
        raise HeadraceError("its ref has an access_version, so the document needs its access")
    content, rest = xxh3_64(), xxh3_64(seed=policy.assumes(access))
    children: list[Ref] = []
    for doc in parts:
        children += doc.children
        doc.id, doc.url, doc.type = ref.id, doc.url or ref.url, doc.type or ref.type
        content.update((doc.text or "").encode(errors="surrogatepass"))
        if isinstance(doc.content, Stream):
            with doc.content.open() as file:
                while piece := file.read(1 << 20):
                    content.update(piece)
        elif doc.content is not None:
            content.update(doc.content)
        if doc.access is not None:
            own = policy.given(doc.access)
            doc.access = (
                None if own == access or policy.mode == "override" else policy.effective(own)
            )
        vector = None if doc.vector is None else array("f", doc.vector).tobytes()
        labels = doc.part, doc.title, doc.url, doc.type, doc.mode, doc.access, vector
        rest.update(_spelled((labels, size := doc.size, len(doc.text or ""), doc.fields)))
        if not size:
            content.update(_spelled(doc.fields))
    if first.mode != "replace":  # an equal update may be news, if another writer came between
        rest.update(_spelled(version))
    container = None if first.container is None else escape(str(first.container))
    seen = Seen(version, access, content.intdigest(), first.size, first.type, container, children)
    return seen, content.digest() + rest.digest()


def _spelled(value: object) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):  # a lone surrogate, or keys of mixed types
        return ascii(value).encode()
