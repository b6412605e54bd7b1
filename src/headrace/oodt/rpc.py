"""XML-RPC, with bounds: the standard library's own client and server have none."""

import inspect
import socket
import xmlrpc.client
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from xmlrpc.client import Fault

from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe
from headrace.sources.staging.notify import LARGEST_MESSAGE, Endpoint
from headrace.sources.staging.xml import Malformed, feed

LOOPBACK = "127.0.0.1"
DEEPEST = 64
_XML = ("text/xml", "application/xml")


class Refused(Unavailable):
    """The server understood the call, and answered with a fault."""


class _Reader(xmlrpc.client.Unmarshaller):
    def __init__(self) -> None:
        super().__init__(use_builtin_types=True)
        self.xml(None, None)  # type: ignore[arg-type]  # expat has decoded the text already
        self._depth = 0

    def start(self, tag: str, attrs: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > DEEPEST:
            raise ValueError(f"it nests deeper than {DEEPEST} levels")
        super().start(tag, attrs)

    def end(self, tag: str) -> Any:
        self._depth -= 1
        return super().end(tag)


def decode(data: bytes, where: object) -> tuple[str, tuple[Any, ...]]:
    """The method's name and the parameters. A fault is raised."""
    reader = _Reader()
    try:
        feed(data, where, reader)
        return reader.getmethodname() or "", reader.close()
    except (xmlrpc.client.ResponseError, TypeError, LookupError, ArithmeticError):
        raise Malformed(f"{where} is not XML-RPC") from None


def encode(values: tuple[Any, ...] | Fault, method: str | None = None) -> bytes:
    text = xmlrpc.client.dumps(values, method, methodresponse=not method)
    return text.replace("\r", "&#13;").encode()  # a parser would turn a bare one into \n


class Client:
    def __init__(self, url: str, service: str, timeout: float = 600) -> None:
        self.endpoint, self._service = Endpoint(url, timeout), service

    def __call__(self, method: str, *parameters: object) -> Any:
        method, where = f"{self._service}.{method}", f"the answer of {self.endpoint}"
        answer = self.endpoint.post(encode(parameters, method), {"Content-Type": "text/xml"})
        try:
            _, values = decode(answer, where)
        except Fault as fault:
            raise Refused(f"{self.endpoint} refused {method}: {fault.faultString}") from None
        except Malformed as error:
            raise Unavailable(f"{error}; is the server set to XML-RPC, not Avro?") from None
        return values[0] if values else None


class Server(ThreadingHTTPServer):
    """Serves the given functions under their names."""

    def __init__(self, host: str, port: int, methods: Mapping[str, Callable[..., Any]]) -> None:
        self.methods = methods
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise ConfigError(f"cannot listen on {host}:{port}: {error}; choose another") from None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    def server_bind(self) -> None:
        """Without the base class's look-up of its own name, which can hang."""
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Only a client that hangs up gets here."""

    def answer(self, request: bytes) -> bytes:
        try:
            name, parameters = decode(request, "the request")
            if name not in self.methods:
                raise Unavailable(f"there is no method {name}")
            inspect.signature(self.methods[name]).bind(*parameters)
            return encode((self.methods[name](*parameters),))
        except Exception as error:
            return encode(Fault(1, "".join(filter(str.isprintable, describe(error)))))


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_POST(self) -> None:
        headers, length = self.headers, self.headers.get("Content-Length", "")
        if "Origin" in headers or "Sec-Fetch-Site" in headers:
            self.send_error(HTTPStatus.FORBIDDEN, "Web pages may not call this server")
        elif headers.get_content_type() not in _XML:
            self.send_error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send text/xml")
        elif not (length.isascii() and length.isdecimal()):
            self.send_error(HTTPStatus.LENGTH_REQUIRED)
        elif int(length) > LARGEST_MESSAGE:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Send at most 32 MiB")
        else:
            answer = self.server.answer(self.rfile.read(int(length)))
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/xml")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, format: str, *args: Any) -> None:
        pass
