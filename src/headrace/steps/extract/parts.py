"""The files inside a file, as parts of its document."""

from collections.abc import Iterator
from posixpath import basename, splitext

from headrace.model import Document, Skip
from headrace.model.text import storable
from headrace.steps.extract import formats
from headrace.steps.extract.reading import (
    TOO_DEEP,
    TOO_LARGE,
    TOO_MANY,
    Budget,
    File,
    Member,
    Reading,
)

_THE_REST = "the rest"
# Not the mimetypes module: what it says differs from one machine to the next.
_HINTS = {
    ".csv": "text/csv",
    ".eml": formats.MAIL,
    ".htm": formats.HTML,
    ".html": formats.HTML,
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".md": "text/markdown",
    ".pdf": formats.PDF,
    ".tsv": "text/tab-separated-values",
    ".txt": formats.PLAIN,
    ".xhtml": formats.XHTML,
    ".xml": formats.XML,
}


def unpack(container: Reading, id: str, budget: Budget) -> list[Document]:
    """The parts, each before those inside it. What is left out goes in the `skipped` field."""
    return _Unpacking(id, budget).parts(container, prefix="", depth=1)


class _Unpacking:
    def __init__(self, id: str, budget: Budget) -> None:
        self.id = id
        self.budget = budget
        self.settings = budget.settings
        self.uses: dict[str, int] = {}

    def parts(self, container: Reading, prefix: str, depth: int) -> list[Document]:
        parts: list[Document] = []
        for member in self._members(container):
            name = self._unique(prefix + (storable(member.name).strip("/") or "unnamed"))
            try:
                parts += self._open(member, name, depth)
            except Exception as error:
                container.skipped.append((name.removeprefix(prefix), formats.reason_for(error)))

        reasons = {reason for _, reason in container.skipped}
        if len(reasons) == 1 and not (parts or container.text.strip()):
            raise Skip(reasons.pop())  # such as an archive that is encrypted throughout
        container.describe(skipped=[f"{name}: {reason}" for name, reason in container.skipped])
        return parts

    def _members(self, container: Reading) -> Iterator[Member]:
        try:
            for member in container.members:
                if self.budget.parts >= self.settings.max_parts:
                    raise Skip(TOO_MANY)
                self.budget.parts += 1
                yield member
        except Exception as error:
            container.skipped.append((_THE_REST, formats.reason_for(error)))

    def _open(self, member: Member, name: str, depth: int) -> list[Document]:
        if depth > self.settings.max_depth:
            raise Skip(TOO_DEEP)
        if member.size > self.settings.max_size:
            raise Skip(TOO_LARGE)
        self.budget.spend(member.size)
        hint = _HINTS.get(splitext(member.name)[1].lower(), member.type)
        found = formats.read(
            File(member.unpack(), hint, self.settings, self.budget, member.charset)
        )
        inner = self.parts(found, f"{name}/", depth + 1)
        title = found.title or basename(name)
        fields = found.fields | {"type": found.type}
        part = Document(self.id, found.text, title, part=name, type=found.type, fields=fields)
        return [part, *inner]

    def _unique(self, name: str) -> str:
        unique = name
        while unique in self.uses:
            self.uses[name] += 1
            unique = f"{name} ({self.uses[name]})"
        self.uses[unique] = 1
        return unique
