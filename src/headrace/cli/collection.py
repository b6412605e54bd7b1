"""`collection list`, `show`, `export` and `delete`."""

import shutil
from argparse import Namespace

from headrace.cli.terminal import Terminal, counted
from headrace.config.collection import Collection
from headrace.config.project import Project
from headrace.config.where import conditions
from headrace.model import ConfigError, HeadraceError
from headrace.store.export import described


def list_(args: Namespace, terminal: Terminal) -> bool:
    if args.name:
        for id in _collection(args).ids(conditions(args.where)):
            terminal.data({"collection": args.name, "id": id})
            terminal.line(id)
        return True
    if args.where:
        raise ConfigError("--where needs the name of a collection")
    collections = Collection.all(Project(args.config, args.state).state)
    for collection in collections:
        documents, parts = collection.count()
        terminal.data({"collection": collection.name, "documents": documents, "parts": parts})
        terminal.line(
            f"{collection.name}: {counted(documents, 'document')}, {counted(parts, 'part')}"
        )
    if not collections:
        terminal.note("No collections yet; a `store` step makes one.")
    return True


def show(args: Namespace, terminal: Terminal) -> bool:
    if not (parts := _collection(args).get(args.id)):
        raise HeadraceError(f"collection '{args.name}' has no document '{args.id}'")
    if args.content:
        if parts[0].content is None:
            raise HeadraceError(f"'{args.id}' was stored without content, as after `extract`")
        if terminal.out.isatty():
            raise ConfigError("raw content could upset the terminal; redirect it to a file")
        with parts[0].open() as content:
            shutil.copyfileobj(content, terminal.out.buffer)
        return True
    for doc in parts:
        facts = described(doc)
        terminal.data(facts)
        terminal.line(terminal.styled(f"{doc.id} {doc.part}".strip(), "bold"))
        facts["vector"] = counted(len(doc.vector), "dimension") if doc.vector else None
        shown = {name: facts[name] for name in ("title", "url", "type", "size", "access", "vector")}
        for name, value in (shown | doc.fields).items():
            if value not in (None, ""):
                terminal.line(f"  {name}: {value}")
        for line in doc.text.splitlines():
            terminal.line(f"  | {line.expandtabs()}")
    return True


def export(args: Namespace, terminal: Terminal) -> bool:
    _collection(args).export(terminal.out, conditions(args.where))
    return True


def delete(args: Namespace, terminal: Terminal) -> bool:
    if sum(map(bool, (args.ids, args.where, args.all))) != 1:
        raise ConfigError("say what to delete: ids, or --where, or --all")
    collection = _collection(args)
    if args.where:
        deleted, parts = collection.delete_where(conditions(args.where))
        terminal.data({"collection": args.name, "deleted": deleted, "parts": parts})
        terminal.line(
            f"deleted {counted(parts, 'part')} of {counted(deleted, 'document')} from {args.name}"
        )
        return True
    if args.all:
        deleted, _ = collection.count()
        collection.drop()
    else:
        deleted = collection.delete(*args.ids)
    terminal.data({"collection": args.name, "deleted": deleted})
    terminal.line(f"deleted {counted(deleted, 'document')} from {args.name}")
    return True


def _collection(args: Namespace) -> Collection:
    return Collection(args.name, Project(args.config, args.state).state)
