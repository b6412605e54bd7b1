"""One pass over a staging area.

A product is *accepted* once its rules pass, *archived* once its copy is durable and checked, and
only then meets its success actions. The journal hears of each stage before the next begins, so a
later pass takes up where this one stopped, and does not judge an archived product again.
"""

import os
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from headrace.model.errors import describe
from headrace.model.text import escape
from headrace.sources.staging.area import Area
from headrace.sources.staging.errors import Changed, Reject, Unclaimed, Wait
from headrace.sources.staging.own import holds_own
from headrace.sources.staging.policy import Policy
from headrace.sources.staging.product import Product
from headrace.sources.staging.rule import apply, name_of
from headrace.sources.staging.tidying import finish_deletions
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
            path: self._product(path).restore(entry)
            for path, entry in catalogue.journal(self._journal).items()
        }
        self._batch: list[Product] = []
        self._names: set[str] = set()
        self._bytes = 0
        self._announced = {each.id for each in self._known.values() if each.stage == "archived"}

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
                self._judge(self._product(path))
        self._flush()

    def _product(self, path: str) -> Product:
        return Product(self._area.root, path, self._repository, self._policy.late_suffixes)

    def _resume(self) -> set[str]:
        """Finish what the journal holds. Returns the paths that are not to be judged again."""
        stale, refreshed, unsure, due, rejudged = [], [], [], [], set()
        for path, product in self._known.items():
            seen = product.seen
            try:
                there = "" in product.confirm()
            except Changed:
                self._abandon(product)
                stale.append(product)
                continue
            except Exception as error:
                self._held_back(product, error, describe(error))
                continue
            if product.seen is not seen:
                refreshed.append(product)
            outstanding = self._policy.outstanding(product)
            if there and product.stage == "rejected" and (product.untouched() or not outstanding):
                rejudged.add(path)  # the rules may have been mended
            elif there and product.stage == "accepted":
                unsure.append(product)
            elif outstanding:
                if there and product.stage == "archived":
                    product.stage = "accepted"  # its copy is checked again before anything goes
                due.append(product)
            elif not there:
                stale.append(product)
        self._note(product for product in refreshed if product.stage != "accepted")
        answers = self._repository.holding([p.submission() for p in unsure]) if unsure else []
        for product, answer in zip(unsure, answers, strict=True):
            if isinstance(answer, Exception) and not isinstance(answer, Reject):
                self._held_back(product, answer, describe(answer))
            else:  # what never got in must pass today's rules
                (due if isinstance(answer, str) else stale).append(product)
        self._note(stale, forget=True)
        for product in due:
            self._add(product)
        self._flush()
        return self._known.keys() - rejudged

    def _abandon(self, product: Product) -> None:
        """Another file has its name, and any of its actions might hit that one instead."""
        try:
            finish_deletions(product)
        except OSError as error:
            self._failed(product.relative, error)
        actions = (action for _, action in self._policy.outstanding(product))
        if lost := [name_of(each) for each in actions if not getattr(each, "removes", False)]:
            reason = f"an earlier file of this name was replaced before {', '.join(lost)} ran"
            self._tell(Outcome(product.relative, "failed", reason))

    def _held_back(self, product: Product, error: Exception, reason: str) -> None:
        fate: Fate = "waiting" if isinstance(error, Wait) else "failed"
        self._tell(Outcome(product.relative, fate, reason))

    def _judge(self, product: Product) -> None:
        try:
            product.look(("", *self._policy.suffixes))
        except OSError as error:
            self._failed(product.relative, error)
            return
        if not product.seen[""]:
            return
        if product.is_folder and holds_own(product.location, product.seen[""]):
            self._stopped(product, Unclaimed("it holds an archive, or other files of Headrace's"))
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
        for product in settled:
            self._announce(product)
        if acting := [product for product in settled if self._policy.outstanding(product)]:
            finished = [product for product in acting if self._act(product)]
            self._flush_folders(acting)
            gone = {product for product in finished if not os.path.lexists(product.location)}
            self._note(gone, forget=True)
            self._note(product for product in acting if product not in gone)

    def _store(self, products: list[Product]) -> None:
        results = self._repository.store([product.submission() for product in products])
        for product, result in zip(products, results, strict=True):
            if isinstance(result, str):
                product.id, product.stage = result, "archived"
            else:
                self._stopped(product, result)
        self._note(product for product in products if product.stage != "accepted")

    def _announce(self, product: Product) -> None:
        if product.stage == "rejected":
            self._tell(Outcome(product.relative, "rejected", product.reason))
        elif not (product.resumed and product.id in self._announced):
            self._tell(Outcome(product.relative, "ingested", id=product.id))

    def _act(self, product: Product) -> bool:
        """Run its actions in order. One that fails holds back the rest until the next pass."""
        suspect = ""
        for key, action in self._policy.outstanding(product):
            try:
                apply([action], product)
            except Changed as error:  # the next pass judges it afresh
                if suspect:  # which, if an action is the cause, would go on for ever unnoticed
                    reason = f"it or a sidecar changed while the action {suspect} ran"
                    self._tell(Outcome(product.relative, "failed", reason))
                else:
                    self._held_back(product, error, describe(error))
                return False
            except Exception as error:
                reason = f"the action {name_of(action)} is outstanding: {describe(error)}"
                self._held_back(product, error, reason)
                return False
            product.done.append(key)
            if not getattr(action, "repeatable", False):
                suspect = name_of(action)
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
