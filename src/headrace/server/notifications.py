"""Telling people when a job starts or stops failing, or holding deletions."""

import socket
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct

from headrace.config.notify import Notifier
from headrace.model.errors import describe
from headrace.server.log import log
from headrace.server.state_file import StateFile, Told

_LONGEST_WAIT = 600


class Condition(Struct):
    troubles: Mapping[str, str]
    """By kind, `failing` or `held`, what is wrong with a job."""
    last_start: float
    has_run: bool
    """Under this server."""

    def is_news(self, told: Told) -> bool:
        """Only a later run shows that a trouble is over: a crash leaves none in the ledger."""
        if self.has_run or self.last_start > told.last_start:
            return self.troubles.keys() != {*told.troubles}
        return not self.troubles.keys() <= {*told.troubles}


class Notifications:
    """Each notifier hears of each change once. One that is down hears the latest when it is up."""

    def __init__(self, state_file: StateFile) -> None:
        self.notifiers: Mapping[str, Notifier] = {}
        self._state_file = state_file
        self._sending: set[str] = set()
        self._waits: dict[str, tuple[float, float]] = {}
        """By notifier that is down: for how long, and until when, it is left alone."""

    def announce(self, conditions: Mapping[str, Condition]) -> None:
        """Takes each job's condition, and returns at once."""
        for name, notifier in self.notifiers.items():
            if name in self._sending or time.monotonic() < self._waits.get(name, (0, 0))[1]:
                continue
            told = self._state_file.saved.told.get(name, {})
            news = {
                job: now for job, now in conditions.items() if now.is_news(told.get(job, Told()))
            }
            if news:
                self._sending.add(name)
                arguments = name, notifier, news
                threading.Thread(target=self._send, args=arguments, daemon=True).start()

    def _send(self, name: str, notifier: Notifier, news: Mapping[str, Condition]) -> None:
        try:
            for job, now in news.items():
                notifier(facts := _facts(job, now.troubles))
                with self._state_file.editing() as saved:
                    saved.told.setdefault(name, {})[job] = Told([*now.troubles], now.last_start)
                log("notified", f"Told {name}: {facts['subject']}", job=job, notifier=name)
            self._waits.pop(name, None)
        except Exception as error:
            wait = min(2 * self._waits.get(name, (1, 0))[0], _LONGEST_WAIT)
            self._waits[name] = wait, time.monotonic() + wait
            message = f"Cannot tell {name}: {describe(error)}; trying again in {wait} s"
            log("not notified", message, trouble=True, notifier=name)
        finally:
            self._sending.remove(name)


def _facts(job: str, troubles: Mapping[str, str]) -> dict[str, object]:
    words = {"failing": "is failing", "held": "is holding deletions"}
    condition = " and ".join(words[kind] for kind in troubles) or "is in step again"
    subject = f"Headrace on {socket.gethostname()}: {job} {condition}"
    return {
        "job": job,
        "failing": "failing" in troubles,
        "held": "held" in troubles,
        "subject": subject,
        "text": "\n".join([subject, *troubles.values()]),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
