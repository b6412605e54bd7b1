"""Who may read a file: the share, the folders on the way and the file itself must all agree."""

from collections.abc import Sequence
from functools import lru_cache

from headrace.model import NOBODY, Access, Gone, HeadraceError
from headrace.model.access import Acl
from headrace.model.posix import ANYONE, behind
from headrace.sources.remote.link import Link
from headrace.sources.smb.security import READ, TRAVERSE, holders
from headrace.sources.smb.service import share_descriptor
from headrace.sources.smb.share import Share

_Levels = tuple[Acl, ...]


class Permissions:
    """Lasts for one sync. Nothing tells of a change, so the next must read them all again."""

    def __init__(self, link: Link[Share], everyone: Sequence[str], *, traverse: bool) -> None:
        self._link, self._everyone, self._traverse = link, everyone, traverse
        self._share = ANYONE
        self._way = lru_cache(4096)(self._way_to)
        self._readers = lru_cache(4096)(self._readers_of)

    def read_share(self, name: str) -> None:
        """If this raises, nobody is let in."""
        self._share = Acl([])
        with self._link.connected() as share:
            descriptor = share_descriptor(share.session, name)
        self._share = holders(descriptor, READ, self._everyone)

    def of(self, folder: str, names: Sequence[str]) -> list[Access | HeadraceError]:
        """For some files of one folder."""
        way = self._way(folder)
        if isinstance(way, HeadraceError):
            return [way] * len(names)
        with self._link.connected() as share:
            found = share.descriptors([folder + name for name in names])
        return [self._readers(way, d) if isinstance(d, bytes) else d for d in found]

    def _way_to(self, folder: str) -> _Levels | HeadraceError:
        if not self._traverse:
            return (self._share,)
        parent, slash, _ = folder[:-1].rpartition("/")
        above = self._way(parent + slash) if folder else (self._share,)
        if isinstance(above, HeadraceError):
            return above
        with self._link.connected() as share:
            [descriptor] = share.descriptors([folder])
        if isinstance(descriptor, bytes):
            level = holders(descriptor, TRAVERSE, self._everyone)
            return above if level in above else (*above, level)
        if isinstance(descriptor, Gone):
            return descriptor
        return HeadraceError(f"{descriptor} for the folder '{folder or '/'}'")

    def _readers_of(self, way: _Levels, descriptor: bytes) -> Access:
        return behind(way, holders(descriptor, READ, self._everyone)) if all(way) else NOBODY
