"""A function in a process of its own, which can be stopped whatever it is doing.

The process takes its memory with it, and shares no interpreter lock with the server's searches.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeAlias

from headrace.model import Unavailable
from headrace.model.errors import keep_secret, secrets

Tell: TypeAlias = Callable[[object], None]

GRACE_SECONDS = 2
"""For which a stopped child may tidy up. Killing it loses nothing, but repeats a batch."""
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"
# Once the server is gone, its end of the pipe closes. A thread of the child's could not act on that
# while native code kept the interpreter's lock, and the child would keep the job's lock for ever.
_WATCHDOG = f"read _; kill $0; sleep {GRACE_SECONDS}; kill -s KILL -- -$0"
_LONGEST_LINE = 1 << 16


class Child:
    """Calls `function(tell, *arguments)`. What it and its workers print goes to `on_line`."""

    def __init__(
        self, on_line: Callable[[str], object], function: Callable[..., None], *arguments: object
    ) -> None:
        self._call = function, arguments, secrets()
        self._connection, theirs = Pipe()
        self.stopped = False
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-uc", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is ours to handle
                )
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError as error:
                self._connection.close()  # on which a child that did start ends
                raise Unavailable(f"cannot start a process: {error.strerror}") from error
        threading.Thread(target=self._relay, args=[on_line], daemon=True).start()

    def messages(self) -> Iterator[Any]:
        """What it tells, until it has ended."""
        with self._connection:
            with suppress(EOFError, OSError):
                self._connection.send(self._call)
                while True:
                    message, learned = self._connection.recv()
                    for secret in learned:
                        keep_secret(secret)
                    yield message
            self._end()
        with self._watchdog:
            self._watchdog.kill()

    def stop(self) -> None:
        """Returns at once."""
        if not self.stopped:
            self.stopped = True
            self._process.terminate()
            threading.Thread(target=self._end, daemon=True).start()

    def fate(self) -> str:
        status = self._process.wait()
        return f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"

    def _end(self) -> None:
        """It takes along the programs that its plug-ins started."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _relay(self, on_line: Callable[[str], object]) -> None:
        assert self._process.stdout
        with self._process.stdout as printed:
            while line := printed.readline(_LONGEST_LINE):
                if text := line.decode(errors="replace").rstrip():
                    on_line(text)


def main() -> None:
    gc.set_threshold(50_000)  # a sync makes many objects, and hardly any cycles
    connection, sending = Connection(int(sys.argv[1])), threading.Lock()
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)  # or a fork would hide our death

    def tell(message: object) -> None:
        with sending, suppress(OSError):
            connection.send((message, secrets()))

    with suppress(KeyboardInterrupt, EOFError):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            function, arguments, known = connection.recv()
            for secret in known:
                keep_secret(secret)
            function(tell, *arguments)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os._exit(0)  # a plug-in's thread may be stuck
