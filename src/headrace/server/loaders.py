"""The push jobs' loaders. They run in the server's own process, beside those who feed them."""

from contextlib import ExitStack, closing
from functools import partial

from headrace.bulk.loader import Loader
from headrace.config.project import Project
from headrace.ledger import locked
from headrace.model import ConfigError
from headrace.server.orders import progress_to, report_to
from headrace.server.runner import JobRunner
from headrace.sources.push import Push
from headrace.store.file import open_store
from headrace.store.inbox import Inbox
from headrace.store.transactions import break_interrupted

_STOP_SECONDS = 3


class Loaders(dict[str, Loader]):
    def __init__(self) -> None:
        super().__init__()
        self._closing: dict[str, ExitStack] = {}

    def configure(self, project: Project, runner: JobRunner) -> None:
        """Connected clients stay connected, unless the job's collection changes."""
        job = project.job(runner.name)
        if not isinstance(job.source, Push):
            raise ConfigError(f"job '{job.name}' changed while it was being loaded; save it again")
        collection = job.source.collection or job.name
        if job.name in self and self[job.name].inbox.collection == collection:
            self[job.name].reconfigure(job)
            return
        self.drop(job.name)
        with ExitStack() as stack:
            stack.enter_context(locked(project.state, f"the inbox of '{collection}'"))
            store = stack.enter_context(closing(open_store(project.state, create=True)))
            break_interrupted(inbox := Inbox(store, collection))
            tell = partial(runner.hear, ordered=False)
            on_report, around = partial(report_to, tell), partial(progress_to, tell)
            loader = Loader(job, inbox, project.ledger.open, on_report, around)
            self[job.name] = runner.loader = loader
            runner.steer_loader()
            loader.start()
            stack.callback(loader.stop, _STOP_SECONDS)
            self._closing[job.name] = stack.pop_all()

    def drop(self, name: str) -> None:
        if self.pop(name, None):
            self._closing.pop(name).close()

    def close(self) -> None:
        for name in list(self):
            self.drop(name)
