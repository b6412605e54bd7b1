"""Headrace keeps search indexes exactly in step with the places where content lives.

import headrace as hr

hr.Job("notes", source=hr.Files("notes")).sync()
hits = hr.search("refund")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that a command or a worker loads only what it needs.
_HOMES = {
    "bulk.client": "BulkIngester",
    "config.access": "tokens",
    "config.collection": "Collection",
    "config.directory": "Directory",
    "config.job": "Branch Job",
    "config.ledger": "Ledger",
    "config.project": "Project",
    "config.search": "search",
    "model.plugins": "Limits",
    "engine.retries": "Retries",
    "engine.report": "Observer Report",
    "model": (
        "Acl Authority Checkpoint ConfigError Context CursorExpired Deletion Document Forbidden "
        "Fragment Gone HeadraceError Hint Notice Output Person Record Ref Retry Skip Source "
        "Step Stream Unavailable Unlisted step"
    ),
    "model.coordinates": "Coordinates",
    "outputs.index": "Hit Index",
    "outputs.sqlite": "SQLite",
    "sources.files": "Files",
    "sources.staging": "Product Reject Rule Staging Wait",
    "steps.chunk": "Chunk",
    "steps.embed": "Embed",
    "steps.extract": "Extract",
    "steps.fields": "Fields",
    "steps.filter": "Filter",
    "steps.rows": "Rows",
    "steps.store": "Mode Store",
    "store.archive": "Archive",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}

if TYPE_CHECKING:
    from headrace.bulk.client import BulkIngester
    from headrace.config.access import tokens
    from headrace.config.collection import Collection
    from headrace.config.directory import Directory
    from headrace.config.job import Branch, Job
    from headrace.config.ledger import Ledger
    from headrace.config.project import Project
    from headrace.config.search import search
    from headrace.engine.report import Observer, Report
    from headrace.engine.retries import Retries
    from headrace.model import (
        Acl,
        Authority,
        Checkpoint,
        ConfigError,
        Context,
        CursorExpired,
        Deletion,
        Document,
        Forbidden,
        Fragment,
        Gone,
        HeadraceError,
        Hint,
        Notice,
        Output,
        Person,
        Record,
        Ref,
        Retry,
        Skip,
        Source,
        Step,
        Stream,
        Unavailable,
        Unlisted,
        step,
    )
    from headrace.model.coordinates import Coordinates
    from headrace.model.plugins import Limits
    from headrace.outputs.index import Hit, Index
    from headrace.outputs.sqlite import SQLite
    from headrace.sources.files import Files
    from headrace.sources.staging import Product, Reject, Rule, Staging, Wait
    from headrace.steps.chunk import Chunk
    from headrace.steps.embed import Embed
    from headrace.steps.extract import Extract
    from headrace.steps.fields import Fields
    from headrace.steps.filter import Filter
    from headrace.steps.rows import Rows
    from headrace.steps.store import Mode, Store
    from headrace.store.archive import Archive
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'headrace' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"headrace.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Acl",
    "Archive",
    "Authority",
    "Branch",
    "BulkIngester",
    "Checkpoint",
    "Chunk",
    "Collection",
    "ConfigError",
    "Context",
    "Coordinates",
    "CursorExpired",
    "Deletion",
    "Directory",
    "Document",
    "Embed",
    "Extract",
    "Fields",
    "Files",
    "Filter",
    "Forbidden",
    "Fragment",
    "Gone",
    "HeadraceError",
    "Hint",
    "Hit",
    "Index",
    "Job",
    "Ledger",
    "Limits",
    "Mode",
    "Notice",
    "Observer",
    "Output",
    "Person",
    "Product",
    "Project",
    "Record",
    "Ref",
    "Reject",
    "Report",
    "Retries",
    "Retry",
    "Rows",
    "Rule",
    "SQLite",
    "Skip",
    "Source",
    "Staging",
    "Step",
    "Store",
    "Stream",
    "Unavailable",
    "Unlisted",
    "Wait",
    "search",
    "step",
    "tokens",
]
