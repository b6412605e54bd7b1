"""nginx, serving a folder."""

import signal
from contextlib import contextmanager

from servers.harness import Server, data_folder, debian, free_port

_CONFIGURATION = """
daemon off;
master_process off;
pid {data}/nginx.pid;
error_log stderr;
events {{ worker_connections 1024; }}
http {{
  include /etc/nginx/mime.types;
  log_format asked '$status $request_uri $http_authorization';
  access_log {data}/access.log asked;
  client_body_temp_path {data}/temporary;
  server {{
    listen 127.0.0.1:{port};
    root {data}/www;
    {directives}
  }}
}}
"""


class Nginx(Server):
    def __init__(self, data, directives):
        command = ["/usr/sbin/nginx", "-e", "stderr", "-c", data / "nginx.conf"]
        super().__init__(command, data, free_port())
        self.url = f"http://127.0.0.1:{self.port}/"
        self.root = data / "www"
        self.root.mkdir()
        self._configure(directives)

    def restart_with(self, directives):
        """Put other directives in its `server` block."""
        with self.stopped(signal.SIGKILL):
            self._configure(directives)

    def requests(self):
        """The status, path and credentials of each request since the last call."""
        log = self.data / "access.log"
        lines = log.read_text().splitlines()
        log.write_text("")
        return [tuple(line.split(" ", 2)) for line in lines]

    def _configure(self, directives):
        text = _CONFIGURATION.format(data=self.data, port=self.port, directives=directives)
        (self.data / "nginx.conf").write_text(text)


@contextmanager
def serve(directives=""):
    debian("nginx-light")
    with data_folder() as data, Nginx(data, directives) as server:
        yield server
