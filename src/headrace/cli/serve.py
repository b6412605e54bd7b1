"""`serve`."""

import logging
import os
import signal
import ssl
from argparse import Namespace
from contextlib import suppress
from ipaddress import ip_address

from headrace.bulk.messages import DEFAULT_PORT
from headrace.bulk.server import BulkServer, listen
from headrace.bulk.token import VARIABLE, server_token, token_path
from headrace.cli.terminal import Terminal
from headrace.config.project import Project
from headrace.model import ConfigError
from headrace.model.errors import describe
from headrace.sources.push import Push


def serve(args: Namespace, terminal: Terminal) -> bool:
    project = Project(args.config, args.state)
    jobs = [job for job in project.jobs(project.configured) if isinstance(job.source, Push)]
    if not jobs:
        raise ConfigError('there is no job to serve; add one with source = { type = "push" }')
    tls = _tls(args)
    with listen(args.host, DEFAULT_PORT if args.bulk_port is None else args.bulk_port) as listener:
        host, port = listener.getsockname()[:2]
        if not (tls or args.plaintext or ip_address(host).is_loopback):
            raise ConfigError(
                f"on {host} the token and the records would cross the network unencrypted; "
                "give --tls-cert, or --plaintext"
            )
        token = server_token(project.state)
        logging.getLogger("headrace").addHandler(_Notes(terminal))
        server = BulkServer(
            jobs, project.state, project.ledger.open, listener=listener, token=token, tls=tls
        )
        with suppress(KeyboardInterrupt), server:
            place = f"[{host}]" if ":" in host else host
            for job in jobs:
                url = f"headrace{'s' * bool(tls)}://{place}:{port}/{job.name}"
                terminal.data({"job": job.name, "url": url, "host": host, "port": port})
                terminal.note(f"{job.name}: taking records at {url}")
            where = VARIABLE if os.environ.get(VARIABLE) else token_path(project.state)
            terminal.note(f"The token is in {where}.")
            while True:
                signal.pause()
    return True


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


class _Notes(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        self._terminal.note(record.getMessage())
