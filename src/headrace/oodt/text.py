"""What OODT's configuration files share: XML, `[NAME]` variables and Java's spellings."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from headrace.model import ConfigError
from headrace.sources.staging.product import LARGEST_SIDECAR
from headrace.sources.staging.xml import Malformed, parse

VARIABLE = re.compile(r"\[([\w./-]+)\]")


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_SIDECAR + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > LARGEST_SIDECAR:
        raise ConfigError(f"{path} is over 16 MiB, too large for a configuration")
    return content


def read_xml(path: Path, root: str) -> Element:
    try:
        return parse(read_file(path), path, root)
    except Malformed as error:
        raise ConfigError(str(error)) from None


def attribute(element: Element, name: str, where: object) -> str:
    if not (value := element.get(name)):
        raise ConfigError(f'{where}: <{element.tag}> needs {name}="..."')
    return value


def is_true(value: object) -> bool:
    return str(value).strip().lower() == "true"


def simple_name(java_class: str) -> str:
    """Packages moved between releases; the classes' own names did not."""
    return java_class.rpartition(".")[2]


def from_environment(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return VARIABLE.sub(value, text)


def template(text: str) -> str:
    """With `[NAME]` as a placeholder for metadata. One in capitals may be in the environment."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) if match[1].isupper() else None
        return f"{{{match[1]}}}" if found is None else found.replace("{", "{{")

    return VARIABLE.sub(value, text.replace("{", "{{"))


def regex(pattern: str, where: object) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"{where}: {pattern!r} is not a regular expression: {error}") from None
