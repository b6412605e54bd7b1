"""Where a product's files go: `<archive>/<URL-encoded name>/<file>`, as in OODT's basic layout."""

import re
from urllib.parse import quote_plus

from headrace.model.fingerprint import fingerprint

_LONGEST = 200  # of the 255 bytes that a file system allows; the rest is for a version
_needs_no_encoding = re.compile(r"[A-Za-z0-9_.*-]*").fullmatch


def url_encoded(text: str) -> str:
    """As Java's URLEncoder spells it."""
    if _needs_no_encoding(text):
        return text
    return quote_plus(text, safe="*", errors="surrogatepass").replace("~", "%7E")


def folder_name(name: str, version: int | str = 1) -> str:
    """Encoding leaves no `/`, `@` or `~`, so no name can reach or imitate another's folder."""
    folder = url_encoded(name)
    if folder.startswith("."):
        folder = "%2E" + folder[1:]
    if len(folder) > _LONGEST:
        folder = f"{folder[: _LONGEST - 17]}~{fingerprint(name)}"
    return folder if version == 1 else f"{folder}@{version}"
