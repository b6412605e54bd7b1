"""Reading large pages in worker processes, so that one which needs too much harms only itself."""

import os
from queue import LifoQueue

from headrace.engine.process.sandbox import Crash, Sandbox
from headrace.model import HeadraceError
from headrace.model.plugins import Limits
from headrace.sources.web import markup

_HARMLESS = 64 << 10  # bytes; no such page takes long, and the hand-over would cost a third more


class Parsers:
    """Threads share it. A process starts only when all the others are busy."""

    def __init__(self, agent: str, select: str | None, limits: Limits, threads: int) -> None:
        self._settings = agent, select
        self._sandboxes = [Sandbox(limits) for _ in range(min(threads, os.cpu_count() or 1))]
        self._free: LifoQueue[Sandbox] = LifoQueue()
        for sandbox in self._sandboxes:
            self._free.put(sandbox)

    def read(self, data: bytes, url: str, charset: str | None) -> markup.Page:
        if len(data) <= _HARMLESS:
            return _read(self._settings, (data, url, charset))
        sandbox = self._free.get()
        try:
            return sandbox.run(_read, self._settings, (data, url, charset))
        except Crash as crash:
            raise HeadraceError(f"its HTML cannot be read: {crash}") from crash
        finally:
            self._free.put(sandbox)

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()


def _read(settings: tuple[str, str | None], page: tuple[bytes, str, str | None]) -> markup.Page:
    return markup.read(*page, *settings)
