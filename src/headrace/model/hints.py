"""A source's word that something may have changed."""

from msgspec import Struct


class Hint(Struct, frozen=True):
    """Where to look. It proves nothing: only the listing that follows does."""

    id: str = ""
    prefix: bool = False
    """It stands for every id that starts so."""


EVERYTHING = Hint("", prefix=True)
