"""Servers that list one folder at a time. Many are asked for at once, to hide the distance."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import lru_cache, partial
from typing import TypeAlias

from msgspec import Struct

from headrace.model import Context, Forbidden, Gone, Item, Notice, Ref, Retry, Unavailable, Unlisted
from headrace.model.errors import describe
from headrace.sources.remote.source import RemoteFiles
from headrace.sources.remote.ticks import Ticks

Task: TypeAlias = Callable[[], Iterable["Item | Task"]]
"""A piece of a listing. It gives items, and further pieces."""

_DEEPEST = 200


class Entry(Struct, gc=False):
    """A file or a folder, never a link."""

    name: str
    version: str | None = None
    """None for a folder."""
    number: int = 0
    """What the server tells folders apart by, if anything."""


class RemoteTree(RemoteFiles):
    def _entries(self, folder: str) -> list[Entry]:
        """What a folder holds. Its path ends in a slash, except for the root's, which is empty."""
        raise NotImplementedError

    def _listed(self, refs: list[Ref]) -> Iterable[Item | Task]:
        """What the listing gives for the wanted files of one folder."""
        return refs

    def open(self, context: Context) -> None:
        super().open(context)
        self._ticks = Ticks()
        self._second_look = lru_cache(256)(self._look)

    def scan(self, checkpoint: None) -> Iterator[Item]:
        waiting: list[Task] = [partial(self._folder, "", ())]
        running: set[Future[list[Item | Task]]] = set()
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            while waiting or running:
                while waiting and len(running) < 2 * self.concurrency:
                    running.add(pool.submit(_done, waiting.pop()))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    for found in future.result():
                        if callable(found):
                            waiting.append(found)
                        else:
                            yield found
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def exists(self, ref: Ref) -> bool:
        """A folder's listing can miss a file that is being replaced at that moment."""
        folder, slash, name = ref.id.rpartition("/")
        return self._selection.wants(ref.id) and name in self._second_look(folder + slash)

    def _look(self, folder: str) -> dict[str, int]:
        """One request answers for all of a folder's files, in their exact spelling."""
        parent, slash, name = folder[:-1].rpartition("/")
        beside = self._second_look(parent + slash) if folder else {}
        if folder and f"{name}/" not in beside:
            return {}
        entries = self._entries(folder)
        if _is_link(entries, [beside.get("./", 0)]):
            return {}
        return {entry.name + ("" if entry.version else "/"): entry.number for entry in entries}

    def _folder(self, folder: str, above: tuple[int, ...]) -> Iterator[Item | Task]:
        try:
            if len(above) > _DEEPEST:
                raise OSError(f"it is more than {_DEEPEST} folders deep")
            entries = self._entries(folder)
        except (Retry, Unavailable):
            raise
        except Exception as error:
            yield _unlisted(folder, error)
            return
        if _is_link(entries, above):
            yield Notice(f"left out '{folder}', which is a link")
            return
        own = _number(entries, ".")
        refs = []
        for entry in entries:
            name, id = entry.name, folder + entry.name
            if name in ("", ".", "..") or "/" in name:
                continue
            if entry.version is None:
                if self._selection.enters(name, id):
                    yield partial(self._folder, f"{id}/", (*above, own))
            elif self._selection.takes(name, id):
                refs.append(Ref(id, entry.version))
        yield from self._listed(refs)


def _is_link(entries: list[Entry], above: Sequence[int]) -> bool:
    """Samba follows links by itself. The folder then lies above itself, or has another parent."""
    own, parent = _number(entries, "."), _number(entries, "..")
    if not (own and above and above[-1]):
        return False
    return own in above or parent not in (0, own, above[-1])


def _number(entries: list[Entry], name: str) -> int:
    return next((entry.number for entry in entries if entry.name == name), 0)


def _unlisted(prefix: str, error: Exception) -> Unlisted:
    reason = "there is no such folder" if isinstance(error, Gone) else describe(error)
    return Unlisted(prefix, reason, forbidden=isinstance(error, Forbidden))


def _done(task: Task) -> list[Item | Task]:
    return list(task())
