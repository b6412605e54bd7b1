"""Spacing calls evenly, across threads."""

import threading
import time


class Rate:
    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._next: dict[str, float] = {}
        self._lock = threading.Lock()

    def wait(self, bucket: str = "") -> None:
        """Return when it is this caller's turn. Each bucket has the whole rate to itself."""
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next.get(bucket, now))
            self._next[bucket] = turn + self._gap
        time.sleep(turn - now)
