"""Metadata files: OODT's `.met` XML, and JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote_plus
from xml.etree.ElementTree import Element

from headrace.sources.staging.xml import Malformed, parse
from headrace.store.archive import Metadata
from headrace.store.archive.layout import url_encoded

DEEPEST = 32
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")


def read_metadata(data: bytes, where: object) -> Mapping[str, Any]:
    """Either format, told apart by the first character."""
    first = data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
    if first not in (b"<", b"{", b"["):
        raise Malformed(f"{where}, line 1: expected .met XML, or JSON without comments")
    return read_met(data, where) if first == b"<" else _read_json(data, where)


def read_met(data: bytes, where: object) -> Metadata:
    metadata: Metadata = {}
    root = parse(data, where, "metadata")
    _check_holds_only(root, ("keyval",), where)
    for number, keyval in enumerate(root, 1):
        _check_holds_only(keyval, ("key", "val"), where)
        if not (key := keyval.findtext("key")):
            raise Malformed(f"{where}: <keyval> number {number} has no <key>")
        if len(keys := keyval.findall("key")) > 1 or len(keys[0]):
            raise Malformed(f"{where}: <keyval> number {number} needs one <key>, of text alone")
        values = metadata.setdefault(_decoded(key), [])
        for val in keyval.findall("val"):
            if len(val):
                raise Malformed(f"{where}: a <val> of {key} holds an element; write < as &lt;")
            values.append(_decoded(val.text or ""))
    return metadata


def _check_holds_only(parent: Element, tags: tuple[str, ...], where: object) -> None:
    """Anything else would not be archived, and would be lost with the sidecar."""
    stray = parent.text or ""
    for child in parent:
        if child.tag not in tags:
            raise Malformed(f"{where}: <{parent.tag}> cannot hold <{child.tag}>")
        stray += child.tail or ""
    if stray.strip():
        raise Malformed(f"{where}: <{parent.tag}> holds text outside any <val>")


def write_met(metadata: Mapping[str, Sequence[str]]) -> bytes:
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<cas:metadata xmlns:cas="http://oodt.jpl.nasa.gov/1.0/cas">',
    ]
    for key, values in metadata.items():
        lines += ['  <keyval type="vector">', f"    <key>{url_encoded(key)}</key>"]
        lines += [*(f"    <val>{url_encoded(value)}</val>" for value in values), "  </keyval>"]
    return "\n".join([*lines, "</cas:metadata>", ""]).encode()


def _decoded(text: str) -> str:
    """Text that cannot have been URL-encoded, such as `100%`, stays as it is."""
    if "%" not in text:
        return text.replace("+", " ")
    try:
        return text if _STRAY_PERCENT.search(text) else unquote_plus(text, errors="strict")
    except UnicodeDecodeError:
        return text


def _read_json(data: bytes, where: object) -> Mapping[str, Any]:
    too_deep = Malformed(f"{where}: it nests deeper than {DEEPEST} levels")

    def check_distinct(keys: list[str]) -> None:
        if len(set(keys)) < len(keys):
            [(key, _)] = Counter(keys).most_common(1)
            raise Malformed(f"{where}: the key {key!r} comes twice; give its values as a list")

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        check_distinct([key for key, _ in pairs])
        return dict(pairs)

    try:
        # Numbers stay text: 1.10 must not become 1.1.
        document = json.loads(
            data, object_pairs_hook=table, parse_float=str, parse_int=str, parse_constant=str
        )
    except json.JSONDecodeError as error:
        raise Malformed(f"{where}, line {error.lineno}: {error.msg}") from None
    except UnicodeDecodeError:
        raise Malformed(f"{where} is not UTF-8; save it with that encoding") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(document, dict):
        raise Malformed(f'{where}: expected an object, such as {{"ProductType": "GenericFile"}}')
    level: list[Any] = [document]
    for _ in range(DEEPEST):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    check_distinct(list(_joined_keys(document)))
    return document


def _joined_keys(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (f"{key}/{inner}" for inner in _joined_keys(value))
        else:
            yield key
