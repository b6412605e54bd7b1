"""Which checkpoint is safe to save: the last one with nothing unsettled before it."""

from collections import Counter, deque

from headrace.model import Checkpoint


class Checkpoints:
    """A listing is cut into numbered segments, each ending at a checkpoint."""

    def __init__(self) -> None:
        self.segment = 0
        self._unsettled = Counter[int]()
        self._ends: deque[tuple[int, Checkpoint]] = deque()

    def reach(self, checkpoint: Checkpoint) -> None:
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

    @property
    def clear(self) -> bool:
        return not any(self._unsettled.values())

    def ripe(self) -> Checkpoint | None:
        """The newest safe checkpoint, if there is one that was not returned before."""
        found = None
        while self._ends and not self._unsettled[self._ends[0][0]]:
            segment, found = self._ends.popleft()
            del self._unsettled[segment]
        return found
