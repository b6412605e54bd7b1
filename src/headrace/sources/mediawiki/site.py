"""What a wiki says of itself: its namespaces, and the addresses of its pages."""

from collections.abc import Sequence
from urllib.parse import quote, urljoin

from headrace.model import Unavailable
from headrace.model.errors import suggest
from headrace.model.fingerprint import fingerprint
from headrace.sources.mediawiki.api import Api

_MAIN = "Main"


class Site:
    def __init__(self, api: Api, wanted: Sequence[str | int]) -> None:
        info = api.call("query", meta="siteinfo", siprop="general|namespaces")["query"]
        general = info["general"]
        self._pattern: str = urljoin(api.url, general["server"] + general["articlepath"])
        spaces = [space for space in info["namespaces"].values() if space["id"] >= 0]
        names = {space["id"]: space["name"] or _MAIN for space in spaces}
        numbers = {
            _plain(spelling): space["id"]
            for space in spaces
            for spelling in (space["id"], names[space["id"]], space.get("canonical", ""))
        }
        for name in wanted:
            if _plain(name) not in numbers:
                hint = suggest(str(name), names.values())
                raise Unavailable(f"the wiki has no namespace '{name}'; {hint}")
        chosen = [numbers[_plain(name)] for name in wanted]
        chosen = chosen or [space["id"] for space in spaces if space["content"]]
        self.namespaces: dict[int, str] = {number: names[number] for number in sorted(chosen)}
        self.addresses = fingerprint(self._pattern)[:6]
        """Changes when the pages' addresses do."""
        self.digest = fingerprint(self._pattern, self.namespaces)

    def url_of(self, title: str) -> str:
        return self._pattern.replace("$1", quote(title.replace(" ", "_"), safe=";@$!*(),/:"))


def _plain(name: str | int) -> str:
    return str(name).replace("_", " ").casefold()
