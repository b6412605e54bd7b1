"""A dry run: the coordinator's decisions, with no fetch, no step and no write."""

from headrace.engine.coordinator import Coordinator
from headrace.engine.planner import deleting
from headrace.engine.process.tasks import Task
from headrace.engine.report import Outcome
from headrace.engine.work import Work


class Preview(Coordinator):
    def start(self, work: Work) -> None:
        action, work.outcome, reason = self._foresee(work)
        if action:
            self.tally.observer.planned(action, work.entry.id)
        self.tally.report.fetched += action == "fetch"
        self.tally.mark(work.entry.row, work.outcome, work.entry.id, reason)
        self._saved.append(work)

    def _foresee(self, work: Work) -> tuple[str | None, Outcome, str | None]:
        ref, entry, edit = work.request.ref, work.entry, work.request.edit
        if edit is deleting:
            return ("delete", Outcome.DELETED, None) if work.known else (None, Outcome.UNSEEN, None)
        if edit:
            return "restrict", Outcome.UPDATED, None
        restricted = any(change.items for _, change in self.planner.access_changes(ref, entry))
        if not (stale := self.planner.stale(ref, entry)):
            return (
                ("restrict", Outcome.UPDATED, None)
                if restricted
                else (None, Outcome.UNCHANGED, None)
            )
        if not self.eager and (excuse := self.planner.waiting(ref, entry)):
            return None, Outcome.FAILED, excuse
        if refusal := self.pipeline.fetcher.refused(Task(ref, entry.id, stale)):
            return "skip", Outcome.SKIPPED, refusal.reason
        return "fetch", Outcome.UPDATED if work.indexed else Outcome.ADDED, None
