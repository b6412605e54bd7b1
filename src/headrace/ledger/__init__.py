"""The ledger's storage: what was sent where, in which version."""

from headrace.ledger.book import Book
from headrace.ledger.entries import (
    Delivery,
    Entry,
    Failure,
    IndexNote,
    JobState,
    OutputState,
    Position,
    Sent,
)
from headrace.ledger.file import Busy, LedgerFile, locked
from headrace.ledger.rules import Rules

__all__ = [
    "Book",
    "Busy",
    "Delivery",
    "Entry",
    "Failure",
    "IndexNote",
    "JobState",
    "LedgerFile",
    "OutputState",
    "Position",
    "Rules",
    "Sent",
    "locked",
]
