"""Which URLs belong to a crawl."""

import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

from headrace.connections.network import address
from headrace.model import ConfigError
from headrace.model.globs import anchored, matcher
from headrace.sources.web import urls

LONGEST_URL = 2048
_MOST_REPEATS = 4
_SITEMAP = re.compile(r"(?i)/[^/?]*sitemap[^/?]*\.xml(\.gz)?(\?|$)").search
_ASSETS = "css js mjs map woff woff2 ttf otf eot ico exe msi dmg pkg deb rpm apk iso whl jar"
_MEDIA = "png jpg jpeg gif webp avif bmp tif tiff svg mp3 wav ogg flac m4a mp4 mov avi mkv webm"


class Scope:
    def __init__(
        self, starts: Sequence[str], within: Sequence[str], exclude: Sequence[str], media: bool
    ) -> None:
        given = dict.fromkeys(map(checked, starts))
        self.pages = {url: None for url in given if not _SITEMAP(url)}
        self.sitemaps = [url for url in given if _SITEMAP(url)]
        self.own = {urls.origin(twin) for url in given for twin in _twins(url)}
        """The origins that get the credentials."""
        prefixes = list(map(checked, within)) or [p for url in given for p in _below(url)]
        self._prefixes = tuple({twin for prefix in prefixes for twin in _twins(prefix)})
        self._origins = tuple({f"{o}/" for o in (*self.own, *map(urls.origin, self._prefixes))})
        self._starts = {twin for url in self.pages for twin in _twins(url)}
        self._excluded = matcher(map(anchored, exclude)) if exclude else None
        self._unwanted = set(_ASSETS.split() + ([] if media else _MEDIA.split()))

    def hosts(self, url: str) -> bool:
        """Whether it is on a configured host."""
        return url.startswith(self._origins)

    def wants(self, url: str) -> bool:
        if url in self._starts:
            return True
        if not url.startswith(self._prefixes) or "..%2F" in url or _SITEMAP(url):
            return False
        if url.partition("?")[0].rpartition(".")[2].lower() in self._unwanted:
            return False
        if self._excluded:
            path, mark, query = map(unquote, urls.target(url)[1:].partition("?"))
            return not (self._excluded.match(path) or self._excluded.match(path + mark + query))
        return True

    def is_home(self, url: str) -> bool:
        return url in self._starts or urls.target(url) == "/"


def checked(setting: str) -> str:
    address(setting, "https://example.com/docs/", "user and password, token or headers")
    if not (url := urls.normalise(setting)):
        raise ConfigError(f"'{setting}' names no valid host")
    return url


def is_trap(url: str) -> bool:
    """A wrong relative link makes paths that grow for ever, as in /a/b/a/b/a/b/."""
    if len(url) > LONGEST_URL:
        return True
    if url.count("/") < _MOST_REPEATS + 3:
        return False
    segments = url.partition("?")[0].split("/")[3:]
    return max(Counter(s for s in segments if not s.isdigit()).values(), default=0) > _MOST_REPEATS


def folder(url: str) -> str:
    """The folder that a URL names or, if it ends in a file's name, lies in."""
    path = url.partition("?")[0]
    return path.rpartition("/")[0] + "/" if "." in urls.name(url) else path.removesuffix("/") + "/"


def _below(url: str) -> tuple[str, str]:
    return folder(url), url.partition("?")[0] + "?"


def _twins(url: str) -> list[str]:
    """A site may move its visitors to HTTPS, but never away from it."""
    usual_port = url.startswith("http://") and not re.search(r":\d+$", urls.origin(url))
    return [url, url.replace("http", "https", 1)] if usual_port else [url]
