"""People and groups from an LDAP directory or Active Directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.connections.endpoint import Endpoint
from headrace.model import Authority, ConfigError, Context
from headrace.model.extras import need_extra

if TYPE_CHECKING:
    from headrace.authorities.ldap.tree import Tree

_LONGEST_NAME = 1024


class Ldap(Authority):
    """Each question has a connection of its own, so none is stale and threads share nothing.

    user, password: the account that reads the directory. Without them it is read anonymously.
    base, group_base: where people and groups are. By default, the server's one tree.
    user_filter: finds a person, with `{user}` for the name that they search as.
    name_attribute: holds a person's login name.
    """

    def __init__(
        self,
        url: str,
        *,
        user: str | None = None,
        password: str | None = None,
        base: str | None = None,
        group_base: str | None = None,
        user_filter: str | None = None,
        name_attribute: str | None = None,
        starttls: bool = True,
        ca: Path | None = None,
        timeout: float = 10,
    ) -> None:
        need_extra("ldap", "the ldap authority", "ldap3")
        self._endpoint = Endpoint("ldap", url, starttls=starttls, ca=ca, timeout=timeout)
        if bool(user) != bool(password):  # servers take an empty password for an anonymous login
            raise ConfigError("user and password go together; give both")
        if user_filter is not None:
            _check_filter(user_filter)
        self._user, self._password = user, password
        self._base, self._group_base = base or self._endpoint.path, group_base
        self._user_filter, self._name_attribute = user_filter, name_attribute

    def open(self, context: Context) -> None:
        with self._tree() as tree:
            for base in {tree.base, tree.group_base}:
                tree.searcher.read(base, ["objectClass"])

    def principals(self, user: str) -> list[str] | None:
        if not (user.strip() and user.isprintable() and len(user) <= _LONGEST_NAME):
            return None
        with self._tree() as tree:
            found = tree.principals(user, self._user_filter)
        return None if found is None else sorted(found)

    @contextmanager
    def _tree(self) -> Iterator["Tree"]:
        from headrace.authorities.ldap.active_directory import ActiveDirectory
        from headrace.authorities.ldap.connection import connect
        from headrace.authorities.ldap.tree import ROOT, Tree, default_base

        with connect(self._endpoint, self._user, self._password) as searcher:
            root = searcher.read("", ROOT)
            base = self._base or default_base(root)
            if ActiveDirectory.serves(root):
                searcher.passes_references = True  # each domain refers to its DNS and configuration
                domain = self._group_base or default_base(root)
                yield ActiveDirectory(searcher, base, domain, self._name_attribute)
            else:
                yield Tree(searcher, base, self._group_base or base, self._name_attribute)


def _check_filter(filter: str) -> None:
    from ldap3.core.exceptions import LDAPException
    from ldap3.operation.search import parse_filter

    try:
        parse_filter(filter, None, False, False, None, False)  # type: ignore[no-untyped-call]
        valid = "{user}" in filter and filter.count("(") == filter.count(")")
    except LDAPException:
        valid = False
    if not valid:
        raise ConfigError('user_filter must be a filter that holds {user}, such as "(mail={user})"')
