"""The forms that a file of people and groups may take."""

import csv
import io
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from turbohtml.detect import Detection, detect

from headrace.authorities.file.roster import Roster
from headrace.model import ConfigError
from headrace.model.errors import suggest

_HEADINGS = {
    "user": r"(user|login|member|person|samaccount)s?(name)?",
    "group": r"groups?(name)?|memberof",
}
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_WIDEST_HEADER = 100_000


def read(data: bytes, suffix: str) -> Roster:
    codec = detect(data, Detection(tld="fr")).codec or "utf-8"  # if in doubt, Western European
    text = data.decode(codec, "replace").removeprefix("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        if suffix == ".toml":
            return _from_tables(tomllib.loads(text))
        if suffix == ".json":
            return _from_tables(json.loads(text, object_pairs_hook=_once_each))
        if suffix in (".csv", ".tsv", ".txt"):
            return _from_rows(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"it is not valid {suffix[1:].upper()}: {error}") from error
    raise ConfigError("its name must end in .toml, .json, .csv, .tsv or .txt")


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ConfigError(f"'{key}' comes twice; join the two")
        table[key] = value
    return table


def _from_tables(tables: Any) -> Roster:
    if not isinstance(tables, dict):
        raise ConfigError("it must hold the tables users and groups")
    tables = _once_each([(key.strip().lower(), value) for key, value in tables.items()])
    for key in tables.keys() - {"users", "groups"}:
        raise ConfigError(f"unknown key '{key}'; {suggest(key, ['users', 'groups'])}")
    users, groups = tables.get("users") or {}, tables.get("groups") or {}
    if not isinstance(users, dict):
        users = {user: [] for user in _names(users, "users")}
    if not isinstance(groups, dict):
        raise ConfigError("groups must be a table that gives each group a list of members")
    return Roster(
        {user: _names(principals, user) for user, principals in users.items()},
        [(group, _names(members, group)) for group, members in groups.items()],
    )


def _names(value: object, key: str) -> list[str]:
    names = _split(value) if isinstance(value, str) else [] if value is None else value
    if not isinstance(names, list) or any(type(name) not in (str, int) for name in names):
        raise ConfigError(f"'{key}' needs a list of names; a key with a dot in it needs quotes")
    return [str(name) for name in names if str(name).strip()]


def _split(cell: str) -> list[str]:
    if "," in cell:
        raise ConfigError(
            f"'{cell}' may be one name or several; separate names with semicolons, "
            "and give a name with a comma in a list in TOML or JSON"
        )
    return [name for name in re.split(r"[;|\n]", cell) if name.strip()]


def _from_rows(text: str) -> Roster:
    """Each row puts its users into its groups."""
    users: dict[str, list[str]] = {}
    groups: list[tuple[str, list[str]]] = []
    for members, holders in _cells(text):
        if not holders:
            users |= {user: [] for user in members}
        groups += [(group, members) for group in holders]
    return Roster(users, groups)


def _cells(text: str) -> Iterator[tuple[list[str], list[str]]]:
    separator, start, header = _header(text)
    user, group = header.index("user"), header.index("group")
    lines = io.StringIO(text).readlines()[start + 1 :]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if "".join(row[len(header) :]).strip():
                raise csv.Error(f"it has more cells than the header; quote any '{separator}'")
            row += [""] * len(header)
            yield _split(row[user]), _split(row[group])
    except csv.Error as error:
        raise ConfigError(f"line {start + 1 + rows.line_num}: {error}") from error


def _header(text: str) -> tuple[str, int, list[str]]:
    """The separator, the header's place below any title, and what each column holds."""
    for number, line in enumerate(text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_WIDEST_HEADER]], delimiter=separator))
            header = list(map(_heading, cells))
            if header.count("user") == header.count("group") == 1:
                return separator, number, header
    raise ConfigError("it needs a header with one column called user and one called group")


def _heading(cell: str) -> str:
    word = re.sub(r'[\s_"-]', "", cell).lower()
    return next((kind for kind, words in _HEADINGS.items() if re.fullmatch(words, word)), "")
