"""Globs over ids, as the `files` source and the `filter` step both read them."""

from collections.abc import Iterable
from typing import Any


def anchored(glob: str) -> str:
    """The glob from the root. One without a slash matches at any depth."""
    glob = glob.removesuffix("/")
    return glob.removeprefix("./").lstrip("/") if "/" in glob else f"**/{glob}"


def matcher(globs: Iterable[str]) -> Any:
    """Its `match` ignores case, and a folder's glob covers all in the folder."""
    from wcmatch.glob import BRACE, DOTGLOB, GLOBSTAR, IGNORECASE, compile

    patterns = [pattern for glob in globs for pattern in (glob, f"{glob}/**")]
    return compile(patterns, flags=GLOBSTAR | BRACE | DOTGLOB | IGNORECASE)
