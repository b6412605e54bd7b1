"""The server's log: each entry is a sentence for people, with facts for programs."""

import logging

_log = logging.getLogger("headrace")


def log(event: str, message: str, *, trouble: bool = False, **facts: object) -> None:
    level = logging.WARNING if trouble else logging.INFO
    _log.log(level, "%s", message, extra={"facts": {"event": event, **facts}})
