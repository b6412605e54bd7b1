"""The folders, files and security descriptors of one share."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from smbprotocol.header import NtStatus

from headrace.model import Gone, HeadraceError
from headrace.sources.smb import messages as smb
from headrace.sources.smb.session import Refusal, Session

_READING = smb.READ_DATA | smb.READ_ATTRIBUTES
_READS_AHEAD = 4
_CREDIT = 1 << 16
_ENDS = (NtStatus.STATUS_NO_MORE_FILES, NtStatus.STATUS_END_OF_FILE)


class Share:
    """Paths are below the share's root, with `/`."""

    def __init__(self, session: Session, name: str) -> None:
        self.session = session
        self._number = session.enter(name)

    def close(self) -> None:
        self.session.close()

    def entries(self, path: str, pattern: str = "*") -> list[smb.Listed]:
        found: list[smb.Listed] = []
        # Once the folder is open, "no such file" means that nothing matches.
        with self.opened(path, _READING, smb.FOLDER) as handle, suppress(Gone):
            while answer := self._unless_ended(self.send(smb.query_folder(handle, pattern))):
                found += smb.entries_in(smb.info_in(answer))
        if not found:  # Samba lists a folder that may be read but not entered as empty
            with suppress(Gone):
                self._facts(path + "x")
        return found

    def download(self, path: str, size: int, sink: IO[bytes]) -> smb.Facts:
        """Copy so many bytes, and tell what the file is like afterwards."""
        if size:  # Samba shows a pipe as an empty file, and opening it might block
            with self.opened(path, _READING, smb.FILE) as handle:
                self._copy(handle, size, sink)
        return self._facts(path)  # by name, since Samba keeps the times of an open file still

    def descriptors(self, paths: Sequence[str]) -> list[bytes | HeadraceError]:
        """All are asked for before the first answer is awaited."""
        query, close = smb.query_security(smb.CHAINED), smb.close(smb.CHAINED)
        chains = [
            self.session.send(self._number, [smb.create(path, smb.READ_CONTROL), query, close])
            for path in paths
        ]
        return [self._descriptor(*map(self._outcome, chain)) for chain in chains]

    @contextmanager
    def opened(self, path: str, access: int, kind: int = 0) -> Iterator[bytes]:
        handle = smb.handle_in(self.ask(smb.create(path, access, kind)))
        try:
            yield handle
        finally:
            self._outcome(self.send(smb.close(handle)))

    def ask(self, message: Any) -> bytes:
        return self.session.receive(self.send(message))

    def send(self, message: Any, credits: int = 1) -> Any:
        return self.session.send(self._number, [message], credits)[0]

    def _copy(self, handle: bytes, size: int, sink: IO[bytes]) -> None:
        step = self.session.largest_read
        reads: deque[Any] = deque()
        for offset in range(0, size, step):
            length = min(step, size - offset)
            reads.append(self.send(smb.read(handle, offset, length), -(-length // _CREDIT)))
            while len(reads) >= _READS_AHEAD or (reads and offset + length == size):
                if answer := self._unless_ended(reads.popleft()):
                    sink.write(smb.data_in(answer))

    def _facts(self, path: str) -> smb.Facts:
        chain = [smb.create(path, smb.READ_ATTRIBUTES), smb.close(smb.CHAINED)]
        created, _ = map(self._outcome, self.session.send(self._number, chain))
        if isinstance(created, HeadraceError):
            raise created
        return smb.facts_in(created)

    def _descriptor(self, *outcomes: bytes | HeadraceError) -> bytes | HeadraceError:
        created, info, closed = outcomes
        if not isinstance(created, bytes):
            return created
        if not isinstance(closed, bytes):  # some servers fail the rest of a chain
            self._outcome(self.send(smb.close(smb.handle_in(created))))
        return smb.info_in(info) if isinstance(info, bytes) else info

    def _outcome(self, request: Any) -> bytes | HeadraceError:
        try:
            return self.session.receive(request)
        except HeadraceError as error:
            return error

    def _unless_ended(self, request: Any) -> bytes:
        try:
            return self.session.receive(request)
        except Refusal as refusal:
            if refusal.status not in _ENDS:
                raise
            return b""
