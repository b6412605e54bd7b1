"""The main loop of a worker process."""

import gc
import os
import pickle
import signal
import sys
from typing import Any

from headrace.model.errors import describe, keep_secret

_seconds = 0


def renew_time_limit() -> None:
    """Start the clock for one unit of work. Outside a worker there is no limit.

    The alarm has no handler, so it ends the process even inside a parser's native code.
    """
    if _seconds:
        signal.alarm(_seconds)


def serve(requests_fd: int, replies_fd: int) -> None:
    import resource

    global _seconds
    with open(requests_fd, "rb") as requests, open(replies_fd, "wb") as replies:
        for descriptor in (requests_fd, replies_fd):
            os.set_inheritable(descriptor, False)
        os.register_at_fork(after_in_child=replies.close)  # or a fork would hide our death
        _seconds, memory, secrets = pickle.load(requests)
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        memory = memory if ceiling == resource.RLIM_INFINITY else min(memory, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, ceiling))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would hold users' documents
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for secret in secrets:
            keep_secret(secret)
        gc.set_threshold(50_000)  # a batch makes many objects, and hardly any cycles
        subjects: dict[bytes, Any] = {}
        try:
            while True:
                if (request := pickle.load(requests)) is None:  # the run has ended
                    subjects.clear()
                    gc.collect()
                    continue
                replies.write(_answer(request, subjects))
                replies.flush()
        except (EOFError, OSError, pickle.UnpicklingError):  # the coordinator has gone
            sys.stderr.flush()
            os._exit(0)


def _answer(request: Any, subjects: dict[bytes, Any]) -> bytes:
    function, subject, argument = request
    renew_time_limit()
    try:
        if subject not in subjects:
            try:
                subjects[subject] = pickle.loads(subject)
            except Exception as error:
                return pickle.dumps(("unloadable", describe(error)))
        return pickle.dumps(("done", function(subjects[subject], pickle.loads(argument))), 5)
    except Exception as error:
        reason = "ran out of memory" if isinstance(error, MemoryError) else describe(error)
        return pickle.dumps(("failed", reason))
    finally:
        signal.alarm(0)
