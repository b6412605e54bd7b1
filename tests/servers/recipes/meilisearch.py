"""Meilisearch, with a master key and without analytics."""

from contextlib import contextmanager

from servers import harness

KEY = "test-master-key-0123456789"


@contextmanager
def serve(*, most_bytes="100MB"):
    program, port = harness.conda("meilisearch=1.5.1") / "bin" / "meilisearch", harness.free_port()
    with harness.data_folder() as data:
        command = [
            *(program, "--no-analytics", "--http-addr", f"127.0.0.1:{port}", "--master-key", KEY),
            *("--http-payload-size-limit", most_bytes, "--log-level", "WARN"),
        ]
        with harness.Server(command, data, port) as server:
            server.url = f"http://127.0.0.1:{port}"
            yield server
