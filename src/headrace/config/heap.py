"""For a process that goes on: glibc would keep all that each run's threads have freed."""

import ctypes
import gc

_libc = ctypes.CDLL(None)


def give_back_memory() -> None:
    gc.collect(0)
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
