"""Exact vector search: the cosine with every record that passes the filters."""

from collections.abc import Iterator, Sequence

from tantivy import DocAddress, Query

from headrace.model import ConfigError
from headrace.outputs.index import vector_files
from headrace.outputs.index.schema import SCHEMA
from headrace.outputs.index.snapshot import Ranked, Snapshot

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError as error:
    raise ConfigError("vector search needs an extra: pip install 'headrace[vectors]'") from error

_ROWS = 256  # so many vectors stay in the processor's cache


def nearest(snapshot: Snapshot, vector: Sequence[float], scope: Query, depth: int) -> Ranked:
    same_size = Query.term_query(SCHEMA, "dimensions", len(vector))
    addresses = snapshot.matches(scope.and_must_match(same_size))
    if not addresses or not len(vector):
        return []
    wanted = np.asarray(vector, np.float32)
    cosines = np.empty(len(addresses), np.float32)
    with np.errstate(all="ignore"):
        wanted = wanted / np.linalg.norm(wanted)
        for places, rows in _vectors(snapshot, addresses, len(wanted)):
            # Unlike a matrix product, einsum gives a row the same result wherever it stands.
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            cosines[places] = np.einsum("ij,j->i", rows, wanted) / lengths
    usable = np.flatnonzero(np.isfinite(cosines))  # a vector of zeros points nowhere
    best = usable[np.argsort(-cosines[usable], kind="stable")[:depth]]
    return [(float(cosines[place]), addresses[place]) for place in best]


def _vectors(
    snapshot: Snapshot, addresses: list[DocAddress], size: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """The vectors at the addresses, a few at a time, with their places in that list."""
    segments = np.array([address.segment_ord for address in addresses])
    docs = np.array([address.doc for address in addresses])
    for segment in range(len(snapshot.segments)):
        places = np.flatnonzero(segments == segment)
        if not len(places):
            continue
        batches = np.split(places, range(_ROWS, len(places), _ROWS))
        if mapped := _map(snapshot, segment):
            numbers, starts = mapped
            rows = np.lib.stride_tricks.sliding_window_view(numbers, size)
            yield from ((batch, rows[starts[docs[batch]]]) for batch in batches)
        else:
            for batch in batches:
                stored = (vector_files.stored_vector(snapshot, addresses[at]) for at in batch)
                yield batch, np.frombuffer(b"".join(stored), np.float32).reshape(-1, size)


def _map(snapshot: Snapshot, segment: int) -> tuple[NDArray[np.float32], NDArray[np.intp]] | None:
    """The numbers in a segment's file and where each record's begin, if the file is whole."""
    try:
        content = np.memmap(vector_files.path_of(snapshot, segment), np.float32, mode="r")
    except (OSError, ValueError):
        return None
    count = snapshot.segments[segment].max_doc
    sizes = np.asarray(content[:count]).view(np.uint32).astype(np.intp)
    if len(content) != count + sizes.sum():
        return None
    return np.asarray(content[count:]), sizes.cumsum() - sizes
