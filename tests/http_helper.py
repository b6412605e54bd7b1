"""An HTTP server on loopback that answers with a function: a stand-in, or a front for faults."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    def json(self):
        return json.loads(self.body)

    def forward(self, port, body=None):
        """A real server's answer to it."""
        headers = {n: v for n, v in self.headers.items() if n in ("authorization", "content-type")}
        with httpx.HTTPTransport(verify=False) as transport:  # no TLS here; spares loading the CAs
            url = f"http://127.0.0.1:{port}{self.target}"
            request = httpx.Request(self.method, url, headers=headers, content=body or self.body)
            answer = transport.handle_request(request)
            return answer.status_code, answer.read()


class Front(ThreadingHTTPServer):
    """`answer(request)` gives a status, a body as bytes or for JSON, and perhaps headers."""

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.port = answer, [], self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request := Request(self.command, self.path, headers, body))
        status, content, *more = self.server.answer(request)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for header in {"Content-Length": str(len(content)), **dict(*more)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
