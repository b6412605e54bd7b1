"""Ingesting a second file along with a product."""

import os
from collections.abc import Mapping

from headrace.sources.staging import Product, Reject, Rule, snapshot


class Ancillary(Rule):
    """Archives `<name without extension><ending>` as a product, and notes its id under `key`."""

    def __init__(self, ending: str, product_type: str, key: str, *, required: bool) -> None:
        self.suffixes, self._type, self._key, self._required = [ending], product_type, key, required

    def __call__(self, product: Product) -> Mapping[str, str] | None:
        stem = os.path.splitext(product.filename)[0]
        other = Product(str(product.path.parent), stem + self.suffixes[0], product.archive)
        other.look([""])
        if not other.seen[""]:
            if self._required:
                raise Reject(f"it has no {self.suffixes[0]} file")
            return None
        snapshot.settle(other.location, other.seen[""])
        other.begin()
        other.resumed = True  # if the product has had to wait, this one is in already
        other.update({"ProductType": self._type})
        other.complete_metadata()
        [result] = product.archive.store([other.submission()])
        if isinstance(result, Exception):
            raise result
        return {self._key: result} if self._key else None
