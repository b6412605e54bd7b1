"""What a file's name says: whether it is wanted, and its likely type."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from headrace.model.globs import anchored, matcher

_OOXML = "application/vnd.openxmlformats-officedocument"
_TYPES_PYTHON_LACKS = {
    "docx": f"{_OOXML}.wordprocessingml.document",
    "xlsx": f"{_OOXML}.spreadsheetml.sheet",
    "pptx": f"{_OOXML}.presentationml.presentation",
    "odt": "application/vnd.oasis.opendocument.text",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "odp": "application/vnd.oasis.opendocument.presentation",
    "epub": "application/epub+zip",
    "rtf": "application/rtf",
    "md": "text/markdown",
    "markdown": "text/markdown",
    "xhtml": "application/xhtml+xml",
    "mbox": "application/mbox",
    "msg": "application/vnd.ms-outlook",
    "jsonl": "application/x-ndjson",
    "ndjson": "application/x-ndjson",
}


class Selection:
    """Globs ignore case. One without a slash matches at any depth. A folder's covers all in it."""

    def __init__(
        self, include: Sequence[str] | str, exclude: Sequence[str] | str, hidden: bool
    ) -> None:
        self._include = _matcher(include)
        self._exclude = _matcher(exclude)
        self._hidden = hidden
        self._last_folder = "", True  # neighbours in a listing share theirs
        self.own: set[str] = set()
        """What Headrace itself writes."""

    def enters(self, name: str, id: str) -> bool:
        """Whether anything in a folder can be wanted."""
        if (name[:1] == "." and not self._hidden) or id in self.own:
            return False
        return not (self._exclude and self._exclude.match(id))

    def takes(self, name: str, id: str) -> bool:
        """Whether a file in a folder that was entered is wanted."""
        return self.enters(name, id) and (not self._include or self._include.match(id))

    def wants(self, id: str) -> bool:
        """Whether a file is wanted, its folders considered."""
        folder, _, name = id.rpartition("/")
        return self.reaches(folder) and self.takes(name, id)

    def reaches(self, folder: str) -> bool:
        """Whether a listing enters a folder and all those above it."""
        last, entered = self._last_folder
        if folder != last:
            names = folder.split("/") if folder else []
            entered = all(self.enters(n, "/".join(names[:end])) for end, n in enumerate(names, 1))
            self._last_folder = folder, entered
        return entered


def _matcher(globs: Sequence[str] | str) -> Any:
    if not globs:
        return None
    given = [globs] if isinstance(globs, str) else globs
    # Without the suffix it matches the folder itself, which is then never entered.
    return matcher(anchored(glob).removesuffix("/**") for glob in given)


def media_type(name: str) -> str:
    """Of a compressed file such as `table.csv.gz`, that of the file inside."""
    stem, _, extension = name.rpartition(".")
    inner = _type_of(stem.rpartition(".")[2]) if extension in ("gz", "bz2", "xz") else ""
    return inner or _type_of(extension)


@lru_cache(1024)
def _type_of(extension: str) -> str:
    from mimetypes import types_map

    extension = extension.lower()
    return _TYPES_PYTHON_LACKS.get(extension) or types_map.get(f".{extension}", "")
