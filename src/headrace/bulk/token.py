"""The secret that a client shows to the server."""

import os
import secrets
from pathlib import Path

from headrace.database import private_folder
from headrace.ledger import locked
from headrace.model.errors import keep_secret

VARIABLE = "HEADRACE_TOKEN"


def token_path(state: Path) -> Path:
    return state / "token"


def known_token(state: Path) -> str | None:
    """From the environment, or else the one that a server made in this state folder."""
    token = os.environ.get(VARIABLE, "").strip()
    if not token and token_path(state).exists():
        token = token_path(state).read_text(encoding="utf-8").strip()
    keep_secret(token)
    return token or None


def server_token(state: Path) -> str:
    with locked(state, "the token", wait=True):
        if not (token := known_token(state)):
            path = token_path(private_folder(state))
            path.touch(0o600)
            path.write_text((token := secrets.token_urlsafe(32)) + "\n")
            keep_secret(token)
    return token
