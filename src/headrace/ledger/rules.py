"""The rules that tokens name. Each job keeps its own copies, so its lock is all that it needs."""

from collections.abc import Callable, Iterable

from msgspec import json

from headrace.database import LISTED, Database, listed
from headrace.model import Acl, Tokens
from headrace.model.access import ALL, RULE, Rule
from headrace.model.verdict import named_by, rule_of_joined

_SPARE = 100
_REMEMBERED = 50_000


class Rules:
    """Those of one holder: a job, or a collection that is written by hand."""

    def __init__(self, database: Database, holder: str) -> None:
        self._db, self._holder = database, holder
        self._met: set[Tokens] = set()
        self._defined: set[str] = set()
        self._pending: dict[str, Rule | None] = {}
        self._grown = False

    def note(self, access: Tokens | None) -> None:
        """See to it that the next `save` keeps every rule that the access names."""
        if type(access) is Acl and not self._defined.issuperset(access.rules):
            self._defined.update(access.rules)
            self._pending |= access.rules
        if access and access not in self._met:
            self._met.add(access)
            for token in _rules_among(access):
                self._pending.setdefault(token, rule_of_joined(token))

    def save(self) -> None:
        """A token that came without its rule, as from a collection, takes another holder's."""
        if self._pending:
            found = self._closure(self._pending)
            rows = [(self._holder, token, json.encode(r).decode()) for token, r in found.items()]
            with self._db.transaction():
                before = self._db.value("SELECT total_changes()")
                self._db.insert("INSERT OR IGNORE INTO rules VALUES ...", rows)
                if self._db.value("SELECT total_changes()") != before:
                    self._grown = True
                    self._revise()
            self._pending = {}
        if len(self._met) > _REMEMBERED:
            self.doubt()

    def doubt(self) -> None:
        """Take no rule for saved, as after a transaction that may have been rolled back."""
        self._met, self._defined = set(), set()

    def tidy(self, in_use: Callable[[], Iterable[Tokens]] | None) -> None:
        """Collect once the rules have doubled, which repays reading every entry.

        Without `in_use`, all of them are known to be.
        """
        if self._grown:
            self._grown = False
            kept = self._db.value("SELECT kept FROM rule_holders WHERE name = ?", self._holder)
            if in_use is None:
                self._note_kept()
            elif self.count() > 2 * (kept or 0) + _SPARE:
                self.collect(in_use())

    def collect(self, in_use: Iterable[Tokens]) -> None:
        """Drop each rule that none of these accesses leads to."""
        if not self.count():
            return
        named = {token for access in in_use for token in _rules_among(access)}
        live = self._closure({token: rule_of_joined(token) for token in named})
        with self._db.transaction():
            sql = f"DELETE FROM rules WHERE holder = ? AND token NOT IN {LISTED}"
            self._db.run(sql, self._holder, listed(live))
            self._note_kept()
            self._revise()
        self.doubt()

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM rules WHERE holder = ?", self._holder))

    def _closure(self, wanted: dict[str, Rule | None]) -> dict[str, Rule]:
        """These rules, looked up where they are not given, and all that they name in turn."""
        found: dict[str, Rule] = {}
        while wanted:
            level = {token: rule for token, rule in wanted.items() if rule}
            if lacking := wanted.keys() - level.keys():
                sql = f"SELECT token, rule FROM rules WHERE token IN {LISTED}"
                level |= {t: json.decode(rule) for t, rule in self._db.run(sql, listed(lacking))}
            found |= level
            named = {token for rule in level.values() for token in _rules_among(named_by(rule))}
            wanted = {token: rule_of_joined(token) for token in named - found.keys()}
        return found

    def _note_kept(self) -> None:
        sql = "INSERT OR REPLACE INTO rule_holders VALUES (?, ?)"
        self._db.run(sql, self._holder, self.count())

    def _revise(self) -> None:
        self._db.run("UPDATE ledger SET rules = random()")


def _rules_among(tokens: Iterable[str]) -> list[str]:
    return [token for token in tokens if token.startswith((RULE, ALL))]
