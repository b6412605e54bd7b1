"""Pages, and a web server on loopback that misbehaves to order."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

from project_helper import TABLE


def page(text, *links, head=""):
    menu = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<!doctype html><head>{head}</head><body><nav>{menu}</nav><p>{text}</p>"


def configure(desk, url, *lines, outputs=("table",), **settings):
    """One job, `site`, with further lines of its table."""
    settings = {"url": url, **settings} if url else settings
    source = "".join(f", {name} = {_toml(value)}" for name, value in settings.items())
    job = f'[jobs.site]\nsource = {{ type = "web"{source} }}\noutputs = {_toml(outputs)}\n'
    index = '[outputs.search]\ntype = "index"\n' if "search" in outputs else ""
    desk.write("headrace.toml", TABLE + index + job + "\n".join(['steps = ["extract"]', *lines]))


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(item)}' for key, item in value.items()) + "}"
    return json.dumps(value)


def texts(desk, url):
    """The table's texts by path."""
    return {"/" + id.removeprefix(url): text for id, text in desk.texts().items()}


class Site(dict):
    """Maps a path to a page, a status, `(status, headers, body)` or a function of the handler."""

    def __enter__(self):
        self.requests = []
        self._server = server = _Server(("127.0.0.1", 0), _Handler)
        server.site = self
        self.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def asked(self):
        return [path for path, _ in self.requests]


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        site = self.server.site
        site.requests.append((self.path, self.headers))
        answer = site.get(self.path, site.get("*", 404))
        if callable(answer):
            answer = answer(self)
        if isinstance(answer, str):
            tag = f'"{crc32(answer.encode())}"'
            unchanged = self.headers["If-None-Match"] == tag
            answer = (304, {}, "") if unchanged else (200, {"ETag": tag}, answer)
        status, headers, body = (answer, {}, "") if isinstance(answer, int) else answer
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        usual = {"Content-Type": "text/html", "Content-Length": len(body)}
        for name, value in (usual | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection |= "Content-Length" in headers

    def log_message(self, *_):
        pass


def redirect(status, to):
    return status, {"Location": to}, ""
