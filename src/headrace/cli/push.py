"""`push`."""

import io
import os
import signal
import ssl
import sys
from argparse import Namespace
from contextlib import ExitStack, closing
from itertools import chain, islice
from threading import Lock
from typing import cast
from urllib.parse import unquote, urlsplit

from headrace.bulk.client import BulkIngester
from headrace.bulk.link import is_local
from headrace.bulk.messages import DEFAULT_PORT, Status
from headrace.bulk.token import VARIABLE, known_token
from headrace.cli.progress import Watcher
from headrace.cli.terminal import Terminal, typable
from headrace.config.state import find_config, state_folder
from headrace.model import ConfigError
from headrace.model.errors import describe
from headrace.steps.rows.row import BadRow, Row, column_name, keys_of
from headrace.steps.rows.stream import RowStream

_DONE_BY_MODE = {
    "partial": "updated",
    "append": "updated",
    "remove": "updated",
    "delete": "deleted",
}


def push(args: Namespace, terminal: Terminal) -> bool:
    _check(args)
    host, port, job, tls = _address(args.to, args.ca, args.plaintext)
    with ExitStack() as stack:
        file = stack.enter_context(_open(args.file))
        id = args.id or "id"
        rows = RowStream(file, args.file or "", args.format, wanted=[column_name(id)])
        size = os.path.getsize(args.file) if args.file not in (None, "-") else 0
        tally = stack.enter_context(closing(_Tally(job, rows, size, terminal)))
        ingester = BulkIngester(
            host,
            port,
            job=job,
            token=_token(host, args),
            tls=tls,
            transaction=args.transaction,
            final_merge=args.final_merge,
            update_spelling=args.update_spelling,
            on_error=lambda _, reason: tally.reject(reason),
            on_status=tally.show,
        )
        try:
            status = _load(ingester, rows, id, args, tally)
        except KeyboardInterrupt:
            tally.close()
            terminal.note(f"Stopped. {_aftermath(args, tally)}")
            raise SystemExit(128 + signal.SIGINT) from None
    _report(job, status, tally.rejected, args, terminal)
    return not tally.rejected


class _Tally:
    """The progress bar and the bad rows, which two threads report to."""

    def __init__(self, job: str, rows: RowStream, size: int, terminal: Terminal) -> None:
        self.sent = self.rejected = 0
        self.all_taken = False
        self._rows, self._size, self._terminal = rows, size, terminal
        self._watcher = Watcher(job, terminal)
        self._lock = Lock()

    def reject(self, reason: str) -> None:
        with self._lock:
            self.rejected += 1
            self._watcher.close()  # the bar makes way, until the next status
            self._terminal.note(reason)

    def show(self, status: Status) -> None:
        self.all_taken |= status.state == "finishing"
        expected = self.sent * max(1, self._size / (self._rows.position or 1))
        with self._lock:
            self._watcher.progress(status.added or status.queued, round(expected))

    def close(self) -> None:
        with self._lock:
            self._watcher.close()


def _load(
    ingester: BulkIngester, rows: RowStream, id: str, args: Namespace, tally: _Tally
) -> Status:
    rest = iter(rows)
    first = list(islice(rest, 1))  # a wrong header is found before it can break a transaction
    with ingester:
        for found in chain(first, rest):
            try:
                if isinstance(found, BadRow):
                    raise found
                line, row = found
                ingester.send(_record(row, id, line), mode=args.mode, origin=f"line {line}")
                tally.sent += 1
            except BadRow as bad:
                tally.reject(describe(bad))
        if args.rollback:
            return ingester.rollback()
        return ingester.commit() if args.commit else ingester.end()


def _record(row: Row, id: str, line: int) -> Row:
    if not (keys := [id] if id in row else keys_of(row, [column_name(id)])):
        raise BadRow(line, f"has no '{id}'; fill it in, or name another with --id")
    if keys == ["id"]:
        return row
    record = row | {"id": row[keys[0]]}
    if "id" in row:  # then it is a field like any other
        fields = row.get("fields", {})
        record["fields"] = {"id": row["id"]} | (
            fields if type(fields) is dict else {"fields": fields}
        )
    return record


