"""One pass over a staging area.

A product is *accepted* once its rules pass, *archived* once its copy is durable and checked, and
only then meets its success actions. The journal hears of each stage before the next begins, so a
later pass takes up where this one stopped, and does not judge the product again.
"""

import os
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from headrace.model.errors import describe
from headrace.model.text import escape
from headrace.sources.staging.area import Area
from headrace.sources.staging.errors import Changed, Reject, Unclaimed, Wait
from headrace.sources.staging.policy import Policy
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import apply, name_of
from headrace.sources.staging.xml import Malformed
from headrace.store import disk
from headrace.store.archive import Repository
from headrace.store.archive.catalogue import Catalogue

_BATCH_PRODUCTS = 2000
_BATCH_BYTES = 256 << 20

Fate = Literal["ingested", "waiting", "rejected", "failed", "passed", "found"]


class Outcome(Struct, gc=False):
    """What became of a product. `passed` stopped short of the ingest; `found` is a dry run's."""

    path: str
    fate: Fate
    reason: str = ""
    id: str = ""


class Crawl:
    def __init__(
        self,
        area: Area,
        policy: Policy,
        catalogue: Catalogue,
        repository: Repository,
        tell: Callable[[Outcome], None],
        *,
        ingest: bool,
    ) -> None:
        self._area, self._policy, self._catalogue = area, policy, catalogue
        self._repository, self._tell, self._ingest = repository, tell, ingest
        self._journal = escape(repository.address + area.root)
        self._known = {
            path: Product(area.root, path, repository).restore(entry)
            for path, entry in catalogue.journal(self._journal).items()
        }
        self._batch: list[Product] = []
        self._names: set[str] = set()
        self._bytes = 0

    def preview(self) -> None:
        """Runs no rule, since any of them might change something."""
        for path in self._area.candidates(self._policy.suffixes, self._failed):
            known = self._known.get(path)
            if not (known and known.stage == "archived" and known.still_there()):
                self._tell(Outcome(path, "found"))

    def run(self) -> None:
        busy = self._resume() if self._ingest else set()
        for path in self._area.candidates(self._policy.suffixes, self._failed):
            if path not in busy:
                self._judge(Product(self._area.root, path, self._repository))
        self._flush()

    def _resume(self) -> set[str]:
        """Finish what the journal holds. Returns the paths that are not to be judged again."""
        stale, rejudged = [], set()
        for path, product in list(self._known.items()):
            try:
                there = product.still_there()
            except OSError as error:
                self._failed(path, error)
                continue
            outstanding = self._policy.outstanding(product)
            if there and product.stage == "rejected" and (product.untouched() or not outstanding):
                rejudged.add(path)  # the rules may have been mended
            elif outstanding or (there and product.stage == "accepted"):
                if there and product.stage == "archived":
                    product.stage = "accepted"  # its copy is checked again before anything goes
                self._add(product)
            elif not there:
                stale.append(product)
        self._note(stale, forget=True)
        self._flush()
        return self._known.keys() - rejudged

    def _judge(self, product: Product) -> None:
        try:
            product.look(("", *self._policy.suffixes))
        except OSError as error:
            self._failed(product.relative, error)
            return
        if not product.seen[""]:
            return
        product.begin()
        # The archive can say whether a name is taken only once the batch that holds it is in.
        if product.filename in self._names:
            self._flush()
        if self._passes(self._policy.describe, product):
            if product.name in self._names:
                self._flush()
            if self._passes(self._policy.admit, product):
                product.stage = "accepted"
        if product.stage == "new":
            return
        if self._ingest:
            self._add(product)
        else:
            fate: Fate = "passed" if product.stage == "accepted" else "rejected"
            self._tell(Outcome(product.relative, fate, product.reason))

    def _passes(self, rules: Callable[[Product], None], product: Product) -> bool:
        try:
            rules(product)
        except Exception as error:
            self._stopped(product, error)
            return False
        return True

    def _stopped(self, product: Product, error: Exception) -> None:
        if isinstance(error, Reject | Malformed):
            product.stage, product.reason = "rejected", describe(error)
            earlier = self._known.get(product.relative)
            if earlier and earlier.stage == "rejected" and earlier.seen[""] == product.seen[""]:
                # Nobody needs to hear of it at every pass.
                product.done, product.token = earlier.done, earlier.token
        elif isinstance(error, Wait):
            self._tell(Outcome(product.relative, "waiting", describe(error)))
            if isinstance(error, Unclaimed) and product.is_folder:
                self._area.descend(product.relative)
        else:
            self._failed(product.relative, error)

    def _failed(self, path: str, error: Exception) -> None:
        self._tell(Outcome(path, "failed", describe(error)))

    def _add(self, product: Product) -> None:
        self._batch.append(product)
        self._names.add(product.name)
        self._bytes += product.size
        if len(self._batch) >= _BATCH_PRODUCTS or self._bytes >= _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        batch, self._batch, self._names, self._bytes = self._batch, [], set(), 0
        self._note(product for product in batch if not product.resumed)
        if accepted := [product for product in batch if product.stage == "accepted"]:
            self._store(accepted)
        settled = [product for product in batch if product.stage != "accepted"]
        finished = [product for product in settled if self._act(product)]
        if settled:
            self._flush_folders(settled)
        gone = {product for product in finished if not product.still_there()}
        self._note(gone, forget=True)
        self._note(product for product in settled if product not in gone)

    def _store(self, products: list[Product]) -> None:
        results = self._repository.store([product.submission() for product in products])
        for product, result in zip(products, results, strict=True):
            if isinstance(result, str):
                product.id, product.stage = result, "archived"
            else:
                self._stopped(product, result)
        self._note(product for product in products if product.stage != "accepted")

    def _act(self, product: Product) -> bool:
        """Run its actions in order. One that fails holds back the rest until the next pass."""
        if product.stage == "archived":
            self._tell(Outcome(product.relative, "ingested", id=product.id))
        else:
            self._tell(Outcome(product.relative, "rejected", product.reason))
        for key, action in self._policy.outstanding(product):
            try:
                apply([action], product)
            except Changed as error:  # the next pass judges it afresh
                self._tell(Outcome(product.relative, "waiting", describe(error)))
            except Exception as error:
                fate: Fate = "waiting" if isinstance(error, Wait) else "failed"
                reason = f"the action {name_of(action)} is outstanding: {describe(error)}"
                self._tell(Outcome(product.relative, fate, reason))
                return False
            product.done.append(key)
            if not getattr(action, "repeatable", False):
                self._flush_folders([product])
                self._note([product])
        return True

    def _flush_folders(self, products: list[Product]) -> None:
        """Deletions and moves must last before the journal calls them done."""
        folders = {product.location.rpartition("/")[0] for product in products}
        disk.flush(list(filter(os.path.isdir, folders)))

    def _note(self, products: Iterable[Product], *, forget: bool = False) -> None:
        if entries := {each.relative: None if forget else each.entry() for each in products}:
            self._catalogue.note(self._journal, entries)
        if forget:
            for path in entries:
                self._known.pop(path, None)
