"""From OODT's beans to the rules that do the same."""

import operator
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from headrace.model import ConfigError
from headrace.model.errors import suggest
from headrace.oodt import defaults
from headrace.oodt.ancillary import Ancillary
from headrace.oodt.extractors import Finder
from headrace.oodt.mime import MimeTypes
from headrace.oodt.spring import DEEPEST, Bean, Definitions
from headrace.oodt.text import from_environment, is_true, template
from headrace.oodt.workflow import WorkflowEvent
from headrace.sources import staging
from headrace.sources.staging import Product, Reject, Rule
from headrace.sources.staging.rule import RuleLike, dotted

_OPERATORS = {
    "equal_to": operator.eq, "not_equal_to": operator.ne,
    "greater_than": operator.gt, "less_than": operator.lt,
}  # fmt: skip
_PHASES = (defaults.BEFORE, defaults.SUCCESS, defaults.FAILURE)
_FILE_SELECTORS = ("file", "filePrefix", "fileSuffix", "fileKey")


class Beans:
    """The default beans, and those of the given files. Options override the files' settings."""

    def __init__(self, files: Sequence[Path], options: Mapping[str, Any], find: Finder) -> None:
        settings = {name: default for name, (_, default) in defaults.OPTIONS.items()}
        self.defined = Definitions(defaults.ACTIONS | defaults.PRECONDITIONS, settings)
        for file in files:
            self.defined.read(file)
        self._options, self._find = options, find

    def rule(self, id: str | Bean, depth: int = 0) -> RuleLike:
        if isinstance(id, str) and ":" in id:
            return self._find(id)
        try:
            bean = self._resolved(id, depth)
            if bean.kind not in _MAKERS:
                raise ConfigError(
                    f"the Java class {bean.kind} has no equivalent; use an ExternAction, "
                    "or give a Python function as module:function in place of the id"
                )
            return _MAKERS[bean.kind](_Properties(self, bean, depth))
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"{getattr(id, 'kind', id)}: {error}") from error

    def phases(self, id: str | Bean, depth: int = 0) -> list[str]:
        """A Python action runs after the ingest, unless it has `phases` of its own."""
        if isinstance(id, str) and ":" in id:
            return list(getattr(self._find(id), "phases", [defaults.SUCCESS]))
        properties = self._resolved(id, depth).properties
        if "phases" not in properties and "actionToCall" in properties:
            return self.phases(properties["actionToCall"], depth + 1)
        phases = _listed(properties.get("phases"))
        if not phases or not all(phase in _PHASES for phase in phases):
            raise ConfigError(f"the action {id} needs phases from {', '.join(_PHASES)}")
        return phases

    def setting(self, name: str) -> str:
        option = defaults.OPTIONS.get(name, ("",))[0]
        if given := self._options.get(option):
            return ",".join(given) if isinstance(given, list) else str(given)
        if name not in self.defined.settings:
            raise ConfigError(f"nothing sets ${{{name}}}; write its value in place")
        text = self.defined.settings[name]
        try:
            return text if option in ("subject", "message") else from_environment(text)
        except ConfigError as error:
            raise ConfigError(f"give --{option}" if option else str(error)) from None

    def _resolved(self, id: object, depth: int) -> Bean:
        if depth > DEEPEST:
            raise ConfigError("beans refer to each other in a circle")
        if not isinstance(bean := id, Bean):
            if str(id) not in self.defined.beans:
                hint = suggest(str(id), self.defined.beans)
                raise ConfigError(
                    f"no bean has the id '{id}'; give its file as --beanRepo, or {hint}"
                )
            bean = self.defined.beans[str(id)]
        if not bean.parent:
            return bean
        parent = self._resolved(bean.parent, depth + 1)
        return Bean(bean.kind or parent.kind, parent.properties | bean.properties)


class _Properties:
    def __init__(self, beans: Beans, bean: Bean, depth: int) -> None:
        self._beans, self._given, self._depth = beans, bean.properties, depth

    def __call__(self, name: str, default: str | None = None) -> str:
        if not isinstance(text := self._given.get(name, default), str):
            raise ConfigError(f"it needs the property {name}")
        return re.sub(r"\$\{([^}]*)\}", lambda match: self._beans.setting(match[1]), text)

    def texts(self, name: str) -> list[str]:
        given = self._given.get(name)
        text = ",".join(map(str, given)) if isinstance(given, list) else self(name, "")
        return [each.strip() for each in text.split(",") if each.strip()]

    def rules(self, name: str) -> list[RuleLike]:
        return [self._beans.rule(id, self._depth + 1) for id in _listed(self._given.get(name))]

    def files(self) -> dict[str, Any]:
        """Which of a product's files a deletion or a move is about."""
        for name in _FILE_SELECTORS:
            if self(name, ""):
                raise ConfigError(f"{name} is not supported; choose files by fileExtension")
        if not is_true(self("keepExistingExtension", "true")):
            raise ConfigError("keepExistingExtension must be true")
        extension = self("fileExtension", "")
        return {"data": not extension, "sidecars": [extension] if extension else []}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


