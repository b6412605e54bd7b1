"""What client and server say to each other. docs/bulk-protocol.md describes it for others."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Raw, Struct

VERSION = 1
DEFAULT_PORT = 7391
MOST_RECORDS = 10_000

State: TypeAlias = Literal["loading", "waiting", "finishing", "finished", "cancelled"]


class _Message(Struct, tag_field="type", tag=str.lower, omit_defaults=True, frozen=True):
    pass


class Begin(_Message, frozen=True):
    version: int
    job: str
    token: str
    transaction: str | bool = False
    """A name, or true for one of this ingest's own that its end commits."""
    final_merge: bool = False
    update_spelling: bool = False


class Records(_Message, frozen=True):
    records: Annotated[list[Raw], Meta(max_length=MOST_RECORDS)]
    """Each is decoded apart, so that a bad one harms only itself."""


class Ask(_Message, frozen=True):
    """For a status."""


class End(_Message, frozen=True):
    action: Literal["end", "commit", "rollback", "cancel"] = "end"


class Ready(_Message, frozen=True):
    version: int


class Status(_Message, frozen=True):
    """How far an ingest has come. Records that it counts as added or queued are on disk."""

    added: int
    """In the job's collection."""
    queued: int
    """Waiting for their turn, or for their transaction's commit."""
    rejected: int
    """Refused, or failed in a step or an output."""
    skipped: int
    """Added, but left out of every output, as by a filter."""
    state: State


class Rejected(_Message, frozen=True):
    record: Raw
    reason: str


class Finished(_Message, frozen=True):
    status: Status


class Abort(_Message, frozen=True):
    reason: str
    usage: bool = False
    """The client asked for something wrong, so trying again will not help."""


Request: TypeAlias = Begin | Records | Ask | End
Response: TypeAlias = Ready | Status | Rejected | Finished | Abort
