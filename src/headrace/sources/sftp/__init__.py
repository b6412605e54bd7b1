"""The files below a folder of an SFTP server."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO

from headrace.model import Context
from headrace.model.errors import keep_secret
from headrace.model.extras import need_extra
from headrace.sources.remote.address import address
from headrace.sources.remote.link import Link
from headrace.sources.remote.source import quoted
from headrace.sources.remote.tree import Entry, RemoteTree


class Sftp(RemoteTree):
    """Regular files only: links are never followed. The server's key must be known."""

    concurrency = 32  # they share one connection

    def __init__(
        self,
        url: str,
        user: str | None = None,
        password: str | None = None,
        key_file: Path | None = None,
        passphrase: str | None = None,
        host_key: str | None = None,
        known_hosts: Path | None = None,
        include: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        hidden: bool = False,
        timeout: float = 30,
    ) -> None:
        need_extra("sftp", "the sftp source", "asyncssh")
        from headrace.sources.sftp.login import Login

        at = address(url, "sftp://user@host/path")
        names = at.names if at.names or url.endswith("/") else ["~"]
        path = "".join(f"/{name}" for name in names) + "/"
        super().__init__(at.origin + quoted(path), include, exclude, hidden, timeout)
        self._root = path.removeprefix("/~/") or "."  # a relative path starts at the home folder
        password = password or at.password or os.environ.get("SFTP_PASSWORD")
        for secret in password, passphrase:
            keep_secret(secret or "")
        self._login = Login(
            at.host, at.port, user or at.user, password, key_file, passphrase, host_key, known_hosts
        )

    def open(self, context: Context) -> None:
        from headrace.sources.sftp.client import Client

        super().open(context)
        self._link = Link(partial(Client, self._login, self._root, self._ticks, self._timeout))

    def close(self) -> None:
        self._link.close()

    def _entries(self, folder: str) -> list[Entry]:
        with self._link.connected() as client:
            return client.entries(folder)

    def _version(self, id: str) -> str:
        with self._link.connected() as client:
            return client.version(id)

    def _download(self, id: str, expected: str, sink: IO[bytes]) -> str:
        self._ticks.wait_out(expected)
        with self._link.connected() as client:
            return client.download(id, expected, sink)
