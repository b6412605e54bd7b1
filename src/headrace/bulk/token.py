"""The secrets that clients show to the server: one for each role."""

import hmac
import os
import secrets
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from headrace.database import private_folder
from headrace.ledger import locked
from headrace.model import ConfigError
from headrace.model.errors import keep_secret

Role: TypeAlias = Literal["admin", "search", "push", "metrics"]
ROLES: tuple[Role, ...] = get_args(Role)
VARIABLE = "HEADRACE_TOKEN"


class Tokens:
    """A server's. Each comes from the environment, or else is made once and kept in the state."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._roles: dict[bytes, Role] = {}
        for role in ROLES:
            token = server_token(state, role)
            if not (token.isascii() and token.isprintable()):
                raise ConfigError(f"the token in {self.place(role)} must be one line of ASCII")
            if (other := self._roles.setdefault(token.encode(), role)) != role:
                raise ConfigError(
                    f"{self.place(other)} and {self.place(role)} hold the same token; "
                    "give each its own"
                )

    def role(self, token: str) -> Role | None:
        shown = token.encode(errors="replace")
        matches = [role for own, role in self._roles.items() if hmac.compare_digest(shown, own)]
        return matches[0] if matches else None

    def place(self, role: Role = "admin") -> str:
        """Where an operator finds a token."""
        return _variable(role) if _from_environment(role) else str(token_path(self._state, role))


def token_path(state: Path, role: Role = "admin") -> Path:
    return state / ("token" if role == "admin" else f"{role}-token")


def known_token(state: Path, role: Role = "admin") -> str | None:
    """From the environment, or else the one that a server made in this state folder."""
    token, path = _from_environment(role), token_path(state, role)
    if not token and path.exists():
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    keep_secret(token)
    return token or None


def server_token(state: Path, role: Role = "admin") -> str:
    with locked(state, "the token", wait=True):
        if not (token := known_token(state, role)):
            path = token_path(private_folder(state), role)
            path.touch(0o600)
            path.write_text((token := secrets.token_urlsafe(32)) + "\n")
            keep_secret(token)
    return token


def _variable(role: Role) -> str:
    return VARIABLE if role == "admin" else f"HEADRACE_{role.upper()}_TOKEN"


def _from_environment(role: Role) -> str:
    return os.environ.get(_variable(role), "").strip()
