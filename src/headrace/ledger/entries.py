"""What the ledger remembers. These are stored as arrays: add fields at the end, with defaults."""

from typing import Any, Literal

from msgspec import Struct

from headrace.model import Tokens


class Sent(Struct, array_like=True, frozen=True, gc=False):
    """A record that an output holds, or may hold."""

    part: str
    digest: str | None
    """None until the output has confirmed it."""
    access: Tokens
    access_confirmed: bool = True
    """If not, `access` holds only those whom both the old and the new access admit."""


class Delivery(Struct, array_like=True, frozen=True, gc=False):
    """One document at one output."""

    records: dict[str, Sent] = {}
    """By key."""
    epoch: int = 0
    """The life of the output in which the records were confirmed."""
    stamp: int | None = None
    """Covers the version and the configuration. While it matches, nothing is fetched."""
    basis: int | None = None
    """Covers the fetched document and the configuration. While it matches, no step runs."""
    access: Tokens | None = None
    """The document's access, once the records reflect it."""
    bound: bool = False
    """The records must be made anew when the access changes."""
    skipped: str | None = None
    cached: bool = False
    """The cache keeps entries on behalf of this delivery."""
    omitted: str | None = None
    """Why some of its members, such as attachments, have no records."""


class Failure(Struct, array_like=True, frozen=True, gc=False):
    """Why a document is not in step, and how long that has been so."""

    reason: str
    version: str | None
    url: str
    """With the version, from its ref: to fetch it again when a change feed no longer names it."""
    stamp: int
    """The version and configuration that failed. With any other, the count starts again."""
    attempts: int
    since: float
    due: float
    """No attempt is made before this time."""
    fatal: bool = False
    """It took a worker with it."""


class Entry(Struct, array_like=True, gc=False):
    """One document of one job."""

    id: str
    row: int
    """Counts up from 0 within the job, in order of arrival."""
    stamp: int | None = None
    """Set only while every output is in step, so that planning needs nothing else."""
    deliveries: dict[str, Delivery] = {}
    """By output."""
    version: str | None = None
    content: int | None = None
    """A digest by which to recognise the document under another id."""
    access: Tokens | None = None
    """As the source gave it."""
    access_listed: bool = False
    """It came with the ref, not with the fetch."""
    container: str | None = None
    hub: bool = False
    """It had children."""
    failure: Failure | None = None
    gone: bool = False
    """Deleted, but an output that is down or no longer configured still has records."""
    first_seen: float = 0
    changed: float = 0
    changes: int = 0
    checked: float = 0
    size: int | None = None
    type: str = ""
    """With the size, as the source gave it. Steps change both, but a replay's checks need them."""
    numeric: bool = False
    """The source knows its id as an integer."""
    closed: bool = False
    """Its access could not be read, so it lets nobody in as a parent."""
    access_version: str | None = None
    """A digest of the ref's."""
    stored_access: Tokens | None = None
    """As the last replay found it. It has the job's own applied, so it cannot replace `access`."""

    @property
    def outcome(self) -> Literal["failed", "gone", "skipped"] | None:
        """What is out of the ordinary about it, if anything."""
        if self.gone:
            return "gone"
        if self.failure:
            return "failed"
        for delivery in self.deliveries.values():
            if not delivery.skipped:
                return None
        return "skipped" if self.deliveries else None

    @property
    def reason(self) -> str | None:
        if self.failure:
            return self.failure.reason
        return next((d.skipped for d in self.deliveries.values() if d.skipped), None)

    @property
    def interval(self) -> float | None:
        """The mean time between changes in seconds, or None if it has never changed."""
        return (self.changed - self.first_seen) / self.changes if self.changes else None


class OutputState(Struct):
    """One output of one job."""

    epoch: int = 0
    """Counts up whenever what was sent can no longer be relied on."""
    settings: str = ""
    steps: list[str] = []
    tokens: list[str] = []
    """What the target's identity should say. Two, while it is being changed."""
    prune: bool = False
    """The target is an older copy, which may hold records that were since deleted."""


class Position(Struct):
    """A place in a listing or a change feed, packed. It holds for one configuration."""

    setup: int
    cursor: bytes = b""
    checkpoint: bytes = b""


class IndexNote(Struct):
    """What a search needs to know of a job that writes to an embedded index."""

    path: bytes | None
    """None for the one in the state folder."""
    embedder: dict[str, Any] | None
    """The settings of the step that makes its vectors."""


class JobState(Struct):
    outputs: dict[str, OutputState] = {}
    feed: Position | None = None
    """Where the change feed goes on."""
    listing: Position | None = None
    """Where an interrupted listing goes on."""
    listed: float | None = None
    """When the last complete listing began."""
    baseline: int = 0
    """Rows from here on arrived after the last sweep."""
    held: int = 0
    access: Tokens | None = None
    """The job's own, as last applied to every document."""
    running: bool = False
    folder: bytes | None = None
    """The folder of a job that has no configuration."""
    index: IndexNote | None = None
    access_mode: str = "fallback"
    """Goes with `access`."""
    authority: str = ""
    """The one that its source names."""
    config: bytes | None = None
    """Its configuration file, where a search finds the authorities and their secrets."""
    has_authorities: bool = False
    """That file had some, so a search by name cannot do without it."""
    review: str | None = None
    """Names the set of documents whose deletion is held."""
    lost: int = 0
    """Earlier deletions that count with the held ones."""
    moved: int = 0
    """Of the last sweep's deletions, those that it found to be moves."""
