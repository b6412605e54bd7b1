"""The bulk port: a thread for each client."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Self

from headrace.bulk.channel import STALL_SECONDS, Channel
from headrace.bulk.frames import LARGEST_FRAME, Garbled, Unframer
from headrace.bulk.ingest import Ingest
from headrace.bulk.loader import Loader
from headrace.bulk.messages import VERSION, Abort, Begin, Request
from headrace.bulk.token import Tokens
from headrace.model import ConfigError, HeadraceError, Unavailable
from headrace.model.errors import describe, suggest

MOST_CLIENTS = 200
_LARGEST_GREETING = 8192
_log = logging.getLogger("headrace")


class BulkServer:
    """Serves while its block lasts. Stopping it in any way loses nothing that it acknowledged."""

    def __init__(
        self,
        loaders: Mapping[str, Loader],
        listener: socket.socket,
        tokens: Tokens,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`loaders` may change meanwhile."""
        self._loaders, self._listener, self._tokens, self._tls = loaders, listener, tokens, tls
        self._places = threading.Semaphore(MOST_CLIENTS)

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while self._listener.fileno() >= 0:
            self._places.acquire()  # further clients wait in the system's queue
            try:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._attend, args=[connection], daemon=True).start()
            except (OSError, RuntimeError):  # it is stopping, or out of descriptors or threads
                self._places.release()
                time.sleep(0.1)

    def _attend(self, connection: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError):  # the client has gone
            stack.callback(self._places.release)
            stack.enter_context(connection).settimeout(STALL_SECONDS)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            channel = Channel[Request](connection, Unframer(Request, _LARGEST_GREETING))
            stack.callback(channel.close)
            try:
                self._serve(channel)
            except (ConnectionError, TimeoutError, ssl.SSLError):
                raise
            except Exception as error:
                if not isinstance(error, HeadraceError):
                    _log.warning("An ingest failed: %s", describe(error))
                channel.send(Abort(describe(error), isinstance(error, ConfigError)), STALL_SECONDS)
                channel.linger(0.5)

    def _serve(self, channel: Channel[Request]) -> None:
        begin = channel.receive(STALL_SECONDS)
        if not isinstance(begin, Begin):
            raise Garbled(f"a connection must start with `begin`, within {STALL_SECONDS} s")
        if self._tokens.role(begin.token) not in ("admin", "push"):
            raise ConfigError("the token is wrong; use the server's HEADRACE_TOKEN or token file")
        if begin.version != VERSION:
            raise ConfigError(
                f"the server speaks version {VERSION} of the bulk protocol, not {begin.version}; "
                "upgrade the older side"
            )
        if not (loader := self._loaders.get(begin.job)):
            hint = suggest(begin.job, self._loaders)
            raise ConfigError(f"the server has no push job '{begin.job}'; {hint}")
        channel.unframer.limit = LARGEST_FRAME
        with loader.tickets.issue(begin) as ticket:
            Ingest(channel, loader, ticket).run()


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise Unavailable(
            f"cannot listen on {host}:{port}: {describe(error)}; choose another host or port"
        ) from error
