"""Asking again for some known pages, without a crawl."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

from headrace.model import Item, Ref, Skip
from headrace.sources.web.crawl import Troubled
from headrace.sources.web.memory import Memory
from headrace.sources.web.visits import Visitor


def recheck(visitor: Visitor, file: Path, urls: Iterable[str], threads: int) -> Iterator[Item]:
    """A page that is gone, has moved or fails is left out, which brings a crawl."""
    stream = iter(urls)
    with closing(Memory(file, write=False)) as memory, ThreadPoolExecutor(threads) as pool:
        while some := list(islice(stream, threads)):
            known = list(map(memory.recall, some))
            for url, old, visit in zip(
                some, known, pool.map(visitor.visit, some, known), strict=True
            ):
                memo = visit.memo
                if isinstance(visit.error, Skip):
                    reason = str(visit.error)
                    yield Troubled(url, reason, url=url, kind=Skip, reason=reason)
                elif visit.url != url or not (old and memo) or memo.canonical != old.canonical:
                    return
                elif memo.version is not None:
                    yield visit.document or Ref(
                        url, memo.version or None, memo.size, memo.type, url=url
                    )
