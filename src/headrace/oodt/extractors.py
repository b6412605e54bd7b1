"""OODT's metadata extractors, each made from its own kind of configuration file."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from headrace.model import ConfigError
from headrace.oodt.text import (
    VARIABLE,
    attribute,
    from_environment,
    is_true,
    read_file,
    read_xml,
    regex,
    simple_name,
    template,
)
from headrace.sources.staging import FileFacts, Product, Reject, Rule, Sidecar, When, read_met
from headrace.sources.staging.command import execute
from headrace.sources.staging.rule import RuleLike, apply, dotted, filled

Finder = Callable[[str], RuleLike]
"""Makes a rule from a registered name or `module:attribute`."""

_TIMEOUT = 3600
_DATE_PARTS = {
    "yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "DDD": "%j", "HH": "%H",
    "mm": "%M", "ss": "%S", "SSS": "%f", "Z": "%z",
}  # fmt: skip


def extractor(name: str, config: Path | None, find: Finder, suffix: str = ".met") -> RuleLike:
    """The equivalent of a Java class, or else a rule of Headrace's."""
    simple = simple_name(name)
    if simple == "MetReaderExtractor":
        return Sidecar(properties(config).get(_SUFFIX_KEY, suffix) if config else suffix)
    if simple == "TikaCmdLineMetExtractor":
        fixed = properties(config) if config else {}
        return When([FileFacts(), lambda product: fixed])
    if simple in _CONFIGURED:
        if not config:
            raise ConfigError(f"{simple} needs its configuration file")
        return _CONFIGURED[simple](config)
    if "." in name and ":" not in name:
        raise ConfigError(
            f"{name} is a Java class with no equivalent; name a Python function as "
            "module:function, or run your program with ExternMetExtractor"
        )
    return find(name)


def properties(path: Path) -> dict[str, str]:
    """A Java properties file, without its \\u escapes."""
    text = re.sub(r"\\\r?\n\s*", "", read_file(path).decode("utf-8-sig", errors="replace"))
    pairs = re.findall(r"(?m)^[ \t]*([^\s#!=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*?)\s*?$", text)
    return {key: re.sub(r"\\([\\:= ])", r"\1", value) for key, value in pairs}


class Extern(Rule):
    """Runs a program that writes `<working folder>/<file name>.<extension>`."""

    def __init__(self, config: Path) -> None:
        run = read_xml(config, "externextractor").find("exec")
        program = None if run is None else run.find("extractorBinPath")
        if run is None or program is None or not (program.text or "").strip():
            raise ConfigError(f"{config} needs <exec> with an <extractorBinPath>")
        folder = from_environment(run.get("workingDir", ""))
        self._folder = Path(folder).resolve() if folder else None
        self.suffixes = [dotted(from_environment(run.get("metFileExt", "")) or "met")]
        self.command = [_argument(program), *map(_argument, run.iterfind("args/arg"))]

    def __call__(self, product: Product) -> Mapping[str, Any]:
        folder = self._folder or product.path.parent
        met = folder / (product.filename + self.suffixes[0])
        before = met.exists() and met.stat().st_ctime_ns
        execute([filled(part, product, met=str(met)) for part in self.command], folder, _TIMEOUT)
        product.look_again()
        if folder == product.path.parent:
            content = product.sidecar(self.suffixes[0])
        else:  # an old file there may be about another product of the same name
            content = (
                met.read_bytes() if met.exists() and met.stat().st_ctime_ns != before else None
            )
        if content is None:
            raise Reject(f"{self.command[0]} did not write {met}")
        return read_met(content, met)


def _argument(element: Element) -> str:
    text = (element.text or "").strip()
    text = (from_environment(text) if is_true(element.get("envReplace")) else text).replace(
        "{", "{{"
    )
    if is_true(element.get("isDataFile")):
        text = "{path}"
    elif is_true(element.get("isMetFile")):
        text = "{met}"
    return f"{text}.{ending}" if (ending := element.get("appendExt")) else text


