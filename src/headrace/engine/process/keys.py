"""Record keys made from a template, such as `{url}` or `{fields.sku}-{part}`."""

import re

from headrace.model import ConfigError, HeadraceError, Record
from headrace.model.errors import suggest

_NAMES = ("job", "id", "part", "url", "title")


class KeyTemplate:
    def __init__(self, template: str) -> None:
        self._template = template
        self._pieces = re.split(r"\{([^{}]*)\}", template)  # text, name, text, name, ..., text
        names = self._pieces[1::2]
        if not names:
            raise ConfigError(f'key "{template}" is the same for every record; try "{{url}}"')
        for name in names:
            if name not in _NAMES and not name.startswith("fields."):
                hint = suggest(name, [*_NAMES, "fields.NAME"])
                raise ConfigError(f'key "{template}" names no part of a record; {hint}')

    def __call__(self, record: Record) -> str:
        pieces = self._pieces.copy()
        pieces[1::2] = [self._value(name, record) for name in pieces[1::2]]
        if key := "".join(pieces):
            return key
        raise HeadraceError(f'key "{self._template}" is empty for this document')

    def _value(self, name: str, record: Record) -> str:
        field = name.removeprefix("fields.")
        value = getattr(record, name) if field == name else record.fields.get(field)
        if value in (None, "") and name != "part":
            raise HeadraceError(f'key "{self._template}" needs {name}, which this document lacks')
        return str(value)
