"""The examples of the HTTP API's page, run by a real curl."""

import json
import re
import subprocess

from api_helper import BLOCKS, PAGE, server  # noqa: F401
from project_helper import desk  # noqa: F401

from servers import harness


def has(found, shown):
    """The manual may leave keys out."""
    if isinstance(shown, dict):
        return all(has(found[key], value) for key, value in shown.items())
    if isinstance(shown, list):
        return len(found) == len(shown) and all(map(has, found, shown))
    return found == shown


def test_the_manuals_examples_run(server):  # noqa: F811
    harness.debian("curl")
    script = "".join(f"{code}\nprintf '\\0'\n" for kind, code in BLOCKS if kind == "sh")
    script = script.replace("7390", str(server.http["port"]))
    answers = iter(subprocess.check_output(["sh", "-ec", script], text=True).split("\0"))
    for kind, code in BLOCKS:
        if kind == "sh":
            answer = next(answers)
        elif kind == "json":
            assert has(json.loads(answer), json.loads(code)), answer
    metrics = set(re.findall(r"# TYPE (headrace_\w+)", answer))
    assert metrics == set(re.findall(r"`(headrace_\w+)`", PAGE))
