"""Rules that say no. As preconditions they make a product wait; later they reject it."""

import hashlib

from headrace.model import ConfigError
from headrace.model.errors import suggest
from headrace.sources.staging import snapshot
from headrace.sources.staging.errors import Reject, Wait
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule, dotted

_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")


class Unique(Rule):
    """No product of its name has been ingested."""

    def __call__(self, product: Product) -> None:
        if product.archive.has(product.name):
            raise Reject("a product of that name has already been ingested")


class Size(Rule):
    """Its size in bytes is within bounds."""

    def __init__(self, least: int = 1, most: int | None = None) -> None:
        self._least, self._most = least, most

    def __call__(self, product: Product) -> None:
        if product.size < self._least:
            raise Reject("it is empty" if self._least == 1 else f"it is under {self._least} bytes")
        if self._most is not None and product.size > self._most:
            raise Reject(f"it is over {self._most} bytes")


class HasSidecar(Rule):
    """The file `<product><suffix>` exists, as a marker such as `.done` may."""

    def __init__(self, suffix: str = ".met") -> None:
        self.suffixes = [dotted(suffix)]

    def __call__(self, product: Product) -> None:
        if not product.seen[self.suffixes[0]]:
            raise Reject(f"it has no {self.suffixes[0]} file")


class Quiet(Rule):
    """Neither it nor a sidecar has changed for some seconds."""

    def __init__(self, seconds: float = 60) -> None:
        self._seconds = seconds

    def __call__(self, product: Product) -> None:
        if min(snapshot.age(seen) for seen in product.seen.values() if seen) < self._seconds:
            raise Wait(f"it changed less than {self._seconds:g} s ago")


class Checksum(Rule):
    """It matches the checksum under a key of its metadata, or else in `<product>.<algorithm>`."""

    def __init__(
        self, algorithm: str = "sha256", *, key: str | None = None, suffix: str | None = None
    ) -> None:
        if algorithm not in _ALGORITHMS:
            raise ConfigError(f"unknown algorithm '{algorithm}'; {suggest(algorithm, _ALGORITHMS)}")
        self._algorithm, self._key = algorithm, key
        self.suffixes = [] if key else [dotted(suffix or algorithm)]

    def __call__(self, product: Product) -> None:
        if self._key:
            if not (stated := product.first(self._key)):
                raise Reject(f"it has no {self._key} in its metadata")
        elif content := product.sidecar(self.suffixes[0]):
            stated = content.replace(b"\0", b"").decode("latin-1")  # PowerShell writes UTF-16
        else:
            raise Wait(f"it has no {self.suffixes[0]} file")
        digest = hashlib.new(self._algorithm, usedforsecurity=False)
        for piece in product.pieces():
            digest.update(piece)
        if digest.hexdigest() not in stated.lower():  # tools put the file's name before or after
            raise Reject(f"it does not match its {self._algorithm} checksum")
