"""PostgreSQL with pgvector. `postgres` logs in with a password, in the clear or over TLS."""

import shutil
import signal
import time
import uuid
from contextlib import contextmanager

import psycopg

from servers import harness

PASSWORD = "test-password"


class Postgres(harness.Server):
    @property
    def certificate(self):
        """The server's own, which names `localhost` alone."""
        return self.data / "server.crt"

    def start(self):
        """After a crash it refuses to start until the last of its old processes has noticed."""
        for _ in range(100):
            try:
                return super().start()
            except AssertionError as error:
                if "still in use" not in str(error)[-400:]:
                    raise
                time.sleep(0.2)
        return super().start()

    def url(self, database="postgres", *, port=None, user="postgres", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{port or self.port}/{database}"

    def run(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(sql)
        return True

    def new_database(self):
        """The name of an empty database."""
        self.run(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')}")
        return name


@contextmanager
def serve(*, fsync=False):
    programs = harness.conda("postgresql=18", "pgvector") / "bin"
    with harness.data_folder() as data:
        (data / "password").write_text(PASSWORD)
        harness.run(
            *(programs / "openssl", "req", "-x509", "-nodes", "-subj", "/CN=localhost"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-keyout", data / "server.key", "-out", data / "server.crt"),
        )
        for path in (data, data / "server.key"):
            shutil.chown(path, "nobody", "nogroup")
        harness.run(
            *(*harness.AS_NOBODY, programs / "initdb", "-D", data / "db", "-U", "postgres"),
            *("-A", "scram-sha-256", "--pwfile", data / "password", "-E", "UTF8"),
            *("--locale=C.UTF-8", "--no-sync"),
            cwd=data,
        )
        port = harness.free_port()
        command = [
            *(*harness.AS_NOBODY, programs / "postgres", "-D", data / "db", "-k", ""),
            *("-h", "127.0.0.1", "-p", port, f"--fsync={fsync}", "--ssl=on"),
            *(f"--ssl-cert-file={data}/server.crt", f"--ssl-key-file={data}/server.key"),
        ]
        server = Postgres(  # SIGTERM would wait for the clients to leave
            command, data, port, ready=lambda: server.run("SELECT"), stop_with=signal.SIGINT
        )
        with server:
            try:
                yield server
            finally:
                server.stop(signal.SIGQUIT)  # or its processes and shared memory would outlive it
