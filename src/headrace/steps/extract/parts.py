"""The files inside a file, as parts of its document."""

from collections.abc import Iterator
from posixpath import basename
from typing import TypeAlias

from headrace.model import Document, Skip
from headrace.model.text import storable
from headrace.steps.extract import formats
from headrace.steps.extract.reading import TOO_DEEP, TOO_LARGE, Budget, File, Member, Reading

_Fields: TypeAlias = dict[str, object]

_THE_REST = "the rest"
_MESSAGES = (formats.MAIL, formats.OUTLOOK)
_INHERITED = ("author", "created")


def unpack(container: Reading, id: str, budget: Budget) -> list[Document]:
    """The parts, each before those inside it. What is left out goes in the `skipped` field."""
    return _Unpacking(id, budget).parts(container, prefix="", depth=1, inherited={})


class _Unpacking:
    def __init__(self, id: str, budget: Budget) -> None:
        self.id = id
        self.budget = budget
        self.settings = budget.settings
        self.uses: dict[str, int] = {}

    def parts(
        self, container: Reading, prefix: str, depth: int, inherited: _Fields
    ) -> list[Document]:
        if container.type in _MESSAGES:
            inherited = {key: value for key, value in container.fields.items() if key in _INHERITED}
        parts: list[Document] = []
        for member in self._members(container):
            name = self._unique(prefix + (storable(member.name).strip("/") or "unnamed"))
            try:
                parts += self._open(member, name, depth, inherited)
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
                self.budget.count_part()
                yield member
        except Exception as error:
            container.skipped.append((_THE_REST, formats.reason_for(error)))

    def _open(self, member: Member, name: str, depth: int, inherited: _Fields) -> list[Document]:
        if depth > self.settings.max_depth:
            raise Skip(TOO_DEEP)
        if member.size > self.settings.max_size:
            raise Skip(TOO_LARGE)
        self.budget.spend(member.size)
        data, hint = member.unpack(), formats.hint_for(member.name) or member.type
        found = formats.read(File(data, hint, self.settings, self.budget, member.charset))
        found.fields = inherited | found.fields
        inner = self.parts(found, f"{name}/", depth + 1, inherited)
        title = found.title or basename(name)
        fields = found.fields | {"type": found.type, "size": len(data)}
        part = Document(self.id, found.text, title, part=name, type=found.type, fields=fields)
        return [part, *inner]

    def _unique(self, name: str) -> str:
        unique = name
        while unique in self.uses:
            self.uses[name] += 1
            unique = f"{name} ({self.uses[name]})"
        self.uses[unique] = 1
        return unique
