"""`serve`."""

import logging
import signal
import socket
import ssl
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from ipaddress import ip_address

from headrace.bulk.messages import DEFAULT_PORT
from headrace.bulk.server import BulkServer, listen
from headrace.bulk.token import Tokens
from headrace.cli.terminal import Terminal, counted, when
from headrace.config.project import Project
from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe, redact
from headrace.server.http import serving
from headrace.server.log import log
from headrace.server.supervisor import Supervisor
from headrace.store.export import json_line

HTTP_PORT = 7390


def serve(args: Namespace, terminal: Terminal) -> bool:
    with _logging(terminal), suppress(KeyboardInterrupt), ExitStack() as stack:
        supervisor = Supervisor(Project(args.config, args.state))
        ports = _Ports(args, terminal, supervisor, stack)
        hang_up = signal.signal(signal.SIGHUP, lambda *_: supervisor.reload())
        stack.callback(signal.signal, signal.SIGHUP, hang_up)
        stack.enter_context(supervisor)
        ports.open()
        jobs = [job.name for job in supervisor.jobs()]
        log("started", f"Serving {counted(len(jobs), 'job')}: {', '.join(jobs)}", jobs=jobs)
        stack.callback(log, "stopping", "Stopping. Nothing is lost: the next runs go on from here.")
        while supervisor.healthy:
            time.sleep(1)
            ports.follow_push_jobs()
        raise Unavailable("the scheduler has failed; start the server again")
    return True


class _Ports:
    """They are tried at once, so that a wrong address starts no job."""

    def __init__(
        self, args: Namespace, terminal: Terminal, supervisor: Supervisor, stack: ExitStack
    ) -> None:
        self._args, self._terminal, self._supervisor = args, terminal, supervisor
        self._stack, self._tls = stack, _tls(args)
        if args.bulk_port:
            self._listen(args.bulk_port).close()
        self._http = stack.enter_context(self._http_listener())
        self._bulk: socket.socket | None = None
        self._announced: set[str] = set()

    def open(self) -> None:
        self._tokens = Tokens(self._supervisor.project.state)
        if self._supervisor.loaders:
            self._open_bulk()
        site = self._open_http()
        self.follow_push_jobs()
        if site:
            self._announce(site)
        log("token", f"The token is in {self._tokens.place()}.")

    def follow_push_jobs(self) -> None:
        jobs = list(self._supervisor.loaders)
        new, self._announced = [job for job in jobs if job not in self._announced], set(jobs)
        if new and not self._bulk:
            try:
                self._open_bulk()
            except Unavailable as error:
                log("no bulk port", f"The bulk port stays closed: {error}", trouble=True)
        for job in new if self._bulk else ():
            assert self._bulk
            host, port = self._bulk.getsockname()[:2]
            place = f"[{host}]" if ":" in host else host
            url = f"headrace{'s' * bool(self._tls)}://{place}:{port}/{job}"
            self._announce({"job": job, "url": url, "host": host, "port": port})
            log("listening", f"{job}: taking records at {url}", job=job, url=url)

    def _announce(self, address: dict[str, object]) -> None:
        self._terminal.data(address)
        self._terminal.out.flush()

    def _open_bulk(self) -> None:
        port = self._args.bulk_port
        self._bulk = self._listen(DEFAULT_PORT if port is None else port)
        server = BulkServer(self._supervisor.loaders, self._bulk, self._tokens, self._tls)
        self._stack.enter_context(server)

    def _open_http(self) -> dict[str, object] | None:
        args, (host, port) = self._args, self._http.getsockname()[:2]
        wanted = serving(
            self._supervisor, self._http, self._tokens, tls=self._tls, public_url=args.public_url
        )
        try:
            site = self._stack.enter_context(wanted)
        except ConfigError as error:
            if args.port is not None or args.public_url:
                raise
            self._http.close()
            log("no http", f"Serving without HTTP: {error}")
            return None
        if args.port is None and port != HTTP_PORT:
            log("port taken", f"Port {HTTP_PORT} is taken, so HTTP is on {port}.", port=port)
        log("listening", f"The console and the API are at {site.url}", url=site.url)
        if not self._terminal.json:
            self._terminal.note(f"Sign in with {site.login_link}")
        return {"url": site.url, "login": site.login_link, "host": host, "port": port}

    def _http_listener(self) -> socket.socket:
        if self._args.port is None:
            with suppress(Unavailable):
                return self._listen(HTTP_PORT)
        return self._listen(self._args.port or 0)

    def _listen(self, port: int) -> socket.socket:
        listener = listen(self._args.host, port)
        host = listener.getsockname()[0]
        if not (self._tls or self._args.plaintext or ip_address(host).is_loopback):
            listener.close()
            raise ConfigError(
                f"on {host} the token and the records would cross the network unencrypted; "
                "give --tls-cert, or --plaintext"
            )
        return listener


def _tls(args: Namespace) -> ssl.SSLContext | None:
    if not args.tls_cert:
        if args.tls_key:
            raise ConfigError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(args.tls_cert, args.tls_key, password="")
    except OSError as error:
        raise ConfigError(
            f"cannot use {args.tls_cert}: {describe(error)}; "
            "give a certificate and its unencrypted key, in PEM"
        ) from error
    return context


@contextmanager
def _logging(terminal: Terminal) -> Iterator[None]:
    logger, handler = logging.getLogger("headrace"), _Log(terminal)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Log(logging.Handler):
    """To standard error: sentences, or with --json, JSON Lines."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        moment, message = datetime.fromtimestamp(record.created, UTC), redact(record.getMessage())
        with suppress(OSError):  # jobs go on though nobody reads the log any more
            if self._terminal.json:
                entry = {
                    "time": moment.isoformat(timespec="milliseconds"),
                    "level": record.levelname.lower(),
                    "message": message,
                }
                sys.stderr.write(json_line(entry | getattr(record, "facts", {})) + "\n")
            else:
                self._terminal.note(f"{when(moment)} {message}")
