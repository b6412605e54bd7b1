"""Crawling again and again, under the control of `crawldaemon.*` calls."""

import threading
import time
from collections.abc import Callable

from headrace.oodt.rpc import Server

OPERATIONS = (
    "getAverageCrawlTime", "getMilisCrawling", "getNumCrawls", "getWaitInterval", "isRunning",
    "stop",
)  # fmt: skip
LARGEST_INT = (1 << 31) - 1


class Daemon:
    def __init__(self, host: str, port: int, wait: int) -> None:
        self._wait, self._stopped = wait, threading.Event()
        self._crawls, self._milliseconds = 0, 0.0
        methods: dict[str, Callable[[], object]] = {
            "getAverageCrawlTime": lambda: self._milliseconds / (self._crawls or 1),
            "getMilisCrawling": lambda: min(int(self._milliseconds), LARGEST_INT),
            "getNumCrawls": lambda: self._crawls,
            "getWaitInterval": lambda: self._wait,
            "isRunning": lambda: not self._stopped.is_set(),
            "stop": self._stop,
        }
        self.server = Server(host, port, {f"crawldaemon.{n}": methods[n] for n in OPERATIONS})
        self.server.daemon_threads = False  # so that `stop` is answered before the process ends

    def run(self, crawl: Callable[[], object]) -> None:
        """Returns once it is told to stop and the crawl under way has ended."""
        with self.server:
            threading.Thread(target=self.server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                while not self._stopped.is_set():
                    started = time.monotonic()
                    crawl()
                    self._milliseconds += (time.monotonic() - started) * 1000
                    self._crawls += 1
                    self._stopped.wait(self._wait)
            finally:
                self.server.shutdown()

    def _stop(self) -> bool:
        """As in OODT, the answer is whether it is still running."""
        self._stopped.set()
        return False
