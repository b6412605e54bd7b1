"""Media types from a Tika `mime-info` file, and OODT's map from types to extractors."""

import fnmatch
import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

from msgspec import Struct

from headrace.model import ConfigError, Skip
from headrace.oodt.extractors import Finder, extractor
from headrace.oodt.text import attribute, from_environment, is_true, read_xml, regex
from headrace.sources.staging import Product, Reject, Rule, Wait
from headrace.sources.staging.errors import Unclaimed
from headrace.sources.staging.rule import RuleLike, apply

_AS_TIKA_SAYS = {"text/xml": "application/xml"}
_UNKNOWN = "application/octet-stream"


class MimeTypes:
    """With `magic`, a file whose name says nothing is known by its first bytes."""

    def __init__(self, repository: Path | None = None, *, magic: bool = False) -> None:
        self._magic = magic
        self._globs: list[tuple[re.Pattern[str], str]] = []
        self._parents: dict[str, str] = {}
        for kind in read_xml(repository, "mime-info").iter("mime-type") if repository else ():
            name = attribute(kind, "type", repository)
            for glob in kind.iter("glob"):
                pattern = attribute(glob, "pattern", repository)
                if not is_true(glob.get("isregex")):
                    pattern = "(?i)" + fnmatch.translate(pattern)
                self._globs.append((regex(pattern, repository), name))
            for parent in kind.iter("sub-class-of"):
                self._parents[name] = attribute(parent, "type", repository)
        self._globs.sort(key=lambda glob: -len(glob[0].pattern))  # the most specific wins

    def hierarchy(self, product: Product) -> list[str]:
        """Its type, then that type's ancestors."""
        named = (kind for pattern, kind in self._globs if pattern.fullmatch(product.filename))
        usual = _AS_TIKA_SAYS.get(product.type, product.type)
        types = [next(named, "") or usual or self._sniffed(product) or _UNKNOWN]
        while (parent := self._parents.get(types[-1])) and parent not in types:
            types.append(parent)
        return types

    def _sniffed(self, product: Product) -> str:
        if not (self._magic and product.size):
            return ""
        from headrace.steps.extract.formats import sniff

        try:
            return sniff(next(product.pieces()), "")
        except Skip:
            return ""


class Entry(Struct):
    """One `<mime>` of a map, as written."""

    naming: str | None
    extractors: list[tuple[str, Path | None, list[str]]]
    """Each one's class, configuration file and precondition ids."""


class MimeMap(Struct):
    repository: Path | None
    magic: bool
    entries: dict[str, Entry]
    """By media type. The default is under ""."""


def read_map(path: Path) -> MimeMap:
    root = read_xml(path, "mimetypemap")
    entries = {} if (default := root.find("default")) is None else {"": _entry(default, path)}
    entries |= {attribute(mime, "type", path): _entry(mime, path) for mime in root.findall("mime")}
    repository = from_environment(root.get("mimeRepo", ""))
    return MimeMap(
        path.parent / repository if repository else None, is_true(root.get("magic")), entries
    )


def _entry(element: Element, path: Path) -> Entry:
    naming = element.find("namingConvention")
    entry = Entry(None if naming is None else attribute(naming, "id", path), [])
    for each in element.findall("extractor"):
        config, file = each.find("config"), None
        if config is not None and (name := config.get("file")):
            file = path.parent / (
                from_environment(name) if is_true(config.get("envReplace")) else name
            )
        checks = [attribute(check, "id", path) for check in each.iter("preCondComparator")]
        entry.extractors.append((attribute(each, "class", path), file, checks))
    return entry


class AutoDetect(Rule):
    """Runs the extractors of the product's type, then of its ancestors, or else the defaults."""

    def __init__(
        self, path: Path, bean: Callable[[str], RuleLike], find: Finder, suffix: str
    ) -> None:
        plan = read_map(path)
        try:
            self._types = MimeTypes(plan.repository, magic=plan.magic)
            self._naming = {t: bean(e.naming) for t, e in plan.entries.items() if e.naming}
            self._extractors = {
                kind: [
                    (list(map(bean, checks)), extractor(name, config, find, suffix))
                    for name, config, checks in entry.extractors
                ]
                for kind, entry in plan.entries.items()
            }
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error
        pairs = [pair for pairs in self._extractors.values() for pair in pairs]
        self.inner = [rule for checks, main in pairs for rule in (*checks, main)]

    def __call__(self, product: Product) -> None:
        types = self._types.hierarchy(product)
        chosen = [pair for kind in types for pair in self._extractors.get(kind, [])]
        if not (chosen := chosen or self._extractors.get("", [])):
            raise Unclaimed(f"no extractor is mapped to {types[0]}")
        ready, refusal = [], None
        for checks, main in chosen:
            try:
                apply(checks, product)
                ready.append(main)
            except Reject as error:
                refusal = error
        if not ready:
            raise Wait(str(refusal))
        apply(ready, product)
        product.update({"MimeTypesHierarchy": types})
        if naming := self._naming.get(types[0]) or self._naming.get(""):
            apply([naming], product)
