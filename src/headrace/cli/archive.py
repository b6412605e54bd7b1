"""`archive list` and `delete`."""

from argparse import Namespace

from msgspec import structs

from headrace.cli.terminal import Terminal, counted
from headrace.config.project import Project
from headrace.model import ConfigError
from headrace.model.text import escape
from headrace.store.archive import Archive


def list_(args: Namespace, terminal: Terminal) -> bool:
    with _archive(args) as archive:
        for product in archive.products():
            folder, files = archive.folder_of(product), list(map(structs.asdict, product.files))
            terminal.data(structs.asdict(product) | {"label": product.label, "files": files})
            terminal.line(f"{escape(product.label)}  {product.id}  {folder}")
    return True


def delete(args: Namespace, terminal: Terminal) -> bool:
    with _archive(args) as archive:
        deleted = archive.delete(*args.products)
    terminal.data({"archive": str(archive.path), "deleted": deleted})
    terminal.line(f"deleted {counted(deleted, 'product')}; the next sync updates the outputs")
    return True


def _archive(args: Namespace) -> Archive:
    archive = Archive(Project(args.config, args.state).archive_path(args.archive))
    if not archive.exists:
        archive.close()
        raise ConfigError(f"there is no archive in {archive.path}; name one with --archive")
    return archive
