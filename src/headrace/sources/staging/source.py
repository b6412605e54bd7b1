"""The `staging` source."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from headrace.engine.report import Group, join_group
from headrace.model import ConfigError, Context, Item, Notice, Unavailable
from headrace.model.errors import describe
from headrace.model.fingerprint import fingerprint
from headrace.model.text import escape
from headrace.sources.archive import ArchiveSource
from headrace.sources.staging.area import Area, Kinds
from headrace.sources.staging.crawl import Crawl, Outcome
from headrace.sources.staging.extractors import Sidecar
from headrace.sources.staging.policy import Policy
from headrace.sources.staging.rule import Rules
from headrace.store import disk
from headrace.store.archive import Repository

_MET_FILE = Sidecar()
_WORDING = {"passed": "passed, not ingested", "found": "would be examined"}


class Staging(ArchiveSource):
    """Commits the products in a staging folder to an archive, and lists that archive.

    The rules run in the order of the settings: preconditions, metadata, required, before, then
    the ingest, then success or failure.
    """

    portable = True
    nested_rules = ("preconditions", "metadata", "before", "success", "failure")

    def __init__(
        self,
        path: str | Path,
        archive: str | Path,
        *,
        preconditions: Rules = (),
        metadata: Rules = _MET_FILE,
        required: Sequence[str] | str = (),
        before: Rules = (),
        success: Rules = (),
        failure: Rules = (),
        products: Kinds = "files",
        recursive: bool = True,
        include: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        ingest: bool = True,
        max_size: int = 256 << 20,
    ) -> None:
        super().__init__(archive, max_size)
        self.path = Path(path).expanduser().absolute()
        self._area = Area(self.path, products, recursive, include, exclude)
        self._policy = Policy(preconditions, metadata, required, before, success, failure)
        self._ingest = ingest
        self.repository: Repository | None = None
        """Keeps the products instead of the archive, which then holds only the journal."""
        self.listener: Callable[[Outcome], None] = lambda outcome: None
        """Hears what becomes of each product."""
        if self.path.resolve().is_relative_to(self.archive_path.resolve()):
            raise ConfigError("the staging folder cannot be inside the archive; keep them apart")

    def open(self, context: Context) -> None:
        self._dry_run = context.dry_run
        own = [self.archive_path, context.state, *self._policy.folders]
        self._area.open([*own, *context.targets, *filter(None, [context.config])])
        self._connect(context, create=not context.dry_run)

    def scan(self, checkpoint: None) -> Iterator[Item]:
        yield from self.crawl()
        yield from super().scan(checkpoint)

    def crawl(self) -> list[Notice]:
        """One pass over the staging folder. Trouble there does not keep the archive unlisted."""
        fates: dict[str, dict[str, Group]] = {}

        def tell(outcome: Outcome) -> None:
            join_group(fates.setdefault(outcome.fate, {}), outcome.reason, escape(outcome.path))
            self.listener(outcome)

        notices = []
        try:
            self._crawl(tell)
        except (Unavailable, OSError) as error:
            notices.append(Notice(f"staging: {describe(error)}", problem=True))
        return notices + [
            _notice(fate, group) for fate, groups in fates.items() for group in groups.values()
        ]

    def _crawl(self, tell: Callable[[Outcome], None]) -> None:
        area, archive = self._area, self.archive

        def crawl() -> Crawl:
            keeper = self.repository or archive
            return Crawl(area, self._policy, archive.catalogue, keeper, tell, ingest=self._ingest)

        if not self._dry_run:
            archive.recover()
        area.check()
        if self._dry_run:
            return crawl().preview()
        (lock := archive.private / "locks" / fingerprint(area.root)).mkdir(0o777, True, True)
        busy = f"another run is crawling {self.path}; wait for it to end"
        # One guards the journal, even if the folder is made anew; the other bars other archives.
        with disk.exclusive(str(lock), busy), disk.exclusive(area.root, busy):
            return crawl().run()


def _notice(fate: str, group: Group) -> Notice:
    more = group.count - len(group.ids)
    names = ", ".join(group.ids) + f" and {more:,} more" * (more > 0)
    reason = f" ({group.reason})" * bool(group.reason)
    return Notice(f"{_WORDING.get(fate, fate)}{reason}: {names}", fate in ("rejected", "failed"))
