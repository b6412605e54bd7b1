"""A job as a tree, from its source through its steps to its outputs."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from headrace.config.registry import BUILT_IN, Kind
from headrace.engine.job import Branch, Definition
from headrace.engine.process.stage import Stage
from headrace.model.errors import redact
from headrace.model.text import storable


class Node(Struct):
    kind: Literal["source", "step", "output"]
    name: str
    type: str
    detail: str | None
    """The folder that it reads, or the target that it writes."""
    next: "list[Node]"


def tree_of(job: Definition, place: object) -> Node:
    type = _type("source", job.source)
    return Node("source", type, type, _shown(place), _beyond(job.branches, 0))


def _beyond(branches: Sequence[Branch], depth: int) -> list[Node]:
    """What follows the first steps, which these branches share."""
    nodes, rest = [], list(branches)
    while rest:
        first = rest.pop(0)
        if len(first.steps) == depth:
            type, target = _type("output", first.output), _shown(first.output.target())
            nodes.append(Node("output", first.name, type, target, []))
            continue
        stage = Stage(step := first.steps[depth])
        alike = [b for b in rest if len(b.steps) > depth and stage.does(b.steps[depth])]
        rest = [branch for branch in rest if branch not in alike]
        following = _beyond([first, *alike], depth + 1)
        nodes.append(Node("step", step.name, _type("step", step), None, following))
    return nodes


def _type(kind: Kind, plugin: object) -> str:
    name = type(plugin).__name__
    return next((t for t, at in BUILT_IN[kind].items() if at.endswith(f":{name}")), name)


def _shown(place: object) -> str | None:
    return redact(storable(str(place))) if place else None
