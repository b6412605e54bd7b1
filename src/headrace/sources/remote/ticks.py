"""Reading a file only once a further edit would change its timestamp."""

import threading
import time
from collections import OrderedDict

FINE_TICK = 0.02  # even clocks that give nanoseconds move in steps, of up to 16 ms
_SURELY_PAST = 24 * 3600  # more than a wrong clock or a wrong time zone accounts for


class Ticks:
    """Needs no agreement between clocks: once a stamp has been seen, the server's clock has
    reached it, and one tick later has left it behind.
    """

    def __init__(self) -> None:
        self._ends: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.Lock()

    def note(self, version: str, stamp: float, tick: float) -> str:
        """The server has just given this version, whose time is in steps of `tick` seconds."""
        if time.time() - stamp < _SURELY_PAST:
            with self._lock:
                now = time.monotonic()
                self._ends.setdefault(version, now + tick + FINE_TICK)
                while next(iter(self._ends.values())) < now and len(self._ends) > 1:
                    self._ends.popitem(last=False)
        return version

    def wait_out(self, version: str) -> None:
        if (left := self._ends.get(version, 0) - time.monotonic()) > 0:
            time.sleep(left)