class _Comparison(Rule):
    """A precondition as OODT writes them: a fact, an operator and a value."""

    def __init__(
        self, get: _Properties, what: str, fact: Callable[[Product], Any], value: Any
    ) -> None:
        self._what, self._fact, self._value = what, fact, value
        self._operator = get("type", "equal_to").lower()
        if self._operator not in _OPERATORS:
            raise ConfigError(f"unknown type; {suggest(self._operator, _OPERATORS)}")

    def __call__(self, product: Product) -> None:
        if not _OPERATORS[self._operator](self._fact(product), self._value):
            wanted = f"{self._operator.replace('_', ' ')} {self._value}".lower()
            raise Reject(f"{self._what} must be {wanted}")


def _exists(get: _Properties) -> Rule:
    suffix = dotted(extension) if (extension := get("fileExtension", "")) else ""
    wanted = is_true(get("compareItem", "true"))
    rule = _Comparison(
        get, f"'has a {suffix or 'data'} file'", lambda p: bool(p.seen[suffix]), wanted
    )
    rule.suffixes = [suffix] if suffix else []
    return rule


def _has_type(get: _Properties) -> Rule:
    repository = get("mimeTypeRepo", "")
    # A file that is not there is Tika's own list, for which the built-in types stand in.
    known = Path(repository) if Path(repository).is_file() else None
    types = MimeTypes(known, magic=is_true(get("useMagic", "false")))
    return _Comparison(get, "its type", lambda p: types.hierarchy(p)[0], get("compareItem"))


def _by_type(get: _Properties) -> Rule:
    wanted = set(get.texts("mimeTypes"))

    def matches(product: Product) -> bool:
        return not wanted.isdisjoint(product.metadata.get("MimeTypesHierarchy", [product.type]))

    return staging.When(get.rules("actionToCall"), passes=matches)


def _command(get: _Properties) -> Rule:
    folder = from_environment(get("workingDir", ""))
    words = [template(word) for word in shlex.split(get("executeCommand"))]
    return staging.Command(words, folder=Path(folder) if folder else None)


def _mail(get: _Properties) -> Rule:
    to = [a for a in map(from_environment, get.texts("recipients")) if "@" in a]
    wording = {name: template(get(name, "")) for name in ("subject", "message") if get(name, "")}
    return staging.Mail(get("mailHost"), get("sender"), to, **wording)


_MAKERS: dict[str, Callable[[_Properties], RuleLike]] = {
    "DeleteFile": lambda get: staging.Delete(**get.files()),
    "MoveFile": lambda get: staging.Move(from_environment(get("toDir")), **get.files()),
    "FilemgrUniquenessChecker": lambda get: staging.Unique(),
    "WorkflowMgrStatusUpdate": lambda get: WorkflowEvent(
        get("workflowMgrUrl"), "{ProductType}" + get("ingestSuffix", "Ingest")
    ),
    "EmailNotification": _mail,
    "ExternAction": _command,
    "GroupAction": lambda get: staging.When(get.rules("actionsToCall")),
    "MimeTypeCrawlerAction": _by_type,
    "TernaryAction": lambda get: staging.When(
        get.rules("successAction"),
        passes=get.rules("conditionAction"),
        otherwise=get.rules("failureAction"),
    ),
    "IngestAncillary": lambda get: Ancillary(
        get("fileSuffix", "") + dotted(get("fileExtension")),
        get("productType"),
        get("relatedKey", ""),
        required=is_true(get("failMissingFile", "false")),
    ),
    "ExistanceCheckComparator": _exists,
    "FileSizeComparator": lambda get: _Comparison(
        get, "its size", lambda product: product.size, int(get("compareItem"))
    ),
    "FilemgrUniquenessCheckComparator": lambda get: _Comparison(
        get, "'is ingested'", lambda p: p.archive.has(p.filename), is_true(get("compareItem"))
    ),
    "MimeTypeComparator": _has_type,
    "Quiet": lambda get: staging.Quiet(float(get("seconds"))),
    "PathUtilsNamingConvention": lambda get: staging.Rename(template(get("namingConv"))),
}
