"""A program as a rule."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from headrace.model import ConfigError, Unavailable
from headrace.sources.staging.errors import Reject, Wait
from headrace.sources.staging.met import read_metadata
from headrace.sources.staging.product import LARGEST_SIDECAR, Product
from headrace.sources.staging.rule import Rule, filled

_LAST_WORDS = 300


class Command(Rule):
    """Runs a program, without a shell. Exit status 0 is yes, 75 is "not yet", any other is no.

    With `metadata`, what it prints is read as `.met` XML or as JSON.
    """

    def __init__(
        self,
        run: Sequence[str],
        *,
        metadata: bool = False,
        folder: Path | None = None,
        timeout: float = 600,
    ) -> None:
        if isinstance(run, str) or not run:
            raise ConfigError('run is a list, such as ["gzip", "--test", "{path}"]')
        self._run, self._metadata, self._folder, self._timeout = run, metadata, folder, timeout

    def __call__(self, product: Product) -> Mapping[str, Any] | None:
        program, *templates = self._run
        arguments = [filled(template, product) for template in templates]
        for template, argument in zip(templates, arguments, strict=True):
            if "\0" in argument or (argument.startswith("-") and not template.startswith("-")):
                raise Reject(f"{template} is {argument!r}, which is not safe to pass to a program")
        output = execute([program, *arguments], self._folder, self._timeout)
        product.look_again()
        if not self._metadata:
            return None
        if len(output) > LARGEST_SIDECAR:
            raise Reject(f"{program} printed more than 16 MiB")
        return read_metadata(output, f"the output of {program}")


def execute(command: Sequence[str], folder: Path | None, timeout: float) -> bytes:
    """What it printed. A program that cannot start, hangs or is killed is an outage."""
    program = command[0]
    with TemporaryFile() as out, TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, cwd=folder,
                process_group=0,
            )  # fmt: skip
        except OSError as error:
            raise Unavailable(f"cannot run {program}: {error}") from error
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{program} took more than {timeout:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if status:
            # A shell script says 126 or 127 when a program that it needs is not there.
            outage = status < 0 or status in (126, 127)
            kind = Unavailable if outage else Wait if status == os.EX_TEMPFAIL else Reject
            raise kind(f"{program} ended with status {status}{_last_words(errors)}")
        out.seek(0)
        return out.read(LARGEST_SIDECAR + 1)


def _last_words(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_WORDS))
    lines = file.read().decode(errors="replace").strip().splitlines()
    return f": {lines[-1]}" if lines else ""