def _report(job: str, status: Status, rejected: int, args: Namespace, terminal: Terminal) -> None:
    counts = {
        "added": status.added,
        "queued": status.queued,
        "rejected": rejected,
        "skipped": status.skipped,
    }
    terminal.data({"job": job} | counts)
    # A commit also counts the records of earlier pushes, which had their own modes.
    names = {} if args.commit else {"added": _DONE_BY_MODE.get(args.mode, "added")}
    told = ", ".join(f"{n:,} {names.get(name, name)}" for name, n in counts.items() if n)
    if args.rollback:
        told = "rolled back" if status.state == "cancelled" else "nothing to roll back"
    terminal.line(f"{job}: {told or ('no records' if args.file else 'done')}")
    if _stays_open(args):
        words = f"--to {typable(args.to)} --transaction {typable(args.transaction)} --commit"
        terminal.note(f"Nothing shows until: headrace push {words}")


def _aftermath(args: Namespace, tally: _Tally) -> str:
    if tally.all_taken:
        return "The server has every record, and goes on to deliver them."
    if args.transaction:
        return "Nothing of the transaction shows, unless its commit was already on its way."
    return "What the server has taken stays."


def _stays_open(args: Namespace) -> bool:
    return isinstance(args.transaction, str) and not (args.commit or args.rollback)


def _check(args: Namespace) -> None:
    polishes = args.final_merge or args.update_spelling
    if (args.commit or args.rollback) and not isinstance(args.transaction, str):
        raise ConfigError("--commit and --rollback need --transaction NAME")
    if args.rollback and (args.commit or args.file):
        raise ConfigError("--rollback takes neither --commit nor a FILE")
    if _stays_open(args) and not args.file:
        raise ConfigError(
            f"'{args.transaction}' is taken for the transaction's name; "
            "put FILE before --transaction, or add --commit or --rollback"
        )
    if _stays_open(args) and polishes:
        raise ConfigError(
            "in a transaction, give --final-merge and --update-spelling with --commit"
        )
    if not (args.file or args.commit or args.rollback or polishes):
        raise ConfigError("name a FILE to push, or - for standard input")


def _token(host: str, args: Namespace) -> str | None:
    """The state folder's token opens this machine's server, so no other may see it."""
    if is_local(host):
        return known_token(state_folder(args.state, find_config(args.config)))
    if not os.environ.get(VARIABLE):
        raise ConfigError(f"set {VARIABLE} to the token of the server on {host}")
    return None


def _address(
    url: str, ca: str | None, plaintext: bool
) -> tuple[str, int, str, ssl.SSLContext | bool]:
    """The host, the port, the job and the TLS to use."""
    try:
        parts = urlsplit(url)
        host, port, job = parts.hostname, parts.port, unquote(parts.path.strip("/"))
        if parts.scheme not in ("headrace", "headraces") or not (host and job):
            raise ValueError
    except ValueError:
        raise ConfigError("--to takes headrace://HOST:PORT/JOB, or headraces://… for TLS") from None
    if "@" in parts.netloc or parts.query:
        raise ConfigError("--to takes no token or options; put the token in HEADRACE_TOKEN")
    secure = parts.scheme == "headraces" or not (plaintext or is_local(host))
    if ca and not secure:
        raise ConfigError("--ca is for TLS; write headraces:// in --to")
    try:
        tls = secure and ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise ConfigError(
            f"cannot use {ca}: {describe(error)}; give certificates in PEM"
        ) from error
    return host, DEFAULT_PORT if port is None else port, job, tls


def _open(name: str | None) -> io.BufferedIOBase:
    if name is None:
        return io.BytesIO()
    if name == "-":
        return cast(io.BufferedIOBase, sys.stdin.buffer)
    try:
        return open(name, "rb")
    except OSError as error:
        raise ConfigError(f"cannot read {name}: {error.strerror}") from error
