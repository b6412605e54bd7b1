"""Samba as an Active Directory domain controller, with only its LDAP service."""

import socket
import ssl
from contextlib import contextmanager

from ldap3 import Connection, Server, Tls

from servers import certificates, harness

BASE = "DC=example,DC=test"
ADMIN, PASSWORD = "Administrator@example.test", "Test-password-1"
_PORT, _TLS_PORT = 389, 636  # Samba has no setting for them


@contextmanager
def serve():
    """`admin()` gives a connection."""
    harness.debian("samba", "samba-ad-provision", "samba-dsdb-modules", "samba-vfs-modules")
    for port in (_PORT, _TLS_PORT):
        socket.create_server(("127.0.0.1", port)).close()  # it fails if another server is there
    with harness.data_folder() as data:
        ca, key = certificates.issue(data)
        key.chmod(0o600)
        options = {
            "interfaces": "127.0.0.1",
            "bind interfaces only": "yes",
            "server services": "ldap",
            "tls keyfile": key,
            "tls certfile": key,
            "tls cafile": ca,
            "log file": data / "samba.log",
            "pid directory": data,
            "ncalrpc dir": data / "ncalrpc",
            "winbindd socket directory": data / "winbindd",
        }
        harness.run(
            *("samba-tool", "domain", "provision", f"--targetdir={data}", "--configfile=/dev/null"),
            *("--realm=EXAMPLE.TEST", "--domain=EXAMPLE", "--host-name=dc", "--host-ip=127.0.0.1"),
            *("--server-role=dc", "--dns-backend=NONE", f"--adminpass={PASSWORD}"),
            *(f"--option={name}={value}" for name, value in options.items()),
        )

        def admin():
            tls = Tls(validate=ssl.CERT_REQUIRED, ca_certs_file=ca, valid_names=["*"])
            server = Server("127.0.0.1", _TLS_PORT, use_ssl=True, tls=tls, get_info=None)
            return Connection(server, ADMIN, PASSWORD, auto_bind=True, raise_exceptions=True)

        command = ["/usr/sbin/samba", "--foreground", "--no-process-group", "--model=single"]
        command += ["--debug-stdout", f"--configfile={data}/etc/smb.conf"]
        with harness.Server(command, data, _PORT, ready=lambda: admin().unbind()) as server:
            server.ca, server.admin = ca, admin
            yield server
