"""The command line: a thin layer over the library."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from headrace.cli.arguments import parser
from headrace.cli.terminal import Terminal
from headrace.model import ConfigError, HeadraceError
from headrace.model.errors import describe

WRONG_USAGE = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 if all is in step, 1 if not, and 2 for wrong usage or configuration."""
    args = parser().parse_args(argv)
    terminal = Terminal(json=getattr(args, "json", False))
    module, _, function = args.run.partition(":")
    command = getattr(import_module(f"headrace.cli.{module}"), function)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):  # a plug-in's prints must not spoil the results
            in_step = command(args, terminal)
        sys.stdout.flush()
    except KeyboardInterrupt:
        terminal.note("Stopped. Nothing is lost: the next sync goes on from here.")
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (HeadraceError, OSError) as error:
        terminal.note(f"headrace: {describe(error)}")
        return WRONG_USAGE if isinstance(error, ConfigError) else 1
    return 0 if in_step else 1
