"""MariaDB. `tester` logs in with a password, and may do anything."""

import shutil
import uuid
from contextlib import closing, contextmanager

import pymysql

from servers import harness

PASSWORD = "test-password"


class MariaDB(harness.Server):
    def url(self, database="", *, port=None, user="tester", password=PASSWORD):
        return f"mariadb://{user}:{password}@127.0.0.1:{port or self.port}/{database}"

    def run(self, sql):
        with closing(pymysql.connect(unix_socket=str(self.data / "socket"), user="root")) as root:
            root.cursor().execute(sql)
        return True

    def new_database(self):
        """The name of an empty database."""
        self.run(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')}")
        return name


@contextmanager
def serve():
    harness.debian("mariadb-server")
    with harness.data_folder() as data:
        shutil.chown(data, "mysql")
        common = ("--no-defaults", "--user=mysql", f"--datadir={data}/db")
        harness.run(
            *("mariadb-install-db", *common, "--skip-test-db"),
            "--auth-root-authentication-method=normal",
        )
        port = harness.free_port()
        command = [
            *("/usr/sbin/mariadbd", *common, "--bind-address=127.0.0.1", f"--port={port}"),
            *(f"--socket={data}/socket", "--character-set-server=utf8mb4", "--skip-name-resolve"),
        ]
        server = MariaDB(command, data, port, ready=lambda: server.run("SELECT 1"))
        with server:
            server.run(f"GRANT ALL ON *.* TO tester IDENTIFIED BY '{PASSWORD}'")
            yield server
