"""OpenLDAP, with an empty tree."""

from contextlib import contextmanager

from ldap3 import Connection

from servers import certificates, harness

BASE = "dc=example,dc=test"
ADMIN, READER, PASSWORD = f"cn=admin,{BASE}", f"cn=reader,{BASE}", "test-pässword"

_CONFIGURATION = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
include /etc/ldap/schema/nis.schema
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload ppolicy
{tls}
database mdb
dbnosync
suffix {base}
rootdn {admin}
rootpw {password}
directory {data}
limits dn.exact={reader} size.soft=500 size.hard=500 size.prtotal=unlimited
overlay ppolicy
"""


@contextmanager
def serve(tls=True):
    """`admin()` gives a connection. `READER` may read any number of entries, in pages of 500."""
    harness.debian("slapd")
    with harness.data_folder() as data:
        ca, key = certificates.issue(data)
        lines = f"TLSCertificateFile {key}\nTLSCertificateKeyFile {key}" if tls else ""
        names = {"base": BASE, "admin": ADMIN, "reader": READER, "password": PASSWORD}
        (data / "slapd.conf").write_text(_CONFIGURATION.format(tls=lines, data=data, **names))
        port, tls_port = harness.free_port(), harness.free_port()
        urls = f"ldap://127.0.0.1:{port}" + (f" ldaps://127.0.0.1:{tls_port}" if tls else "")
        command = ["/usr/sbin/slapd", "-d", "0", "-f", data / "slapd.conf", "-h", urls]

        def admin():
            url = f"ldap://127.0.0.1:{port}"
            return Connection(url, ADMIN, PASSWORD, auto_bind=True, raise_exceptions=True)

        with harness.Server(command, data, port, ready=lambda: admin().unbind()) as server:
            server.ca, server.tls_port, server.admin = ca, tls_port, admin
            with admin() as tree:
                tree.add(BASE, ["dcObject", "organization"], {"o": "Example"})
                tree.add(READER, "person", {"sn": "Reader", "userPassword": PASSWORD})
            yield server
