"""The files of a Windows share, with their permissions."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING

from headrace.model import (
    NOBODY,
    ConfigError,
    Context,
    Document,
    Forbidden,
    Gone,
    HeadraceError,
    Item,
    Notice,
    Ref,
    Retry,
    Unavailable,
)
from headrace.model.errors import keep_secret
from headrace.model.extras import need_extra
from headrace.sources.remote.address import address
from headrace.sources.remote.link import Link
from headrace.sources.remote.source import mark_of, quoted, size_of, version
from headrace.sources.remote.tree import Entry, RemoteTree, Task

if TYPE_CHECKING:
    from headrace.sources.smb.messages import Facts
    from headrace.sources.smb.share import Share

_EXAMPLE = "smb://host/share/folder"
_BATCH = 32
_HIDDEN, _FOLDER, _REPARSE_POINT = 0x2, 0x10, 0x400
_LINK_TAG, _DFS_TAG = 0x20000000, 0x8000000A
_SECOND, _BEFORE_1970 = 10_000_000, 11_644_473_600
_COARSE_TICK = 2  # FAT's


class Smb(RemoteTree):
    """Links and junctions are never followed. Permissions are read by every listing."""

    def __init__(
        self,
        url: str,
        user: str | None = None,
        password: str | None = None,
        permissions: bool = True,
        share_permissions: bool = True,
        folder_permissions: bool = True,
        everyone: Sequence[str] = (),
        include: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        hidden: bool = False,
        timeout: float = 30,
    ) -> None:
        need_extra("smb", "the smb source", "smbprotocol")
        if url.startswith(("\\\\", "//")):  # as Windows spells it
            url = "smb:" + url.replace("\\", "/").replace("%", "%25")
        self._at = at = address(url, _EXAMPLE)
        if not at.names:
            raise ConfigError(f"the url needs a share, as in {_EXAMPLE}")
        self._share, self._root = at.names[0], "".join(f"{name}/" for name in at.names[1:])
        root = at.origin + quoted(f"/{self._share}/{self._root}")
        super().__init__(root, include, exclude, hidden, timeout)
        self._user = user or (at.user and at.user.replace(";", "\\")) or os.environ.get("SMB_USER")
        self._password = password or at.password or os.environ.get("SMB_PASSWORD")
        keep_secret(self._password or "")
        self._hidden, self._everyone = hidden, everyone
        self._of_files, self._of_folders = permissions, folder_permissions
        self._of_share = permissions and share_permissions

    def open(self, context: Context) -> None:
        from headrace.sources.smb.permissions import Permissions

        super().open(context)
        self._link = Link(self._connect)
        self._permissions = Permissions(self._link, self._everyone, traverse=self._of_folders)
        self._notices: list[Notice] = []
        try:
            if self._of_share:
                self._permissions.read_share(self._share)
        except (Retry, Unavailable):
            raise
        except HeadraceError as error:
            message = (
                f"cannot read the share's own permissions ({error}), so nobody finds its files; "
                "if Get-SmbShareAccess, or Samba's sharesec --view, shows that it admits everyone, "
                "set share_permissions = false; or else use an administrator's account"
            )
            self._notices.append(Notice(message, problem=True))

    def close(self) -> None:
        self._link.close()

    def scan(self, checkpoint: None) -> Iterator[Item]:
        yield from self._notices
        yield from super().scan(checkpoint)

    def fetch(self, ref: Ref) -> Document:
        document = super().fetch(ref)
        if self._of_files and document.version != ref.version:  # not the file that was listed
            folder, slash, name = (self._root + ref.id).rpartition("/")
            [access] = self._permissions.of(folder + slash, [name])
            if isinstance(access, HeadraceError):
                raise access
            document.access = access
        return document

    def _connect(self) -> "Share":
        from headrace.sources.smb.session import Session
        from headrace.sources.smb.share import Share

        at = self._at
        session = Session(at.host, at.port or 445, self._user, self._password, self._timeout)
        try:
            return Share(session, self._share)
        except Exception as error:
            session.close()
            if isinstance(error, Forbidden):
                raise Forbidden(f"the account may not use the share '{self._share}'") from error
            raise

    def _entries(self, folder: str, pattern: str = "*") -> list[Entry]:
        with self._link.connected() as share:
            listed = share.entries(self._root + folder, pattern)
        entries = []
        for name, facts, attributes, tag, number in listed:
            # Other reparse points are ordinary files that are deduplicated or kept elsewhere.
            link = attributes & _REPARSE_POINT and (tag & _LINK_TAG or tag == _DFS_TAG)
            if name in (".", "..") or not (link or (attributes & _HIDDEN and not self._hidden)):
                found = None if attributes & _FOLDER else self._stamped(facts, str(number))
                entries.append(Entry(name, found, number))
        return entries

    def _listed(self, refs: list[Ref]) -> Iterable[Item | Task]:
        if not self._of_files:
            return refs
        return [
            partial(self._with_access, refs[n : n + _BATCH]) for n in range(0, len(refs), _BATCH)
        ]

    def _with_access(self, refs: list[Ref]) -> Iterator[Item]:
        folder, slash, _ = (self._root + refs[0].id).rpartition("/")
        found = self._permissions.of(folder + slash, [ref.id.rpartition("/")[2] for ref in refs])
        for ref, access in zip(refs, found, strict=True):
            if not isinstance(access, HeadraceError):
                yield Ref(ref.id, ref.version, access=access)
            elif not isinstance(access, Gone):
                yield Ref(ref.id, ref.version, access=NOBODY)
                yield Notice(f"cannot read the permissions of '{ref.id}': {access}", problem=True)

    def _version(self, id: str) -> str:
        folder, slash, name = id.rpartition("/")
        for entry in self._entries(folder + slash, name):
            if entry.name == name and entry.version:
                return entry.version
        raise Gone

    def _download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        self._ticks.wait_out(expected)
        with self._link.connected() as share:
            facts = share.download(self._root + id, size_of(expected), sink)
        found = self._stamped(facts, mark_of(expected).rpartition(".")[2])
        if found == expected and sink.tell() != facts.size:
            raise HeadraceError("the server sent less than the file's size")
        return found

    def _stamped(self, facts: "Facts", number: str) -> str:
        """The file's number tells a replacement that keeps the size and the times."""
        written, changed = (time // _SECOND - _BEFORE_1970 for time in facts[:2])
        found = version(facts.size, written, f"{facts.written}.{facts.changed}.{number}")
        tick = 0 if facts.written % _SECOND else _COARSE_TICK
        return self._ticks.note(found, max(written, changed), tick)
