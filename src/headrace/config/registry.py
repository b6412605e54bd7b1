"""Finding a plug-in by its type: a registered name, or `module:attribute`."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeAlias

from headrace.model import ConfigError
from headrace.model.errors import describe, suggest

Kind: TypeAlias = Literal["source", "step", "output", "authority", "rule"]

# The same as this package's entry points, which would take 25 ms to read at every start.
BUILT_IN: dict[Kind, dict[str, str]] = {
    "source": {
        "archive": "headrace.sources.archive:ArchiveSource",
        "collection": "headrace.sources.collection:CollectionSource",
        "files": "headrace.sources.files:Files",
        "imap": "headrace.sources.imap:Imap",
        "mediawiki": "headrace.sources.mediawiki:MediaWiki",
        "push": "headrace.sources.push:Push",
        "s3": "headrace.sources.buckets:Bucket",
        "sftp": "headrace.sources.sftp:Sftp",
        "smb": "headrace.sources.smb:Smb",
        "sql": "headrace.sources.sql:Sql",
        "staging": "headrace.sources.staging:Staging",
        "web": "headrace.sources.web:Web",
    },
    "step": {
        "chunk": "headrace.steps.chunk:Chunk",
        "embed": "headrace.steps.embed:Embed",
        "extract": "headrace.steps.extract:Extract",
        "fields": "headrace.steps.fields:Fields",
        "filter": "headrace.steps.filter:Filter",
        "mode": "headrace.steps.store:Mode",
        "rows": "headrace.steps.rows:Rows",
        "store": "headrace.steps.store:Store",
    },
    "output": {
        "collection": "headrace.outputs.collection:CollectionOutput",
        "elasticsearch": "headrace.outputs.elasticsearch:Elasticsearch",
        "index": "headrace.outputs.index:Index",
        "jsonl": "headrace.outputs.jsonl:JsonLines",
        "meilisearch": "headrace.outputs.meilisearch:Meilisearch",
        "opensearch": "headrace.outputs.opensearch:OpenSearch",
        "postgres": "headrace.outputs.postgres:Postgres",
        "qdrant": "headrace.outputs.qdrant:Qdrant",
        "solr": "headrace.outputs.solr:Solr",
        "sqlite": "headrace.outputs.sqlite:SQLite",
    },
    "authority": {
        "file": "headrace.authorities.file:FileAuthority",
        "ldap": "headrace.authorities.ldap:Ldap",
        "system": "headrace.authorities.system:System",
    },
    "rule": {
        "checksum": "headrace.sources.staging:Checksum",
        "command": "headrace.sources.staging:Command",
        "delete": "headrace.sources.staging:Delete",
        "file_facts": "headrace.sources.staging:FileFacts",
        "has_sidecar": "headrace.sources.staging:HasSidecar",
        "mail": "headrace.sources.staging:Mail",
        "move": "headrace.sources.staging:Move",
        "pattern": "headrace.sources.staging:Pattern",
        "quiet": "headrace.sources.staging:Quiet",
        "rename": "headrace.sources.staging:Rename",
        "set": "headrace.sources.staging:Set",
        "sidecar": "headrace.sources.staging:Sidecar",
        "size": "headrace.sources.staging:Size",
        "unique": "headrace.sources.staging:Unique",
        "unzip": "headrace.sources.staging:Unzip",
        "webhook": "headrace.sources.staging:Webhook",
        "when": "headrace.sources.staging:When",
        "workflow_event": "headrace.oodt.workflow:WorkflowEvent",
        "write_metadata": "headrace.sources.staging:WriteMetadata",
    },
}
EXAMPLES: dict[Kind, str] = {
    "source": '{ type = "files", path = "docs" }',
    "step": '"extract", or "my_steps:redact" for a function in my_steps.py',
    "output": 'type = "index"',
    "authority": 'type = "ldap"',
    "rule": '"delete", or "my_rules:check" for a function in my_rules.py',
}
_CHECKED_BY_HASH = b"\3"  # the flags of such a bytecode file, after its four magic bytes


def find(kind: Kind, name: str, folder: Path | None) -> Any:
    """A module beside the configuration is found too, though never instead of an installed one."""
    if ":" not in name:
        return _load(BUILT_IN[kind].get(name) or _registered(kind, name))
    if folder:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        _compile_by_hash(folder.joinpath(*name.partition(":")[0].split(".")))
    return _load(name)


def entry_point_group(kind: Kind) -> str:
    return "headrace.authorities" if kind == "authority" else f"headrace.{kind}s"


def _compile_by_hash(module: Path) -> None:
    """Python's usual bytecode misses an edit that keeps a file's size and its second.

    The old code would then run under the new code's fingerprint.
    """
    from importlib.util import cache_from_source

    source = str(module / "__init__.py") if os.path.isdir(module) else f"{module}.py"
    with suppress(OSError, ValueError):
        if Path(cache_from_source(source)).read_bytes()[4:5] == _CHECKED_BY_HASH:
            return
    import py_compile

    with suppress(OSError, ValueError):  # the import will report whatever matters
        mode = py_compile.PycInvalidationMode.CHECKED_HASH
        py_compile.compile(source, invalidation_mode=mode, quiet=2)


def _registered(kind: Kind, name: str) -> str:
    from importlib.metadata import entry_points

    known = {point.name: point.value for point in entry_points(group=entry_point_group(kind))}
    if name not in known:
        hint = suggest(name, {*known, *BUILT_IN[kind]})
        if not hint.endswith("?"):
            hint += f", as in {EXAMPLES[kind]}"
        raise ConfigError(f"there is no {kind} type '{name}'; {hint}")
    return known[name]


def _load(target: str) -> Any:
    module, _, attribute = target.partition(":")
    try:
        found: Any = import_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import '{module}': {describe(error)}") from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            where = getattr(found, "__file__", None) or module
            hint = suggest(name, [n for n in dir(found) if not n.startswith("_")])
            raise ConfigError(f"{where} has no '{name}'; {hint}")
        found = getattr(found, name)
    return found
