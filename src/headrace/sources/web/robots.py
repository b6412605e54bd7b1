"""robots.txt, by RFC 9309."""

import re
from collections import defaultdict
from urllib.parse import unquote_to_bytes

from msgspec import Struct

LARGEST = 1 << 20
"""How much of the file is read. The RFC asks for at least 500 KiB."""


class Rule(Struct, frozen=True, order=True):
    """Of those that match, the greatest decides: the longest, and in a tie the one that allows."""

    length: int
    allows: bool
    pieces: tuple[bytes, ...]
    """What lies between the wildcards."""

    @classmethod
    def of(cls, pattern: bytes, allows: bool) -> "Rule":
        whole = pattern[:-1] if pattern.endswith(b"$") else pattern + b"*"
        pieces = tuple(map(unquote_to_bytes, whole.split(b"*")))
        return cls(len(unquote_to_bytes(pattern)), allows, pieces)

    def matches(self, path: bytes) -> bool:
        """Without a regular expression, which many wildcards would send backtracking."""
        if not path.startswith(first := self.pieces[0]):
            return False
        position = len(first)
        if len(self.pieces) == 1:
            return position == len(path)
        for piece in self.pieces[1:-1]:
            if (position := path.find(piece, position)) < 0:
                return False
            position += len(piece)
        return path.endswith(self.pieces[-1], position)


class Robots(Struct):
    rules: list[Rule] = []
    delay: float = 0
    sitemaps: list[str] = []

    def allows(self, target: str) -> bool:
        path = unquote_to_bytes(target)
        for rule in self.rules:
            if rule.matches(path):
                return rule.allows
        return True


def product(user_agent: str) -> str:
    """The name by which a site addresses a crawler."""
    return re.split(r"[^a-z_-]", user_agent.lower(), maxsplit=1)[0]


def parse(data: bytes, agent: str) -> Robots:
    """The groups that name the agent, merged, or without one the groups for `*`."""
    if len(data) > LARGEST:  # half a rule could allow more than the whole
        data = data[:LARGEST].rpartition(b"\n")[0]
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", "replace").encode()
    groups: defaultdict[str, Robots] = defaultdict(Robots)
    addressed: dict[str, Robots] = {}
    sitemaps, has_rules = [], False
    for line in data.removeprefix(b"\xef\xbb\xbf").splitlines():
        key, _, value = map(bytes.strip, line.partition(b"#")[0].partition(b":"))
        match key.lower():
            case b"user-agent":
                if has_rules:
                    addressed, has_rules = {}, False
                name = "*" if value.split()[:1] == [b"*"] else product(value.decode("latin-1"))
                if name in (agent, "*"):
                    addressed[name] = groups[name]
            case b"allow" | b"disallow" as verb:
                has_rules = True
                for group in addressed.values() if value else ():
                    group.rules.append(Rule.of(value, verb == b"allow"))
            case b"crawl-delay" if re.fullmatch(rb"\d{1,9}(\.\d+)?", value):
                for group in addressed.values():
                    group.delay = group.delay or float(value)
            case b"sitemap":
                sitemaps.append(value.decode(errors="surrogateescape"))
    ours = groups[agent if agent in groups else "*"]
    return Robots(sorted(ours.rules, reverse=True), ours.delay, sitemaps)
