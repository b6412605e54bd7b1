"""The messages between the coordinator and the workers."""

from typing import Literal

from msgspec import Struct

from headrace.model import Document, Forbidden, Gone, Record, Ref, Retry, Tokens, Unavailable
from headrace.model.errors import describe


class Held(Struct, frozen=True, gc=False):
    """What an output's records were made from. If that still holds, no step runs."""

    basis: int | None = None
    access: Tokens | None = None
    """Set if they also depend on the access."""


class Trouble(Struct, frozen=True, gc=False):
    """An exception, in a form that is safe to store and to send between processes."""

    reason: str
    kind: Literal["failed", "fatal", "retry", "unavailable", "gone", "forbidden"] = "failed"
    after: float | None = None

    @classmethod
    def of(cls, error: BaseException, where: str) -> "Trouble":
        reason = (
            f"{where}: {'ran out of memory' if isinstance(error, MemoryError) else describe(error)}"
        )
        match error:
            case Retry():
                return cls(reason, "retry", error.after)
            case Unavailable():
                return cls(reason, "unavailable")
            case Gone():
                return cls(reason, "gone")
            case Forbidden():
                return cls(reason, "forbidden")
        return cls(reason)


class Skipped(Struct, frozen=True, gc=False):
    reason: str


class Task(Struct, gc=False):
    ref: Ref
    id: str
    """As the ledger and the records spell it."""
    outputs: dict[str, Held]
    """Those that are stale."""
    fetched: list[Document] | Skipped | Trouble | None = None
    access: Tokens | None = None
    """What the source last gave, which a partial update keeps unless it brings its own."""
    original: tuple[int, str] | None = None
    """In a replay, the size and the type that the document had at its source."""
    alone: bool = False
    """It has taken a worker down before."""
    asked: bool = False
    """The source was asked for it."""


class Product(Struct, gc=False):
    """What one output should now hold of a document."""

    records: list[Record] | None
    """None if it is what the output holds already."""
    basis: int | None = None
    bound: bool = False
    skipped: str | None = None
    size: int = 0
    omitted: str | None = None


class Seen(Struct, gc=False):
    """What the fetch found."""

    version: str | None
    access: Tokens | None
    content: int
    size: int | None = None
    type: str = ""
    container: str | None = None
    children: list[Ref] = []
    unread: bool = False
    """It was skipped, so all of this comes from its ref."""


class Result(Struct, gc=False):
    seen: Seen | Trouble
    products: dict[str, Product | Trouble] = {}
    cache_keys: dict[str, list[str]] = {}
    """By output, the cache entries that were used on the way to it."""
    fetched: bool = False


class Results(Struct):
    """For the first tasks of a batch: a worker hands the rest back once it holds enough."""

    results: list[Result]
    steps: dict[str, list[int]]
    """By step, how many documents it ran on and how many came from the cache."""
