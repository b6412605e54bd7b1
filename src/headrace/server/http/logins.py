"""Who a bearer token stands for. Browsers get tokens of their own, which run out."""

import secrets
import time
from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal, TypeAlias

from msgspec import Struct

from headrace.bulk.token import Role, Tokens

Bearer: TypeAlias = Role | Literal["invited"]
"""Whoever has the login link is invited, and can do nothing but trade it for a session."""

_INVITATION_SECONDS = 15 * 60
_SESSION_SECONDS = 7 * 24 * 3600
_MOST_PASSES = 1000


class Session(Struct):
    token: str
    expires: datetime


class Logins:
    """Sessions are no cookies, which a browser would also send to every other port of the host."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._passes: dict[bytes, tuple[Bearer, float]] = {}

    def bearer(self, token: str) -> Bearer | None:
        if role := self._tokens.role(token):
            return role
        bearer, expires = self._passes.get(_digest(token), (None, 0))
        return bearer if time.time() < expires else None

    def invite(self) -> str:
        return self._issue("invited", time.time() + _INVITATION_SECONDS)

    def begin(self, token: str) -> Session:
        """It uses up an invitation. A session can replace itself, but not last longer for it."""
        bearer, expires = self._passes.pop(_digest(token), (None, 0))
        if bearer != "admin":
            expires = time.time() + _SESSION_SECONDS
        return Session(self._issue("admin", expires), datetime.fromtimestamp(expires, UTC))

    def end(self, token: str) -> None:
        self._passes.pop(_digest(token), None)

    def _issue(self, bearer: Bearer, expires: float) -> str:
        if len(self._passes) >= _MOST_PASSES:
            del self._passes[next(iter(self._passes))]
        token = secrets.token_urlsafe(32)
        self._passes[_digest(token)] = bearer, expires
        return token


def _digest(token: str) -> bytes:
    """So that the time of a look-up tells nothing of a token."""
    return sha256(token.encode()).digest()
