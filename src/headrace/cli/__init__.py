"""The command line: a thin layer over the library."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from headrace.cli.arguments import parse
from headrace.cli.terminal import Terminal
from headrace.model import ConfigError, HeadraceError
from headrace.model.errors import describe, redact

WRONG_USAGE = 2
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + signal.SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 if all is in step, 1 if not, and 2 for wrong usage or configuration."""
    gc.set_threshold(50_000)  # a sync makes many objects, and hardly any cycles
    terminal = Terminal()
    on_termination = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if _run(sys.argv[1:] if argv is None else argv, terminal) else 1
    except KeyboardInterrupt:
        terminal.note("Stopped. Nothing is lost: the next sync goes on from here.")
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; not 0, since work may be left undone
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (HeadraceError, OSError) as error:
        terminal.note(f"headrace: {describe(error)}")
        return WRONG_USAGE if isinstance(error, ConfigError) else 1
    except Exception:  # a bug, here or in a plug-in; its message may hold a secret
        from traceback import format_exc

        for line in redact(format_exc()).splitlines():
            terminal.note(line)
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_termination)


def _run(argv: Sequence[str], terminal: Terminal) -> bool:
    args = parse(argv)
    terminal.json = args.json
    module, _, function = args.run.partition(":")
    command = getattr(import_module(f"headrace.cli.{module}"), function)
    with redirect_stdout(sys.stderr):  # a plug-in's prints must not spoil the results
        in_step: bool = command(args, terminal)
    sys.stdout.flush()
    return in_step
