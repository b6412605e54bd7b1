"""Dovecot, at which every user has the same password and starts with an empty inbox."""

from contextlib import contextmanager

from imapclient import IMAPClient

from servers import certificates, harness

PASSWORD = "test-pässword"

_CONFIGURATION = """
base_dir = {data}/run
state_dir = {data}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl = {ssl}
ssl_cert = <{key}
ssl_key = <{key}
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
mail_location = maildir:~/Maildir
mail_fsync = never
mail_plugins = acl
plugin {{
  acl = vfile
}}
namespace inbox {{
  inbox = yes
  mailbox Bin {{
    special_use = \\Trash
  }}
}}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={data}/mail/%u
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


@contextmanager
def serve(tls=True):
    """`login(user)` gives a client, and `maildir(user)` the folder that holds their mail."""
    harness.debian("dovecot-imapd")
    with harness.data_folder() as data:
        ca, key = certificates.issue(data)
        (data / "mail").mkdir()
        harness.run("chown", "nobody:nogroup", data / "mail")
        port, tls_port = harness.free_port(), harness.free_port()
        settings = {"port": port, "tls_port": tls_port * tls, "ssl": "yes" if tls else "no"}
        configuration = _CONFIGURATION.format(data=data, key=key, password=PASSWORD, **settings)
        (data / "dovecot.conf").write_text(configuration)
        command = ["/usr/sbin/dovecot", "-F", "-c", data / "dovecot.conf"]

        def login(user):
            client = IMAPClient("127.0.0.1", port, ssl=False, timeout=60)
            client.plain_login(user, PASSWORD)
            return client

        with harness.Server(command, data, port, ready=lambda: login("first").logout()) as server:
            server.ca, server.tls_port, server.login = ca, tls_port, login
            server.maildir = lambda user: data / "mail" / user / "Maildir"
            yield server
