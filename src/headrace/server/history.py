"""How a job has fared."""

from headrace.engine.report import Report
from headrace.engine.session import is_news
from headrace.engine.verify import Drift
from headrace.server.log import log
from headrace.server.summaries import LedgerSummary
from headrace.server.views import OUTCOMES, Counters


class History:
    def __init__(self, job: str, summary: LedgerSummary) -> None:
        self.job, self.summary, self.report = job, summary, summary.report
        self.drifts: list[Drift] | None = None
        self.counters = Counters()
        self.troubles: dict[str, str] = {}
        """By kind, `failing` or `held`, what is wrong."""
        self.has_news = False
        """Its outputs may have changed, since this was last cleared."""
        self._judge()

    @property
    def last_start(self) -> float:
        return self.report.started if self.report else 0

    def ran(self, report: Report, summary: LedgerSummary, *, asked: bool) -> None:
        """A run that nobody asked for is logged only if it brings news."""
        before = self.troubles
        self.counters = self.counters.plus(report)
        self.report, self.summary = report, summary
        self.has_news |= is_news(report)
        self._judge()
        if asked or self.troubles != before or report.added or report.updated or report.deleted:
            counts = [f"{n:,} {name}" for name in OUTCOMES if (n := getattr(report, name))]
            tally = f"{', '.join(counts) or 'nothing done'} in {report.seconds:.2f} s"
            message = "; ".join([f"{self.job}: {tally}", *self.troubles.values()])
            log("run", message, trouble=bool(self.troubles), **report.to_dict())

    def verified(self, drifts: list[Drift]) -> None:
        self.drifts = drifts
        for drift in drifts:
            verdict = "in step" if drift.ok else drift.problem or "not in step"
            message = f"{self.job} > {drift.output}: {'repaired' if drift.repaired else verdict}"
            log("verify", message, trouble=not drift.ok, **drift.to_dict())

    def observe(self, summary: LedgerSummary) -> None:
        """Take note of what the command line has done."""
        report, known = summary.report, self.summary.report
        if summary.unfinished or (report and known and report.started < known.started):
            return  # it is not final, or was read just before a run ended
        if report and not (self.report and self.report.started >= report.started):
            self.report = report
            self.has_news |= is_news(report)
        self.summary = summary
        self._judge()

    def _judge(self) -> None:
        report, troubles = self.report or Report(self.job), {}
        causes = report.problems[:3]
        if failed := max(report.failed, self.summary.failed):
            reasons = "".join(f" ({group.reason})" for group in report.failures[:1])
            causes.append(f"{failed:,} document{'s' * (failed > 1)} failed{reasons}")
        if causes:
            troubles["failing"] = "; ".join(causes)
        if held := self.summary.held:
            troubles["held"] = (
                f"{held:,} deletion{'s' * (held > 1)} held; if the documents are really gone, "
                "confirm in the console, or sync with --confirm-deletes"
            )
        self.troubles = troubles
