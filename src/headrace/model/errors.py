"""What can go wrong, and what the engine does about it.

HeadraceError
├── ConfigError      wrong usage or configuration: nothing runs
├── Unavailable      a source, an output or the state cannot be used during this run
├── Skip             final for this version of a document: its records go
├── Retry            may pass soon: tried again, after a wait
├── Gone             the source's word that a document no longer exists
├── Forbidden        the source will not show a document: its records are closed
└── CursorExpired    a change feed cannot go on: a full listing follows

Any other exception from a plug-in is a failure: the document keeps its records and is tried again.
"""

import re
from collections.abc import Iterable

from headrace.model.text import storable

_LONGEST_MESSAGE = 1000
_SHORTEST_SECRET = 6  # hiding anything shorter would garble ordinary words and numbers
_SECRET_PARAMETER = r"(?i)([?&][\w-]*(?:key|token|secret|password|signature|sig)=)[^&\s'\"]+"
_secrets: set[str] = set()


class HeadraceError(Exception):
    """An error whose message is written for the user."""


class ConfigError(HeadraceError):
    """The configuration or the call is wrong."""


class Unavailable(HeadraceError):
    """Something is out of order, and neither waiting nor a smaller batch will help."""


class Skip(HeadraceError):
    """Leave this document out, for the given reason, until it or the configuration changes."""


class Retry(HeadraceError):
    """Try again, no sooner than `after` seconds from now."""

    def __init__(self, reason: str = "asked to try again", after: float | None = None) -> None:
        super().__init__(reason)
        self.after = None if after is None else float(after)  # headers give it as text


class Gone(HeadraceError):
    """The document no longer exists."""


class Forbidden(HeadraceError):
    """The document may exist, but the source refuses to show it."""


class CursorExpired(HeadraceError):
    """The change feed no longer reaches back to the cursor."""


def keep_secret(value: str) -> None:
    """Keep a value out of every message that Headrace stores or shows."""
    if len(value) >= _SHORTEST_SECRET:
        _secrets.add(value)


def secrets() -> frozenset[str]:
    return frozenset(_secrets)


def redact(message: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return re.sub(_SECRET_PARAMETER, r"\1***", without_passwords(message))


def without_passwords(text: str) -> str:
    """The text with the password of each URL in it hidden."""
    return re.sub(r"(://[^/\s:@]*):[^/\s]*@", r"\1:***@", text) if "@" in text else text


def describe(error: BaseException) -> str:
    """One line about an error that is safe to store and to show."""
    message, kind = str(error), type(error).__name__
    if not message:
        message = kind
    elif not isinstance(error, HeadraceError):
        message = f"{kind}: {message}"
    return storable(" ".join(redact(message).split()))[:_LONGEST_MESSAGE]


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its likely spelling, or else the choices."""
    from difflib import get_close_matches

    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"
