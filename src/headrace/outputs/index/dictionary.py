"""The words of the index, by their first letter. They are everybody's: never show one unchecked.

Tantivy can list them at any time. A dictionary is that list written out, which is quicker to
read, and is named for the segments that it was made from: so it is right or absent.
"""

from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from headrace.outputs.index.folder import make_private, replace_file
from headrace.outputs.index.schema import WEIGHTS
from headrace.outputs.index.snapshot import Snapshot
from headrace.outputs.index.words import is_spelled, letters

_FOLDER = "spelling"
_SUFFIX = ".words"
_ALPHABETS = range(0x1100)  # Latin to Georgian


def words(snapshot: Snapshot, initial: str) -> str:
    """Those that begin with a letter, each on a line."""
    with suppress(FileNotFoundError):
        return _path(snapshot, initial).read_text("utf-8")
    return _listed(snapshot, initial)


def rebuild(snapshot: Snapshot) -> None:
    make_private(snapshot.folder / _FOLDER)
    for initial in letters(_ALPHABETS):
        if listed := _listed(snapshot, initial):
            replace_file(_path(snapshot, initial), [listed.encode()])


def drop_outdated(snapshot: Snapshot) -> None:
    for path in (snapshot.folder / _FOLDER).glob(f"*{_SUFFIX}"):
        if not path.name.startswith(_edition(snapshot)):
            path.unlink()


def _listed(snapshot: Snapshot, initial: str) -> str:
    terms = (t for field in WEIGHTS for t, _ in snapshot.searcher.terms_with_prefix(field, initial))
    return "\n".join({term for term in terms if is_spelled(term)})


def _path(snapshot: Snapshot, initial: str) -> Path:
    return snapshot.folder / _FOLDER / f"{_edition(snapshot)}-{ord(initial):x}{_SUFFIX}"


def _edition(snapshot: Snapshot) -> str:
    return xxh3_128_hexdigest("".join(sorted(s.segment_id for s in snapshot.segments)).encode())
