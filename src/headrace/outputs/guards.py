"""What must not be written to a store that is in use: others' keys, and vectors of another size."""

import re
from collections.abc import Callable, Iterable, Sequence

from headrace.model import HeadraceError, Record, Unavailable

_DEFAULT_KEY = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f]{3}-a[0-9a-f]{3}-[0-9a-f]{12}")


def contestable(keys: Iterable[str]) -> list[str]:
    """Those that somebody else's record may have. A default key is a hash of the job's name."""
    return [key for key in keys if not _DEFAULT_KEY.fullmatch(key)]


def taken(key: str, job: object) -> HeadraceError:
    owner = f"job '{job}'" if job else "somebody else"
    return HeadraceError(
        f"a record of {owner} has the key '{key}'; make the key unique, "
        "or set overwrite = true to replace such records"
    )


def replaced(place: str) -> Unavailable:
    return Unavailable(f"{place} was emptied or replaced during the sync; the next one refills it")


class VectorGuard:
    """Tells a changed model, which stops new records, from a stray vector, which fails alone."""

    def __init__(self, place: str, setting: str, make_room: Callable[[int], int | None]) -> None:
        """`place` is such as "index 'docs'", and `setting` is the one that names it.

        `make_room` readies the store for a size, and returns the one that it insists on, if any.
        """
        self._place, self._setting, self._make_room = place, setting, make_room
        self._some_fit = False

    def misfits(self, records: Sequence[Record]) -> dict[str, Exception]:
        """The rejections of those whose vectors the store cannot take.

        None is raised: revocations and deletions must still reach a store that keeps serving.
        """
        sizes = {record.key: len(record.vector) for record in records if record.vector}
        try:
            size = self._make_room(next(iter(sizes.values()))) if sizes else None
        except Unavailable as error:
            return dict.fromkeys(sizes, error)
        if size is None:
            return {}
        self._some_fit |= size in sizes.values()
        holds = f"{self._place} holds vectors of {size} numbers"
        if not self._some_fit:
            changed = Unavailable(
                f"{holds}, but the new ones have {max(sizes.values())}; it keeps serving the old "
                f"ones. Set {self._setting} to a new name and sync, then move your searches there"
            )
            return dict.fromkeys(sizes, changed)
        return {
            key: HeadraceError(f"{holds}, but this one has {other}")
            for key, other in sizes.items()
            if other != size
        }
