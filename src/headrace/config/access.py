"""What a person may find."""

from collections.abc import Sequence
from pathlib import Path

from headrace.model import PUBLIC


def tokens_of(user: str, state: Path) -> Sequence[str]:
    return [PUBLIC, user]
