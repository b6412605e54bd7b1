"""Which folders of an account are wanted."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from headrace.model import Notice, Unlisted
from headrace.model.errors import suggest

_NO_MESSAGES = {"\\noselect", "\\nonexistent"}
# What its owner did not mean to keep, and views of other folders (RFC 6154 and 8457).
_ONLY_IF_NAMED = {"\\trash", "\\junk", "\\drafts", "\\all", "\\flagged", "\\important"}


class Folder(Struct):
    name: str
    separator: str
    flags: set[str]

    def within(self, name: str) -> bool:
        """It is that folder or lies below it. Case is ignored, and `/` serves as a separator."""
        return self._path(self.name).startswith(self._path(name))

    def _path(self, name: str) -> str:
        return name.replace(self.separator or "/", "/").casefold().rstrip("/") + "/"


def chosen(
    folders: Sequence[Folder], wanted: Sequence[str], excluded: Sequence[str]
) -> Iterator[str | Unlisted | Notice]:
    """Their names. A wanted one that is missing may be misspelt or away, so it proves nothing."""
    for name, hint in _missing(wanted, folders):
        yield Unlisted("", f"there is no folder '{name}'; {hint}")
    for name, hint in _missing(excluded, folders):
        yield Notice(f"there is no folder '{name}' to exclude; {hint}")
    special = [folder.name for folder in folders if folder.flags & _ONLY_IF_NAMED]
    for folder in {folder.name: folder for folder in folders}.values():
        if folder.flags & _NO_MESSAGES or any(map(folder.within, excluded)):
            continue
        unasked = [name for name in special if folder.within(name)]
        naming = [Folder(name, folder.separator, set()) for name in wanted if folder.within(name)]
        if any(all(map(name.within, unasked)) for name in naming) or not (wanted or unasked):
            yield folder.name


def _missing(names: Sequence[str], folders: Sequence[Folder]) -> Iterator[tuple[str, str]]:
    for name in names:
        if not any(folder.within(name) for folder in folders):
            yield name, suggest(name, [folder.name for folder in folders])
