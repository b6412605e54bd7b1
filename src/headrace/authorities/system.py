"""The machine's own accounts, as its name service gives them."""

import grp
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress

from headrace.model import Authority


class System(Authority):
    """It answers with `NAME`, `uid:N`, and for each group `gid:N` and `group:NAME`."""

    def principals(self, user: str) -> Iterable[str] | None:
        try:
            account = pwd.getpwnam(user)
        except (KeyError, ValueError):  # or a name that no account can have
            return None
        found = [account.pw_name, f"uid:{account.pw_uid}"]
        for gid in os.getgrouplist(account.pw_name, account.pw_gid):
            found.append(f"gid:{gid}")
            with suppress(KeyError):  # a group needs no name
                found.append(f"group:{grp.getgrgid(gid).gr_name}")
        return found
