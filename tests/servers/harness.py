"""Installing, starting and stopping real servers on loopback. It needs Debian and root."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# Not under a home folder: the servers' own users must be able to reach it.
PROGRAMS = Path(os.environ.get("HEADRACE_TEST_PROGRAMS", "/var/tmp/headrace-servers"))
AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
_START_SECONDS = 240


def run(*command, **options):
    """A program's output. If it fails, the error shows what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def conda(*packages):
    """The prefix that holds these conda-forge packages."""
    prefix = PROGRAMS / packages[0].replace("=", "-")
    with _installing(prefix.name):
        if not (prefix / ".ready").exists():
            assert shutil.which("micromamba"), "install micromamba, which fetches the servers"
            shutil.rmtree(prefix, ignore_errors=True)
            run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)
            (prefix / ".ready").touch()
    return prefix


def debian(*packages):
    with _installing("debian"):
        if subprocess.run(["dpkg", "--status", *packages], capture_output=True).returncode:
            quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            apt = ("apt-get", "-o", "DPkg::Lock::Timeout=600")
            run(*apt, "update")
            run(*apt, "install", "--yes", "--no-install-recommends", *packages, env=quiet)


@contextmanager
def _installing(name):
    PROGRAMS.mkdir(0o755, parents=True, exist_ok=True)
    with (PROGRAMS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def data_folder():
    """A fresh folder that other users can enter, as they cannot pytest's."""
    with tempfile.TemporaryDirectory(prefix="headrace-server-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A server's process, which a test may stop and start again with its data and its port.

    It is up once its port answers and `ready`, if given, returns something true.
    """

    def __init__(self, command, data, port, *, env=None, ready=None, stop_with=signal.SIGTERM):
        self.data, self.port = data, port
        self._command, self._env = list(map(str, command)), os.environ | (env or {})
        self._ready, self._stop_with = ready or (lambda: True), stop_with
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        log = self.data / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command,
                cwd=self.data,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise AssertionError(f"{self._command} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self, how=None):
        """End it and whatever it started. `signal.SIGKILL` makes that a crash."""
        if process := self._process:
            process.send_signal(how or self._stop_with)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            self._process = None

    @contextmanager
    def stopped(self, how=None):
        self.stop(how)
        try:
            yield
        finally:
            self.start()

    def _answers(self):
        with suppress(Exception):  # each client has its own errors for "not yet"
            socket.create_connection(("127.0.0.1", self.port), 1).close()
            return self._ready()
        return False
