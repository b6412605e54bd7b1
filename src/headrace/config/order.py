"""The order in which jobs are synced."""

from collections.abc import Iterable

from headrace.config.job import Job
from headrace.config.replay import stores
from headrace.sources.collection import CollectionSource


def storers_first(jobs: Iterable[Job]) -> list[Job]:
    """A job that reads a collection follows those that write it, or it would lag a sync behind."""
    waiting, ordered = list(jobs), list[Job]()
    while waiting:
        ready = (job for job in waiting if not any(_feeds(other, job) for other in waiting))
        ordered.append(job := next(ready, waiting[0]))  # a circle stays as it was given
        waiting.remove(job)
    return ordered


def _feeds(writer: Job, reader: Job) -> bool:
    source = reader.source
    if writer is reader or not isinstance(source, CollectionSource):
        return False
    return source.name in stores(writer)
