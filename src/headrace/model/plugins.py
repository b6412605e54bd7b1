"""The contracts of sources, steps, outputs and authorities. All are plain synchronous Python."""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

from msgspec import Struct

from headrace.model.access import Access, Tokens
from headrace.model.document import Document, Ref
from headrace.model.errors import ConfigError, suggest
from headrace.model.fingerprint import code_of, fingerprint, is_setting, named, public
from headrace.model.hints import Hint
from headrace.model.listing import Item
from headrace.model.record import Payload, Record

READABLE = ("id", "part", "text", "title", "url", "type", "content", "fields", "vector", "access")

Produced: TypeAlias = Document | Iterable[Document] | None
"""What a step makes of one document: none, one, or several parts."""

Rejections: TypeAlias = Mapping[str, Exception] | None
"""The keys that an output did not take, each with its error. Nothing means all went well."""


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """What one document, one worker and one sync may cost."""

    seconds: int = 120
    """For one step on one document, in a worker process."""
    memory_mb: int = 2048
    """For one worker process."""
    failures: int | None = None
    """The sync stops when more documents than this have failed."""


class Context(Struct, frozen=True):
    """Where a plug-in is being used."""

    job: str
    state: Path
    """The state folder, which only its owner can read."""
    targets: tuple[str, ...] = ()
    """The places that the job writes to, which its source should not read."""
    dry_run: bool = False
    """Nothing is to be written, and a sync of the same job may be running."""
    config: Path | None = None
    """The configuration file, if there is one."""
    limits: Limits = Limits()

    @property
    def folder(self) -> Path:
        """For what the job's source keeps between syncs. It may not exist; `forget` removes it."""
        return self.state / "sources" / fingerprint(self.job)


class Plugin:
    """A plug-in's settings are its constructor's arguments, in Python and in TOML alike."""

    version: str | int | None = None
    """Stands for the plug-in's code in its fingerprint. None means its module's source."""
    portable: bool = False
    """A pickled copy works in another process. Each subclass must say so for itself."""
    _settings: str = ""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        plugin = super().__new__(cls)
        given = public(named(cls.__init__, args, skip=1) | kwargs)
        plugin.note_settings({k: v for k, v in given.items() if cls._is_setting(v)})
        return plugin

    def __init_subclass__(cls) -> None:
        cls.portable = vars(cls).get("portable", False)

    _is_setting = staticmethod(is_setting)

    def note_settings(self, settings: Mapping[str, object]) -> None:
        """Say which settings the default fingerprint covers."""
        object.__setattr__(self, "_settings", fingerprint(settings))

    def fingerprint(self) -> object:
        """Plain values that change whenever the plug-in would give other results. No secrets."""
        code = code_of(type(self)) if self.version is None else self.version
        return type(self).__qualname__, code, self._settings

    def open(self, context: Context) -> None:
        """Connect, at the start of each sync. Create nothing yet: dry runs call this too."""

    def close(self) -> None:
        """Release whatever `open` took."""

    def offers(self, method: str) -> bool:
        """Whether the plug-in implements an optional method."""
        return getattr(getattr(self, method), "__module__", None) != __name__


