"""A job: one source, shared steps, and outputs that may each have further steps."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec import Struct

from headrace.engine.policy import AccessMode, Policy
from headrace.engine.process.keys import KeyTemplate
from headrace.engine.retries import Retries
from headrace.model import NOBODY, PUBLIC, Access, ConfigError, Output, Source, Step
from headrace.model.access import check_authority, scoped
from headrace.model.errors import suggest
from headrace.model.plugins import Limits, check_reads


class Branch(Struct, frozen=True):
    """An output, with the steps that lead to it."""

    output: Output
    steps: Sequence[Step] = ()
    key: str | None = None
    """A template for the records' keys, such as `{url}`."""

    @property
    def name(self) -> str:
        return self.output.name or type(self.output).__name__.lower()


class Definition:
    """All that the engine needs to know of a job."""

    config: Path | None = None
    """The file that it was configured in."""

    replays = ""
    """The output whose collection stands in for the job's own source, if one does."""

    def __init__(
        self,
        name: str,
        source: Source,
        branches: Sequence[Branch],
        *,
        access: Access | None = None,
        access_mode: AccessMode = "fallback",
        retries: Retries | None = None,
        limits: Limits | None = None,
        workers: int | None = None,
        full_every: float = 24 * 3600,
    ) -> None:
        self.name = name
        self.source = source
        self.branches = list(branches)
        """Each with its whole chain of steps, the shared ones included."""
        self.access = NOBODY if access is None else scoped(access, "", name)
        self.access_mode = access_mode
        """The job's access stands in for, adds to, or replaces the source's."""
        self.retries = retries or Retries()
        self.limits = limits or Limits()
        self.workers = _cores() if workers is None else workers
        self.full_every = full_every
        """Seconds after which a change feed is checked against a full listing."""
        if isinstance(access, str) and access != PUBLIC:
            raise ConfigError(f'access must be "public" or a list of principals: ["{access}"]')
        if access_mode not in (modes := get_args(AccessMode)):
            raise ConfigError(
                f"there is no access_mode '{access_mode}'; {suggest(access_mode, modes)}"
            )
        if access is None and access_mode != "fallback":
            raise ConfigError(f"access_mode '{access_mode}' needs the job's own access; set it")
        self._check()

    @property
    def policy(self) -> Policy:
        mode = (
            "fallback" if self.replays else self.access_mode
        )  # what was stored has had it applied
        return Policy(self.name, self.source.authority, self.access, mode)

    @property
    def steps(self) -> list[Step]:
        """Every step once."""
        return list({id(step): step for b in self.branches for step in b.steps}.values())

    def _check(self) -> None:
        if not (self.name and self.name.isprintable()):
            raise ConfigError(f"{self.name!r} cannot name a job; use printable characters")
        if not self.branches:
            raise ConfigError(f"job '{self.name}' has no outputs; give it one")
        if self.source.authority:
            check_authority(self.source.authority)
        least = {
            "workers": self.workers,
            "concurrency": self.source.concurrency,
            "limits.seconds": self.limits.seconds,
            "limits.memory_mb": self.limits.memory_mb,
        }
        for setting, value in least.items():
            if value < 1:
                raise ConfigError(f"{setting} must be at least 1, not {value}")
        for step in self.steps:
            check_reads(step.reads)
        names, targets = set(), set()
        for branch in self.branches:
            target = branch.output.target() or id(branch.output)
            if target in targets:
                raise ConfigError(
                    f"job '{self.name}' writes twice to the target of '{branch.name}'"
                )
            if branch.name in names:
                raise ConfigError(
                    f"job '{self.name}' has two outputs called '{branch.name}'; "
                    'give one another name, as in output.named("copy")'
                )
            names.add(branch.name)
            targets.add(target)
            if branch.key is not None:
                KeyTemplate(branch.key)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
