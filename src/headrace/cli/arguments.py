"""The commands and their options. Each names the function that carries it out."""

import re
from argparse import REMAINDER, SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from headrace import __version__
from headrace.model import ConfigError
from headrace.model.errors import suggest


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line that suggests the right spelling, in place of the whole usage."""
        if wrong := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            choices = wrong[2].replace("'", "").split(", ")
            message = f"there is no '{wrong[1]}'; {suggest(wrong[1], choices)}"
        raise ConfigError(f"{message} (see `{self.prog} --help`)")


def parse(argv: Sequence[str]) -> Namespace:
    """Names and words may come before, between and after the options."""
    words = list(argv) or ["--help"]
    if "search" in words:  # argparse takes `-draft` for an option, but not ` -draft`
        start = words.index("search")
        words[start:] = [f" {w}" if re.match(r"-(?!-|h$)", w) else w for w in words[start:]]
    args, rest = parser().parse_known_args(words)
    lists = [getattr(args, name) for name in ("targets", "query", "ids") if name in args]
    for word in rest:
        if word.startswith("-"):
            options = re.findall(r"--[a-z-]+", args.parser.format_usage())
            args.parser.error(f"unknown option {word}; {suggest(word.split('=')[0], options)}")
        if not lists:
            args.parser.error(f"'{word}' is one word too many")
        lists[0].append(word)
    return args


def parser() -> ArgumentParser:
    root = _Parser(
        prog="headrace",
        description="Keep search indexes exactly in step with your content.",
        allow_abbrev=False,
    )
    root.add_argument("--version", action="version", version=f"headrace {__version__}")
    common_options(root)
    root.set_defaults(config=None, state=None, json=False)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    add = _command(commands, "sync", "sync:sync", "bring outputs in step")
    add("targets", nargs="*", metavar="JOB|FOLDER|URL", help="by default, every job")
    add("--dry-run", action="store_true", help="say what would be fetched and deleted")
    add("--watch", action="store_true", help="then keep in step as things change, until stopped")
    add("--confirm-deletes", action="store_true", help="carry out deletions that would be held")
    add("--full", action="store_true", help="list everything, and try every failed document again")
    add("--workers", type=_positive, metavar="N", help="by default, one for each core")

    add = _command(commands, "search", "search:search", "search the embedded index")
    add("query", nargs="+", metavar="QUERY", help='words, "a phrase", -excluded')
    add("--limit", type=_positive, default=10, metavar="N", help="documents to show (10)")
    add("--parts", type=_positive, metavar="N", help="parts to show of each (3; with --json, 1)")
    add("--as", dest="user", metavar="USER", help="find only what this person may read")
    add("--job", help="search one job's records")
    _where(add)
    add(
        "--mode",
        choices=["text", "vector", "hybrid"],
        help="by default hybrid, if there are vectors",
    )

    add = _command(
        commands, "status", "accounts:status", "show jobs, runs, failures and held deletions"
    )
    add("--runs", type=_positive, default=3, metavar="N", help="runs to show of each job (3)")

    add = _command(commands, "explain", "accounts:explain", "tell what happened to one document")
    add("id", metavar="ID", help="its id, or the path of a file")
    add("--job", help="look in one job")
    add("--as", dest="user", metavar="USER", help="say whether this person may read it, and why")

    add = _command(commands, "access", "access:access", "show a person's tokens")
    add("user", metavar="USER")
    add("--output", metavar="NAME", help="print this output's filter clause instead")

    add = _command(
        commands, "verify", "upkeep:verify", "read outputs back and compare them with the ledger"
    )
    add("targets", nargs="*", metavar="JOB", help="by default, every job")
    add("--repair", action="store_true", help="mend what differs")
    add(
        "--take-over",
        action="store_true",
        help="with --repair: also clear what another ledger left",
    )

    add = _command(
        commands, "reset", "upkeep:reset", "send everything to an output again on the next sync"
    )
    add("output", metavar="OUTPUT")
    add("--job", help="for one job only")

    add = _command(commands, "forget", "upkeep:forget", "drop a job or an output from the ledger")
    add("name", nargs="?", metavar="NAME", help="a job, or else an output, or else a folder")
    add("--job", help="drop the output NAME from this job only")
    add("--all", action="store_true", help="drop every job")
    add("--purge", action="store_true", help="also delete its records from the outputs")

    _bulk_commands(commands)
    _collection_commands(commands)
    _archive_commands(commands)

    add = _command(commands, "oodt", "oodt:oodt", "stand in for Apache OODT's programs")
    add("tool", choices=["crawl", "ctl", "filemgr"], help="each has its own --help")
    add("options", nargs=REMAINDER, metavar="...", help="its options").required = False

    add = _command(
        commands, "replay", "sync:replay", "feed a collection through the rest of its job"
    )
    add("collection", metavar="COLLECTION")
    _where(add)
    add("--from-step", metavar="STEP", help="begin with this step, not the one after the store")

    add = _command(commands, "init", "setup:init", "write a starter configuration")
    add("folder", nargs="?", default=".", metavar="FOLDER", help="the folder to index (this one)")

    add = _command(
        commands, "check", "setup:check", "validate the configuration and try its connections"
    )
    add("targets", nargs="*", metavar="JOB", help="by default, every job")
    return root


def _bulk_commands(commands: Any) -> None:
    add = _command(commands, "serve", "serve:serve", "run jobs unattended; an API and a console")
    add("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    add("--port", type=_port, metavar="N", help="for HTTP: by default 7390; 0 takes a free one")
    add("--bulk-port", type=_port, metavar="N", help="for push jobs: by default 7391")
    add("--public-url", metavar="URL", help="the address that browsers use, as behind a proxy")
    add("--tls-cert", metavar="FILE", help="a certificate chain in PEM, which turns TLS on")
    add("--tls-key", metavar="FILE", help="its private key, unless that is in the same file")
    add("--plaintext", action="store_true", help="go without TLS even beyond this machine")

    add = _command(commands, "push", "push:push", "bulk-load JSON Lines or CSV")
    add("file", nargs="?", metavar="FILE", help="or - for standard input")
    add("--to", required=True, metavar="URL", help="headrace://HOST:PORT/JOB; headraces:// for TLS")
    add("--id", metavar="FIELD", help="the key or column that holds each record's id (id)")
    add("--mode", choices=["replace", "partial", "append", "remove", "delete"], help="of every row")
    add("--format", choices=["jsonl", "csv"], help="by default, as the file's name or start says")
    add(
        "--transaction",
        nargs="?",
        const=True,
        metavar="NAME",
        help="show nothing until the whole file has arrived, or with a NAME until --commit",
    )
    add("--commit", action="store_true", help="then commit the transaction; needs no FILE")
    add("--rollback", action="store_true", help="discard the transaction")
    add("--final-merge", action="store_true", help="then optimise the outputs")
    add("--update-spelling", action="store_true", help="then rebuild the spelling dictionary")
    add("--ca", metavar="FILE", help="the certificates to trust, in place of the system's")
    add("--plaintext", action="store_true", help="go without TLS even beyond this machine")


def _collection_commands(commands: Any) -> None:
    actions = _group(commands, "collection", "list, show, export and delete stored documents")

    add = _command(actions, "list", "collection:list_", "list the collections, or the ids in one")
    add("name", nargs="?", metavar="COLLECTION")
    _where(add)

    add = _command(actions, "show", "collection:show", "show one stored document")
    add("name", metavar="COLLECTION")
    add("id", metavar="ID")
    add("--content", action="store_true", help="write its raw content instead")

    add = _command(actions, "export", "collection:export", "write stored documents as JSON Lines")
    add("name", metavar="COLLECTION")
    _where(add)

    add = _command(actions, "delete", "collection:delete", "delete stored documents")
    add("name", metavar="COLLECTION")
    add("ids", nargs="*", metavar="ID")
    _where(add)
    add("--all", action="store_true", help="delete the whole collection")


def _archive_commands(commands: Any) -> None:
    actions = _group(commands, "archive", "list and delete archived products")
    listing = _command(actions, "list", "archive:list_", "list every version of every product")
    deleting = _command(actions, "delete", "archive:delete", "delete products for good")
    deleting("products", nargs="+", metavar="PRODUCT", help="NAME, NAME@VERSION or a product id")
    for add in (listing, deleting):
        add("--archive", metavar="DIR", help="by default, the one in the state folder")


def _group(commands: Any, name: str, summary: str) -> Any:
    group = commands.add_parser(name, help=summary, description=summary)
    common_options(group)
    return group.add_subparsers(title="commands", metavar="COMMAND", required=True)


def _command(commands: Any, name: str, run: str, summary: str) -> Any:
    command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.set_defaults(run=run, parser=command)
    common_options(command)
    return command.add_argument


def common_options(command: ArgumentParser) -> None:
    """Allowed before or after the command's name."""
    add = command.add_argument_group("common options", argument_default=SUPPRESS).add_argument
    add("--config", metavar="FILE", help="by default, headrace.toml in this folder or above")
    add("--state", metavar="DIR", help="where the ledger and the embedded index are kept")
    add("--json", action="store_true", default=SUPPRESS, help="print JSON Lines")


def _where(add: Any) -> None:
    add(
        "--where",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="only documents with this field value; may be repeated",
    )


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)