class Source(Plugin):
    """Lists documents and fetches them. Only `scan` is required."""

    concurrency: int = 1
    """Fetches at a time. At 1, every call comes from the thread that runs the sync."""
    rate: float | None = None
    """The most fetches a second."""
    host_rate: float | None = None
    """The most fetches a second from any one host, as named by the refs' URLs."""
    batch: int | None = None
    """Call `fetch_many` with up to this many refs, in place of `fetch`."""
    authority: str = ""
    """The name of the authority that knows its principals, which the engine puts in front of each.

    The configuration sets it for any source, so a constructor need not take it.
    """

    def scan(self, checkpoint: Any) -> Iterable[Item]:
        """List everything, or all that follows a checkpoint which an interrupted scan yielded.

        Returning means that the listing is complete: what it left out is deleted.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a scan method")

    def describe(self, ref: Ref) -> Ref:
        """Add what the listing left out for speed. Asked only of refs about to be fetched."""
        return ref

    def access(self, ref: Ref) -> Access:
        """Needed if refs have an `access_version`. Raise `Gone` if their `version` is no more."""
        raise NotImplementedError(f"{type(self).__name__} needs an access method")

    def fetch(self, ref: Ref) -> Document | Sequence[Document]:
        """The document, or its parts. Needed unless `scan` yields whole documents."""
        raise NotImplementedError(f"{type(self).__name__} yields refs, so it needs a fetch method")

    def fetch_many(
        self, refs: Sequence[Ref]
    ) -> Sequence[Document | Sequence[Document] | Exception]:
        """For the first refs, at least one and in order: what `fetch` would return or raise.

        The source stops where memory says so; the rest are asked for again.
        """
        raise NotImplementedError(f"{type(self).__name__} has a batch, so it needs fetch_many")

    def cursor(self) -> Any:
        """The present position of the change feed. Asked before each full listing."""
        raise NotImplementedError(f"{type(self).__name__} has changes, so it needs a cursor method")

    def changes(self, cursor: Any) -> Iterable[Item]:
        """Optional: what happened since the cursor. Each checkpoint yielded is the next cursor."""
        raise NotImplementedError

    def hints(self, context: Context) -> Generator[Iterable[Hint], None, None]:
        """Optional, for watching: yield where something may have changed, as it happens.

        It runs in a thread of its own, while syncs open and close the source. Yield once as soon
        as it is listening, and then at least every second, if only nothing. Return if events may
        have been lost: everything is listed, and it is called again.
        """
        raise NotImplementedError

    def scan_at(self, hints: Collection[Hint]) -> Iterable[Item]:
        """Optional: list what `scan` would of these places. What it leaves out there is deleted."""
        raise NotImplementedError

    def exists(self, ref: Ref) -> bool:
        """Optional: asked before a document that a listing left out is deleted."""
        raise NotImplementedError

    def verify(self) -> Iterable[tuple[str, str | None]]:
        """Optional, for a source that keeps the only copies: check each, for `verify`.

        Yield its id with None, `missing` or `different`.
        """
        raise NotImplementedError

    def settled(self, id: str, outcome: str) -> None:
        """Optional: hear what became of each document that needed work, once it is recorded."""


class Step(Plugin):
    """Turns a document into none, one or many. It may be called from several threads at once."""

    reads: Sequence[str] | None = None
    """The attributes that the result depends on, such as `text` or `fields.lang`. None is all."""
    cache: bool = False
    """Keep what it writes, and never run it twice on the same input."""
    batch: int | None = None
    """Call `many` with up to this many documents."""
    rate: float | None = None
    """The most calls a second."""
    isolated: bool | None = None
    """Run in a worker process, under the job's limits. None means only if named by a string."""
    grants: bool = False
    """The access that it sets stands. Otherwise it can only take readers from the source's."""

    _is_setting = staticmethod(lambda value: True)

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def admit(self, ref: Ref) -> None:
        """Raise `Skip` to refuse a source document. Asked before the fetch and again after it."""

    def applies(self, doc: Document) -> bool:
        """False lets the document pass without a call."""
        return True

    def caches(self, doc: Document) -> bool:
        """False for a document that is quicker to redo than to look up."""
        return self.cache

    def __call__(self, doc: Document) -> Produced:
        """Change and return the document, or return its parts, or None to drop it.

        Parts are named within the document handed in, and inherit its URL, title and access.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a __call__ method")

    def many(self, docs: list[Document]) -> Sequence[Produced]:
        """One result for each document, in order."""
        return [self(doc) for doc in docs]


def check_reads(reads: Sequence[str] | None) -> None:
    """A misspelt name would make the cache serve one document's result for another."""
    if isinstance(reads, str):
        raise ConfigError(f'reads is a list: write ["{reads}"]')
    for name in reads or ():
        if name not in READABLE and not name.startswith("fields."):
            raise ConfigError(
                f"a step cannot read '{name}'; {suggest(name, [*READABLE, 'fields.NAME'])}"
            )


class Output(Plugin):
    """Holds records. One thread makes all the calls of a sync, and any call may be repeated.

    Raise `Retry` (or `ConnectionError`, `TimeoutError`) for an outage, and `Unavailable` when
    waiting is no use. After any other exception the batch is split to find the culprit.
    """

    name: str = ""
    """What the ledger and the command line call it. By default its class's name in lower case."""
    batch_records: int = 2000
    batch_bytes: int = 8 << 20
    packer: Callable[[Document], Payload] | None = None
    """For an output that keeps whole documents: a module's function, which workers call."""

    def fingerprint(self) -> object:
        """Plain values whose change means that every record must be sent again."""
        return type(self).__qualname__, self.version, self._settings

    def named(self, name: str) -> Self:
        """Give it a name, as a job with two outputs of one type must."""
        self.name = name
        return self

    def target(self) -> str | None:
        """Names the place written to, so that a job cannot write to it twice. No secrets."""
        return None

    def admit(self, ref: Ref) -> None:
        """Raise `Skip` to refuse a source document. Asked before the fetch and again after it."""

    def put(self, records: Sequence[Record]) -> Rejections:
        """Add each record, or replace whole the one with its key."""
        raise NotImplementedError(f"{type(self).__name__} needs a put method")

    def delete(self, keys: Sequence[str]) -> Rejections:
        """Remove records. A key that is not there is no error."""
        raise NotImplementedError(f"{type(self).__name__} needs a delete method")

    def commit(self) -> None:
        """Return once all that was sent is durable."""

    def set_access(self, access: Mapping[str, Tokens]) -> Rejections:
        """Optional: change only the access of each key. A key that is not there is no error."""
        raise NotImplementedError

    def records(self) -> Iterable[Record]:
        """Optional: read back every committed record of the job, for `verify`."""
        raise NotImplementedError

    def identity(self) -> str | None:
        """Optional: the text last given to `set_identity` for this job, kept in the target.

        It must vanish with the records when the target is dropped.
        """
        raise NotImplementedError

    def set_identity(self, identity: str) -> None:
        """Needed with `identity`: keep this text durably for this job."""
        raise NotImplementedError

    def optimise(self) -> None:
        """Optional: compact the target."""

    def update_spelling(self) -> None:
        """Optional: rebuild the dictionary from which the target suggests spellings."""

    def access_filter(self, tokens: Sequence[str]) -> object:
        """Optional: the engine's own clause for "any of these tokens". It needs no `open`."""
        raise NotImplementedError


class Authority(Plugin):
    """Says which principals a person has. It may be asked from several threads at once."""

    def principals(self, user: str) -> Iterable[str] | None:
        """The person's own principals and those of all their groups, or None for a stranger.

        They are spelled as sources spell them, without the authority's name: `ann`, `group:hr`,
        `uid:1000`, a SID. Raise if in doubt. Name mapping, the cache and `everyone` are the
        caller's work. `open` comes before the first call, with an empty job name; `headrace check`
        takes an `open` that returns as proof that the authority can be reached.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a principals method")
