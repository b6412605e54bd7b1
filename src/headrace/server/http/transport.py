"""Uvicorn, in a thread of its own."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import uvicorn
from msgspec import json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from headrace.server.http.errors import Problem

_LARGEST_HEAD = 60 << 10
_TOO_LARGE = f"the address and headers are over {_LARGEST_HEAD >> 10} KiB"
_THREADS = 64
_STOP_SECONDS = 2


@contextmanager
def running(app: Any, listener: socket.socket, tls: ssl.SSLContext | None) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.CRITICAL,  # it would log each malformed request
        access_log=False,  # queries and users' names are private
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a proxy's, or it may reuse a closing connection
        timeout_graceful_shutdown=_STOP_SECONDS,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    config.load()
    server = uvicorn.Server(config)
    # Asyncio sets this only if the socket was made with a protocol number. Connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    async def serve() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        await server.serve([listener])

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(_STOP_SECONDS + 1)


class _Protocol(HttpToolsProtocol):
    """Uvicorn's own would keep an address and headers of any size, and complain in plain text."""

    _head: int | None = 0
    """How many bytes of them the parser has had, or None while it reads a body."""

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = len(data) if self._head is None else _LARGEST_HEAD - self._head
            if not room:
                self._refuse(431, _TOO_LARGE)
                return
            piece, data = data[:room], data[room:]
            if self._head is not None:
                self._head += len(piece)
            super().data_received(piece)

    def on_headers_complete(self) -> None:
        # A head that came in one read with the end of a body has not been counted yet.
        if len(self.url) + sum(len(name + value) for name, value in self.headers) > _LARGEST_HEAD:
            self._refuse(431, _TOO_LARGE)
            raise OverflowError  # stops the parser
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "this is not a valid HTTP request; is the address percent-encoded?")

    def _refuse(self, status: int, message: str) -> None:
        if self.transport.is_closing():
            return
        body = json.encode(Problem(message))
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
