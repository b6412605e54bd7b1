"""A worker process, as the coordinator sees it. A hang or a crash in it costs only the call."""

import fcntl
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from headrace.model import HeadraceError, Unavailable
from headrace.model.errors import describe, secrets
from headrace.model.plugins import Limits

Subject = TypeVar("Subject")
Argument = TypeVar("Argument")
Answer = TypeVar("Answer")

# Not multiprocessing: that would run the user's main module again, or fork beside threads.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from headrace.engine.process.worker import serve; serve(*map(int, sys.argv[1:3]))"
)
# Else glibc hands each batch's memory back to the kernel, and faults it in again for the next.
_KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
_spare: ContextVar["list[_Child] | None"] = ContextVar("spare worker", default=None)


@contextmanager
def keeping_a_worker() -> Iterator[None]:
    """This thread's runs hand a process on, so that each need not load a model again."""
    spare: list[_Child] = []
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        for child in spare:
            child.end()


class Crash(HeadraceError):
    """The call did not come back."""


class Sandbox:
    """Starts its process on first use, and another after each crash."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._child: _Child | None = None
        self._subjects: dict[int, bytes] = {}
        self._closed = False
        self._spare, self._calling = _spare.get(), threading.Lock()

    def run(
        self, function: Callable[[Subject, Argument], Answer], subject: Subject, argument: Argument
    ) -> Answer:
        """`function(subject, argument)` in the process, which keeps its copy of the subject."""
        if id(subject) not in self._subjects:
            try:
                self._subjects[id(subject)] = pickle.dumps(subject)
            except Exception as error:
                raise _unloadable(describe(error)) from error
        try:
            request = function, self._subjects[id(subject)], pickle.dumps(argument, 5)
        except Exception as error:
            raise Crash(f"the document cannot be sent to a worker: {describe(error)}") from error
        with self._calling:
            if self._closed:
                raise Unavailable("the sync has ended")
            child = self._child = self._child or self._inherited() or _Child(self._limits)
            try:
                pickle.dump(request, child.requests, 5)
                child.requests.flush()
                status, value = pickle.load(child.replies)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                self._child = None
                raise Crash(self._cause(child.end())) from None
        if status == "unloadable":
            raise _unloadable(value)
        if status == "failed":
            raise Crash(value)
        answer: Answer = value
        return answer

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            if self._spare == [] and not self._calling.locked():
                self._child = None
                self._spare.append(child)
                child.forget()
            else:
                child.end()

    def _inherited(self) -> "_Child | None":
        with suppress(IndexError):  # there is none, or another sandbox was first
            child = (self._spare or []).pop()
            if child.process.poll() is None:
                return child
            child.end()
        return None

    def _cause(self, status: int) -> str:
        if status == -signal.SIGALRM:
            return f"no result within {self._limits.seconds} s (limits.seconds)"
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        hint = ", perhaps for lack of memory (limits.memory_mb)" * (
            -status in (signal.SIGABRT, signal.SIGKILL)
        )
        return f"the worker process died ({how}){hint}"


class _Child:
    def __init__(self, limits: Limits) -> None:
        import subprocess

        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        with suppress(AttributeError, OSError):  # on Linux, a batch can cross in one go
            fcntl.fcntl(our_in, fcntl.F_SETPIPE_SZ, 1 << 20)
        self.requests, self.replies = open(our_out, "wb"), open(our_in, "rb")  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    _PROGRAM,
                    str(their_in),
                    str(their_out),
                    *map(str, sys.path),
                ],
                stdin=subprocess.DEVNULL,
                stdout=2,  # a step's prints must not spoil JSON on standard output
                pass_fds=(their_in, their_out),
                env=_KEEP_HEAP | os.environ,
                start_new_session=True,  # Ctrl-C is the coordinator's to handle
            )
        except OSError as error:
            raise Unavailable(f"cannot start a worker process: {error.strerror}") from error
        finally:
            os.close(their_in)
            os.close(their_out)
        pickle.dump((limits.seconds, limits.memory_mb << 20, secrets()), self.requests)

    def forget(self) -> None:
        """Have it drop the last run's subjects."""
        with suppress(OSError):  # it has died, which its next user will see
            pickle.dump(None, self.requests)
            self.requests.flush()

    def end(self) -> int:
        """Stop the process with all that its steps started, and return its exit status."""
        if self.process.returncode is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(OSError):
            self.requests.close()
        status = self.process.wait()
        self.replies.close()
        return status


def _unloadable(reason: str) -> Unavailable:
    return Unavailable(
        f"a worker process cannot load an isolated step ({reason}); define it at the top level "
        "of an importable module, or give it isolated=False"
    )
