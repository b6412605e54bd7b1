"""Making sure of the server, and logging in."""

from pathlib import Path
from typing import Any

import asyncssh
from msgspec import Struct

from headrace.model import Unavailable


class Login(Struct, frozen=True):
    host: str
    port: int | None
    user: str | None
    password: str | None
    key_file: Path | None
    passphrase: str | None
    host_key: str | None
    known_hosts: Path | None

    async def connect(self) -> asyncssh.SSHClientConnection:
        guard = _Guard(self.host_key)
        options: dict[str, Any] = self._credentials() | {"known_hosts": self._trusted()}
        try:
            return await asyncssh.connect(
                self.host,
                self.port or (),
                client_factory=lambda: guard,
                agent_forwarding=False,
                compression_algs=["none", "zlib@openssh.com"],
                **options,
            )
        except asyncssh.HostKeyNotVerifiable as error:
            raise Unavailable(self._distrust(guard.shown)) from error
        except asyncssh.PermissionDenied as error:
            raise Unavailable(
                f"{self.host} refused the login; check the user, and the password or key_file"
            ) from error

    def _credentials(self) -> dict[str, Any]:
        """What is left out comes from ~/.ssh and the agent, as it does for ssh."""
        options: dict[str, Any] = {"username": self.user or (), "password": self.password}
        if self.key_file:
            try:
                keys = asyncssh.load_keypairs(self.key_file, self.passphrase)
            except (OSError, ValueError) as error:
                raise Unavailable(f"cannot read the key_file {self.key_file}: {error}") from error
            return options | {"client_keys": keys, "agent_path": None}
        if self.password:  # a long row of keys would use up the attempts that a server allows
            return options | {"client_keys": None}
        return options | {"passphrase": self.passphrase, "ignore_encrypted": True}

    def _trusted(self) -> asyncssh.SSHKnownHosts:
        """Always given, so that nothing in ~/.ssh/config can switch the check off."""
        file = Path(self.known_hosts or "~/.ssh/known_hosts").expanduser()
        try:
            if self.host_key:
                lines = "" if self.host_key.startswith("SHA256:") else f"* {self.host_key}"
            elif self.known_hosts or file.exists():
                lines = file.read_text("utf-8-sig", errors="replace")
            else:
                lines = ""
            return asyncssh.import_known_hosts(lines)
        except (OSError, ValueError) as error:
            what = "the host_key" if self.host_key else file
            raise Unavailable(f"cannot read {what}: {error}") from error

    def _distrust(self, shown: str | None) -> str:
        if not shown:
            return f"the host key of {self.host} is revoked, or not of the expected type"
        where = "the host_key" if self.host_key else "one that known_hosts has for it"
        return (
            f"the host key of {self.host} is not {where}; if its administrator confirms it, "
            f'set host_key = "{shown}", or connect once with ssh'
        )


class _Guard(asyncssh.SSHClient):
    """Is asked about a key that the known hosts do not vouch for."""

    def __init__(self, fingerprint: str | None) -> None:
        self._expected = fingerprint
        self.shown: str | None = None

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.shown = key.get_fingerprint()
        return self.shown == self._expected
