"""Calling a step, and making sense of what it returns."""

from collections import Counter
from typing import TypeAlias

from headrace.engine.process import worker
from headrace.engine.process.tasks import Skipped, Trouble
from headrace.model import Document, HeadraceError, Produced, Retry, Skip, Step, Unavailable
from headrace.model.access import tokens
from headrace.model.errors import describe

Outcome: TypeAlias = list[Document] | Skipped | Trouble


def call(step: Step, docs: list[Document]) -> list[Outcome]:
    """One outcome for each document. Parts come back named within their parent."""
    if not step.batch:
        return [outcome for doc in docs for outcome in _call_once(step, [doc])]
    return _call_once(step, docs)


def _call_once(step: Step, docs: list[Document]) -> list[Outcome]:
    worker.renew_time_limit()
    parents = [doc.part for doc in docs]
    try:
        if not step.batch:
            return [_parts(step, parents[0], step(docs[0]))]
        produced = step.many([doc.replace() for doc in docs])  # the originals may be needed again
        if len(produced) != len(docs):
            raise HeadraceError(f"it returned {len(produced)} results for {len(docs)} documents")
        return [_parts(step, parent, one) for parent, one in zip(parents, produced, strict=True)]
    except (Exception, SystemExit) as error:
        if len(docs) > 1 and not isinstance(error, Retry | Unavailable):
            half = len(docs) // 2  # one of them is to blame
            return _call_once(step, docs[:half]) + _call_once(step, docs[half:])
        if isinstance(error, Skip):
            return [Skipped(describe(error))]
        return [Trouble.of(error, step.name)] * len(docs)


def _parts(step: Step, parent: str, produced: Produced) -> list[Document] | Skipped:
    if isinstance(produced, Document) and produced.part == parent:
        produced.part = ""
        _check_access(produced)
        return [produced]
    if produced is None:
        return Skipped(f"dropped by {step.name}")
    parts = []
    for doc in produced if hasattr(produced, "__iter__") else [produced]:
        if not isinstance(doc, Document):
            raise HeadraceError(f"it returned a {type(doc).__name__}; a step returns documents")
        _check_access(doc)
        name = "" if doc.part == parent else str(doc.part).removeprefix(f"{parent}/")
        parts.append(doc.replace(part=name))  # a generator may change and yield one object again
    repeats, seen = Counter(doc.part for doc in parts), Counter[str]()
    for doc in parts:
        if repeats[doc.part] > 1:
            seen[doc.part] += 1
            doc.part = f"{doc.part}#{seen[doc.part]}".removeprefix("#")
    return parts or Skipped(f"dropped by {step.name}")


def _check_access(doc: Document) -> None:
    if doc.access is not None and not isinstance(doc.access, tuple):
        try:
            doc.access = tokens(doc.access)  # a copy, which no later change to the list can reach
        except TypeError:
            raise HeadraceError("a document's access is a list of principals, or an Acl") from None
