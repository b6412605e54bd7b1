"""Rules that give a product its metadata."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from headrace.model import ConfigError
from headrace.sources.staging.errors import Reject, Unclaimed, Wait
from headrace.sources.staging.met import read_metadata
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import Rule, dotted, filled


class Sidecar(Rule):
    """Reads `<product><suffix>`, as `.met` XML or as JSON. The product waits until it is there."""

    def __init__(self, suffix: str = ".met", *, optional: bool = False) -> None:
        self.suffixes, self._optional = [dotted(suffix)], optional

    def __call__(self, product: Product) -> Mapping[str, Any] | None:
        [suffix] = self.suffixes
        if content := product.sidecar(suffix):
            return read_metadata(content, product.location + suffix)
        if content is not None:
            raise Wait(f"its {suffix} file is empty")
        if not self._optional:
            raise Unclaimed(f"it has no {suffix} file")
        return None


class Pattern(Rule):
    """The named groups of a regular expression, which must match the whole file name."""

    def __init__(self, regex: str, *, optional: bool = False) -> None:
        try:
            self._regex, self._optional = re.compile(regex), optional
        except re.error as error:
            raise ConfigError(f"{regex!r} is not a regular expression: {error}") from None

    def __call__(self, product: Product) -> Mapping[str, Any] | None:
        if match := self._regex.fullmatch(product.filename):
            return {key: value for key, value in match.groupdict().items() if value is not None}
        if not self._optional:
            raise Reject(f"its name does not match {self._regex.pattern}")
        return None


class Set(Rule):
    """Sets keys. Text may hold placeholders."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __call__(self, product: Product) -> Mapping[str, Any]:
        return {
            key: filled(value, product) if isinstance(value, str) else value
            for key, value in self._values.items()
        }


class FileFacts(Rule):
    """What the file system knows: `MimeType` and `FileModified`."""

    def __call__(self, product: Product) -> Mapping[str, Any]:
        modified = datetime.fromtimestamp(product.seen[""][""].modified_ns // 10**9, UTC)
        return {"MimeType": product.type or "application/octet-stream", "FileModified": modified}


class Rename(Rule):
    """A naming convention: the product's name in the archive. Staging keeps the old one."""

    def __init__(self, to: str) -> None:
        self._template = to

    def __call__(self, product: Product) -> Mapping[str, Any]:
        return dict.fromkeys(("Filename", "ProductName"), filled(self._template, product))
