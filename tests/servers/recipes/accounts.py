"""Accounts and groups on this machine, for as long as a test needs them. None can log in."""

import os
import time
from contextlib import ExitStack, contextmanager

from servers import harness

GROUPS = ("a", "b", "c")
MEMBERSHIPS = {"ann": "a", "bob": "ba", "cy": "cb", "dee": "abc", "eve": "c"}
"""The first is the primary group."""


@contextmanager
def serve():
    """Yields the names of the users and of the groups."""
    harness.debian("acl")
    prefix = f"hr{os.getpid()}-"
    with ExitStack() as stack:
        for group in GROUPS:
            administer("groupadd", prefix + group)
            stack.callback(administer, "groupdel", prefix + group)
        for user, own in MEMBERSHIPS.items():
            groups = [prefix + group for group in own]
            options = ["-M", "-s", "/usr/sbin/nologin", "-g", groups[0], "-G", ",".join(groups)]
            administer("useradd", *options, prefix + user)
            stack.callback(administer, "userdel", prefix + user)
        yield [prefix + user for user in MEMBERSHIPS], [prefix + group for group in GROUPS]


def administer(*command):
    """Another test may have the account files locked."""
    for _ in range(5):
        try:
            return harness.run(*command)
        except AssertionError as error:
            if "lock" not in str(error):
                raise
            time.sleep(1)
    return harness.run(*command)
