"""Getting a document from its source, and taking its measure."""

from array import array
from collections.abc import Sequence
from datetime import datetime

from msgspec import json
from xxhash import xxh3_64, xxh3_64_intdigest

from headrace.engine.process import worker
from headrace.engine.process.rate import Rate
from headrace.engine.process.records import Outlet
from headrace.engine.process.tasks import Seen, Skipped, Task, Trouble
from headrace.model import Document, HeadraceError, Ref, Skip, Source, Stream
from headrace.model.access import tokens
from headrace.model.errors import describe
from headrace.model.text import escape

_encode = json.Encoder(order="sorted", enc_hook=repr).encode


class Fetcher:
    def __init__(self, source: Source, outlets: Sequence[Outlet]) -> None:
        self.source = source
        self._outlets = {outlet.name: outlet for outlet in outlets}
        self._checked = any(outlet.checks for outlet in outlets)
        self._rate = Rate(source.rate) if source.rate else None
        self._host_rate = Rate(source.host_rate) if source.host_rate else None

    def fetch(self, task: Task) -> int:
        """Fill in `task.fetched` unless that is done, and return the bytes it holds."""
        if task.fetched is None:
            worker.renew_time_limit()
            try:
                task.fetched = self._get(task)
            except Skip as skip:
                task.fetched = Skipped(describe(skip))
            except Exception as error:
                task.fetched = Trouble.of(error, "fetch")
        return weight(task.fetched) if isinstance(task.fetched, list) else 0

    def refused(self, task: Task) -> Skipped | None:
        """Why no stale output would take the document, if the listing is enough to tell."""
        if self._checked or self._host_rate:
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
        if self._host_rate:
            from urllib.parse import urlsplit

            self._host_rate.wait(urlsplit(task.ref.url or str(task.ref.id)).hostname or "")
        if self._rate:
            self._rate.wait()
        task.asked = True
        fetched = self.source.fetch(task.ref)
        parts = list(fetched) if hasattr(fetched, "__iter__") else [fetched]
        if not parts or not all(isinstance(part, Document) for part in parts):
            raise HeadraceError("it returned no Document; raise Gone or Skip if there is none")
        return [part.replace() for part in parts if isinstance(part, Document)]


def weight(parts: Sequence[Document]) -> int:
    return sum(doc.size if doc.content is None else doc.size + len(doc.text or "") for doc in parts)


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


def unfetched(ref: Ref) -> Seen:
    """For a skipped document. Its size and date stand in for its content, to notice a move."""
    access = None if ref.access is None else tokens(ref.access)
    content = xxh3_64_intdigest(_encode((ref.size, ref.modified)))
    return Seen(version_text(ref.version), access, content, ref.size, ref.type, unread=True)


def measure(task: Task, parts: list[Document]) -> tuple[Seen, bytes]:
    """What the ledger keeps of a fetch, and a digest of all that steps could read but access."""
    ref, first = task.ref, parts[0]
    version = version_text(ref.version if first.version is None else first.version)
    access = None if ref.access is None else tokens(ref.access)
    if first.access is not None:
        if access not in (None, tokens(first.access)):
            version = None  # the listing and the fetch disagree, so look again next time
        access = tokens(first.access)
    elif access is None and first.mode != "replace":
        access = task.access
    content, rest = xxh3_64(), xxh3_64()
    for doc in parts:
        doc.id, doc.url, doc.type = ref.id, doc.url or ref.url, doc.type or ref.type
        content.update((doc.text or "").encode(errors="surrogatepass"))
        if isinstance(doc.content, Stream):
            with doc.content.open() as file:
                while piece := file.read(1 << 20):
                    content.update(piece)
        elif doc.content is not None:
            content.update(doc.content)
        own_access = None if doc.access is None or tokens(doc.access) == access else doc.access
        vector = None if doc.vector is None else array("f", doc.vector).tobytes()
        rest.update(
            _spelled((doc.part, doc.title, doc.url, doc.type, doc.mode, own_access, vector))
        )
        rest.update(fields := _spelled((doc.size, len(doc.text or ""), doc.fields)))
        if not doc.size:
            content.update(fields)
    if first.mode != "replace":  # an equal update may be news, if another writer came between
        rest.update(_spelled(version))
    container = None if first.container is None else escape(str(first.container))
    children = [child for doc in parts for child in doc.children]
    seen = Seen(version, access, content.intdigest(), first.size, first.type, container, children)
    return seen, content.digest() + rest.digest()


def _spelled(value: object) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):  # a lone surrogate, or keys of mixed types
        return ascii(value).encode()
