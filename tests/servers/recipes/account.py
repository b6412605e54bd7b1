"""The system account that logs in to OpenSSH and Samba. It has no password and no home."""

import pwd

from servers.harness import run

USER = "headrace-test"


def make_account():
    if USER not in {account.pw_name for account in pwd.getpwall()}:
        run("useradd", "-M", "-d", "/", "-s", "/bin/sh", "-p", "*", USER)
