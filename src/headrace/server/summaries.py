"""What the ledger says of each job, whoever ran it."""

from collections.abc import Mapping

from msgspec import Struct, convert

from headrace.config.glance import while_unchanged
from headrace.engine.report import Report
from headrace.ledger import LedgerFile


class LedgerSummary(Struct, frozen=True):
    report: Report | None = None
    failed: int = 0
    held: int = 0
    unfinished: bool = False
    place: bytes | None = None
    """The folder or URL of a job that has no configuration."""


@while_unchanged
def summaries(ledger: LedgerFile) -> Mapping[str, LedgerSummary]:
    return {
        book.name: LedgerSummary(
            next(iter(convert(book.runs(1), list[Report])), None),
            book.count("failed"),
            book.state.held,
            book.state.running,
            book.state.folder,
        )
        for book in ledger.books()
    }
