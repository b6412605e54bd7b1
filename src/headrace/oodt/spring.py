"""Reading the Spring files in which OODT defines actions, preconditions and naming conventions."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from msgspec import Struct

from headrace.model import ConfigError
from headrace.oodt.text import attribute, from_environment, read_xml, simple_name

DEEPEST = 16


class Bean(Struct):
    kind: str
    """The Java class, without its package."""
    properties: dict[str, Any] = {}
    """Text, lists, inner beans, or the ids of other beans."""
    parent: str | None = None


class Definitions(Struct):
    beans: dict[str, Bean] = {}
    settings: dict[str, str] = {}
    """What `${name}` stands for."""

    def read(self, path: Path, depth: int = 0) -> None:
        """Add a file's beans, and those of the files that it imports."""
        root = read_xml(path, "beans")
        for element in root.findall("import"):
            _check_depth(depth, path)
            name = from_environment(attribute(element, "resource", path))
            self.read(path.parent / name.removeprefix("file:"), depth + 1)
        for element in root.findall("bean"):
            if id := element.get("id"):
                self.beans[id] = _bean(element, path, 0)
            elif "Placeholder" in element.get("class", ""):
                for prop in element.iter("prop"):
                    self.settings[attribute(prop, "key", path)] = (prop.text or "").strip()


def _bean(element: Element, path: Path, depth: int) -> Bean:
    properties = {}
    for each in element.findall("property"):
        inner = _value(each[0], path, depth + 1) if len(each) else each.get("ref", "")
        properties[attribute(each, "name", path)] = each.get("value", inner)
    return Bean(simple_name(element.get("class", "")), properties, element.get("parent"))


def _value(element: Element, path: Path, depth: int) -> Any:
    _check_depth(depth, path)
    if element.tag == "bean":
        return _bean(element, path, depth)
    if element.tag in ("list", "set"):
        return [_value(item, path, depth + 1) for item in element]
    return element.get("bean") or element.get("local") or (element.text or "").strip()


def _check_depth(depth: int, path: Path) -> None:
    if depth >= DEEPEST:
        raise ConfigError(f"{path}: beans or imports nest deeper than {DEEPEST} levels")
