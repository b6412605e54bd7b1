"""One document, from the moment it is found to need attention until it is settled."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from headrace.engine.deliver.changes import Change
from headrace.engine.process.tasks import Trouble
from headrace.engine.report import Outcome
from headrace.engine.route import Route
from headrace.ledger import Delivery, Entry
from headrace.model import Document, Ref

Edit: TypeAlias = Callable[[Route, Delivery, Ref], Change]
"""A change that needs no fetch."""


class Request(Struct, gc=False):
    """Bring a document in step, or else apply an edit to it."""

    ref: Ref
    id: str
    """As the ledger spells it."""
    segment: int = 0
    """Which checkpoint waits for it."""
    parts: list[Document] | None = None
    """The document, if the listing brought it along."""
    edit: Edit | None = None
    size: int = 0
    once: bool = False
    """Drop it if the document was already met in this run, as links form cycles."""


class Work(Struct, eq=False, gc=False):
    request: Request
    entry: Entry
    known: bool
    """The ledger had the document."""
    indexed: bool = False
    """Some output had it."""
    outcome: Outcome = Outcome.UNCHANGED
    pending: int = 0
    """Deliveries on their way."""
    unsaved: bool = False
    """The entry holds an intent that the ledger lacks."""
    fetch_next: bool = False
    """An access change is going ahead of the content."""
    troubles: list[Trouble] = []
    stranded: bool = False
    """It could not reach an output for a reason that is not its own."""
    excused: str | None = None
    """It failed before, and this is why it was not tried."""
    put_off: bool = False
    """It is to be taken up again later in this run."""
    vanished: bool = False
    """The fetch found it gone."""
    processed: bool = False
    fetched: bool = False
    children: list[Ref] = []
    attempts: int = 0
    waited: float = 0
    queue: deque[Request] | None = None
    """Later requests for the same document, which keep their order."""