class FilenameTokens(Rule):
    """Keys from the delimited pieces of a file's name, from ranges of it, and constants."""

    def __init__(self, config: Path) -> None:
        groups = {group.get("name"): _group(group) for group in read_xml(config, "input")}
        tokens = groups.get("TokenNameListGroup", {})
        self._keys = tokens.get("TokenMetKeys", [])
        self._delimiter = regex("".join(tokens.get("Delimeter", "_")), config)  # so spelt
        self._date = _date_format(groups.get("ProductionDateTimeGroup", {}), config)
        self._common = {
            key: list(map(from_environment, values))
            for key, values in groups.get("CommonMetadata", {}).items()
        }
        self._ranges = {}
        for key, numbers in groups.get("SubstringOffsetGroup", {}).items():
            if len(numbers) != 2 or not all(re.fullmatch("[1-9][0-9]{0,3}", n) for n in numbers):
                raise ConfigError(f"{config}: {key} needs a position from 1, and a length")
            self._ranges[key] = slice(start := int(numbers[0]) - 1, start + int(numbers[1]))

    def __call__(self, product: Product) -> Mapping[str, Any]:
        name = product.filename
        tokens = self._delimiter.split(name.partition(".")[0]) if self._keys else []
        if len(tokens) > len(self._keys):
            raise Reject(f"its name has more than {len(self._keys)} pieces")
        found = dict(zip(self._keys, tokens, strict=False))
        if self._date and (text := found.get("ProductionDateTime")):
            try:
                moment = datetime.strptime(text, self._date).astimezone()
            except (ValueError, OverflowError):
                raise Reject(f"the date in its name does not match {self._date}") from None
            found["ProductionDateTime"] = moment.isoformat(timespec="milliseconds")
        for key, piece in self._ranges.items():
            if piece.stop > len(name):
                raise Reject(f"its name is too short to hold {key}")
            found[key] = name[piece].strip()
        return found | self._common


def _group(group: Element) -> dict[str, list[str]]:
    return {
        entry.get("name", ""): [
            (each.text or "").strip() for each in entry.findall("element") or [entry]
        ]
        for entry in group
    }


def _date_format(group: dict[str, list[str]], config: Path) -> str:
    def part(match: re.Match[str]) -> str:
        if match[1] is None and match[0] not in _DATE_PARTS:
            raise ConfigError(f"{config}: a DateTimeFormat may use {', '.join(_DATE_PARTS)}")
        return _DATE_PARTS[match[0]] if match[1] is None else match[1]

    java = "".join(group.get("DateTimeFormat", "")).replace("%", "%%")
    return re.sub(r"'([^']*)'|([A-Za-z])\2*", part, java)


class TypePatterns(Rule):
    """The product type whose template matches the file's name, and the keys within it."""

    def __init__(self, config: Path) -> None:
        root = read_xml(config, "config")
        elements = {
            attribute(element, "name", config): attribute(element, "regexp", config)
            for element in root.iter("element")
        }
        self._types = []
        for kind in root.iter("product-type"):
            pieces = VARIABLE.split(attribute(kind, "template", config))
            keys = pieces[1::2]
            if unknown := set(keys) - elements.keys():
                raise ConfigError(f"{config}: there is no <element> named {min(unknown)}")
            pieces[::2] = map(re.escape, pieces[::2])
            pieces[1::2] = [f"(?P<key{n}>{elements[key]})" for n, key in enumerate(keys)]
            self._types.append(
                (attribute(kind, "name", config), keys, regex("".join(pieces), config))
            )

    def __call__(self, product: Product) -> Mapping[str, Any]:
        for name, keys, pattern in self._types:
            if match := pattern.fullmatch(product.filename):
                return {key: match[f"key{n}"] for n, key in enumerate(keys)} | {"ProductType": name}
        raise Reject("its name matches no product type's template")


class CopyAndRewrite(Rule):
    """The keys of one metadata file, or else of the product's sidecar, with some rewritten."""

    def __init__(self, config: Path) -> None:
        settings = properties(config)
        self._rewrites = {}
        for setting, key in settings.items():
            if re.fullmatch(r"rewriteField\d+", setting):
                if f"{key}.pattern" not in settings:
                    raise ConfigError(f"{config}: {key}.pattern is missing")
                self._rewrites[key] = template(settings[f"{key}.pattern"])
        self._original: RuleLike = Sidecar()
        if path := from_environment(settings.get("orig.met.file.path", "")):
            self._original = lambda product: read_met(read_file(Path(path)), path)
        self.inner = [self._original]

    def __call__(self, product: Product) -> None:
        apply([self._original], product)
        product.update({"Filename": product.filename, "FileLocation": product.path.parent})
        for key, pattern in self._rewrites.items():
            product.update({key: filled(pattern, product)})


_SUFFIX_KEY = "org.apache.oodt.cas.metadata.extractors.MetReader.metFileExt"
_CONFIGURED: dict[str, Callable[[Path], Rule]] = {
    "ExternMetExtractor": Extern,
    "FilenameTokenMetExtractor": FilenameTokens,
    "ProdTypePatternMetExtractor": TypePatterns,
    "CopyAndRewriteExtractor": CopyAndRewrite,
}
