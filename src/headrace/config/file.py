"""Reading `headrace.toml`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from msgspec import Struct

from headrace.config.directory import Directory
from headrace.config.job import Branch, Job
from headrace.config.plugins import make_output, make_source, make_step
from headrace.config.registry import EXAMPLES
from headrace.config.schedule import Recheck
from headrace.config.settings import at, check_keys, expanded, typed
from headrace.engine.policy import AccessMode
from headrace.engine.process.keys import KeyTemplate
from headrace.engine.retries import Retries
from headrace.model import Acl, ConfigError, Output, Step
from headrace.model.errors import suggest
from headrace.model.fingerprint import fingerprint
from headrace.model.plugins import Limits

if TYPE_CHECKING:
    from headrace.config.notify import Notifier


class _Readers(Struct, forbid_unknown_fields=True):
    allow: list[str] = []
    deny: list[str] = []


_OPTIONS: dict[str, Any] = {
    "access": str | list[str] | _Readers,
    "access_mode": AccessMode,
    "workers": int,
    "full_every": float,
    "retries": Retries,
    "limits": Limits,
    "schedule": str,
    "timezone": str,
    "watch": bool,
    "recheck": Recheck,
}


class ConfigFile:
    """A job is built only when it is asked for, so one job's missing secret stops no other."""

    def __init__(self, path: Path) -> None:
        import tomllib

        self.path, self._folder = path, path.parent
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError:
            raise ConfigError(f"{path} is not UTF-8; save it with that encoding") from None
        except tomllib.TOMLDecodeError as error:
            hint = "; write paths with / or in 'single quotes'" * bool(
                re.search(r"\\|hex", str(error))
            )
            raise ConfigError(f"{path} is not valid TOML: {error}{hint}") from None
        with self._here():
            check_keys(document, ("outputs", "authorities", "jobs", "notify"))
            self._outputs, self._jobs = _tables(document, "outputs"), _tables(document, "jobs")
            self._authorities = _tables(document, "authorities")
            self._notify = _tables(document, "notify", "notifiers")
        indexes = [name for name, table in self._outputs.items() if table.get("type") == "index"]
        self.default_output = indexes[0] if indexes else "index"
        if not indexes:
            self._outputs.setdefault("index", {"type": "index"})

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    @property
    def outputs(self) -> list[str]:
        return list(self._outputs)

    def folder(self, job: str) -> Path | None:
        """What the job's `files` source reads, found without building the job."""
        source = self._jobs[job].get("source")
        if isinstance(source, dict) and source.get("type") == "files":
            with suppress(ConfigError):  # building the job will say what is wrong
                path = typed(expanded(source.get("path"), "path"), Path, self._folder)
                return Path(os.path.realpath(path))
        return None

    def directory(self) -> Directory:
        with self._here(), at("authorities"):
            return Directory(self._authorities, self._folder)

    def notifiers(self) -> "dict[str, Notifier]":
        from headrace.config.notify import make_notifier

        found = {}
        for name, table in self._notify.items():
            with self._here(), at(f"notify.{name}"):
                found[name] = make_notifier(table)
        return found

    def digest(self, job: str) -> str:
        """Changes with the job's settings and those of the outputs that it may use."""
        table = self._jobs.get(job, {})
        specs = _list(table.get("outputs", [self.default_output]))
        used = [spec.get("to") if isinstance(spec, dict) else spec for spec in specs]
        return fingerprint(table, {n: each for n, each in self._outputs.items() if n in used})

    def output(self, name: str) -> Output:
        with self._here():
            return self._output(name)

    def job(self, name: str) -> Job:
        with self._here():
            table = self._jobs[name]
            with at(f"jobs.{name}"):
                check_keys(table, ("source", "steps", "outputs", *_OPTIONS))
                if "source" not in table:
                    raise ConfigError(f"it needs a source, such as {EXAMPLES['source']}")
                made: dict[str, Step] = {}
                steps = self._steps(table.get("steps", ["extract"]), made)
                with at("outputs"):
                    specs = _list(table.get("outputs", [self.default_output]))
                    wanted = [self._branch(n, spec, made) for n, spec in enumerate(specs)]
                with at("source"):
                    source = make_source(table["source"], self._folder)
                options = self._options(table)
            branches = [Branch(self._output(to), own, self._key(to)) for to, own in wanted]
            with at(f"jobs.{name}"):
                job = Job(name, source, steps, branches, **options)
        job.config = self.path
        return job

    def _output(self, name: str) -> Output:
        settings = {key: value for key, value in self._outputs[name].items() if key != "key"}
        if settings.get("type") == "collection":
            settings.setdefault("collection", name)
        with at(f"outputs.{name}"):
            return make_output(settings, self._folder).named(name)

    def _key(self, name: str) -> str | None:
        with at(f"outputs.{name}.key"):
            key: str | None = typed(self._outputs[name].get("key"), str | None)
            if key is not None:
                KeyTemplate(key)
        return key

    def _branch(self, position: int, spec: Any, made: dict[str, Step]) -> tuple[str, list[Step]]:
        with at(f"[{position}]"):
            table = spec if isinstance(spec, dict) else {"to": spec}
            if "type" in table or not isinstance(table.get("to"), str):
                raise ConfigError(
                    'expected the NAME of an [outputs.NAME], or { to = "NAME", steps = [...] }'
                )
            check_keys(table, ("to", "steps"))
            if table["to"] not in self._outputs:
                raise ConfigError(
                    f"there is no output '{table['to']}'; {suggest(table['to'], self._outputs)}"
                )
            return table["to"], self._steps(table.get("steps", []), made)

    def _steps(self, specs: Any, made: dict[str, Step]) -> list[Step]:
        """Equal settings give one object, so that equal beginnings of branches run once."""
        steps = []
        with at("steps"):
            for position, spec in enumerate(_list(specs)):
                settings = fingerprint({"type": spec} if isinstance(spec, str) else spec)
                with at(f"[{position}]"):
                    if settings not in made:
                        made[settings] = make_step(spec, self._folder)
                steps.append(made[settings])
        return steps

    def _options(self, table: Mapping[str, Any]) -> dict[str, Any]:
        options = {}
        for name, kind in _OPTIONS.items():
            if name in table:
                with at(name):
                    options[name] = _option(expanded(table[name], name), kind)
        return options

    @contextmanager
    def _here(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{self.path}: {error}") from error.__cause__


def _tables(document: Mapping[str, Any], section: str, what: str = "") -> dict[str, dict[str, Any]]:
    tables = document.get(section, {})
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise ConfigError(f"each of the {what or section} needs a name: write [{section}.NAME]")
    return tables


def _option(value: Any, kind: Any) -> Any:
    if kind in (Retries, Limits, Recheck) and isinstance(value, dict):
        kinds = get_type_hints(kind)
        check_keys(value, kinds)
        for key, item in value.items():
            with at(key):
                _option(item, kinds[key])
    option = typed(value, kind)
    if isinstance(option, int | float) and not option >= 0:
        raise ConfigError(f"it cannot be {option}")
    return Acl(option.allow, option.deny) if isinstance(option, _Readers) else option


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
