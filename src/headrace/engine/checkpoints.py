"""Which checkpoint is safe to save: the last one with nothing unsettled before it."""

from collections import Counter, deque

from headrace.model import HeadraceError
from headrace.store.values import pack


def packed(position: object) -> bytes:
    """A checkpoint or a cursor as it is now, for the source may go on changing the object."""
    try:
        return pack(position)
    except TypeError:
        raise HeadraceError(
            "a checkpoint or cursor must be text, bytes, numbers, dates, or lists and dicts of them"
        ) from None


class Checkpoints:
    """A listing is cut into numbered segments, each ending at a checkpoint."""

    def __init__(self) -> None:
        self.segment = 0
        self._unsettled = Counter[int]()
        self._ends: deque[tuple[int, bytes]] = deque()

    def reach(self, checkpoint: bytes) -> None:
        if self._ends and not self._unsettled[self.segment]:
            self._ends[-1] = self._ends[-1][0], checkpoint  # nothing lies between the two
        else:
            self._ends.append((self.segment, checkpoint))
            self.segment += 1

    def forget(self) -> None:
        """Drop the checkpoints of an earlier listing."""
        self._ends.clear()

    def hold(self, segment: int, requests: int) -> None:
        self._unsettled[segment] += requests

    def release(self, segment: int) -> None:
        self._unsettled[segment] -= 1

    def block(self) -> None:
        """Something was missed that only listing it again will find, so go no further than this."""
        self.hold(self.segment, 1)

    @property
    def clear(self) -> bool:
        return not any(self._unsettled.values())

    def ripe(self) -> bytes | None:
        """The newest safe checkpoint, if there is one that was not returned before."""
        found = None
        while self._ends and not self._unsettled[self._ends[0][0]]:
            segment, found = self._ends.popleft()
            del self._unsettled[segment]
        return found
