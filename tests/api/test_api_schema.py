"""Schemathesis tries the API against its own description."""

import subprocess
import sys

from api_helper import PUSH_JOB, TOKEN

HOOKS = """
    import json, schemathesis

    @schemathesis.serializer("application/x-ndjson")
    def one_line(context, value):
        return value if isinstance(value, bytes) else json.dumps(value).encode()
"""
SETTINGS = """
    hooks = "hooks"

    [parameters]
    job = "load"

    [checks.positive_data_acceptance]
    # A well-formed request may name what is not there, or hold a record that is rejected.
    expected-statuses = ["2xx", "400", "404", "409", "422"]
"""


def test_the_api_keeps_to_its_description(api, desk):
    desk.write("headrace.toml", PUSH_JOB + 'access = "public"')
    desk.write("schemathesis.toml", SETTINGS)
    desk.write("hooks.py", HOOKS)
    api.start().push({"id": "0", "text": "0 tea", "price": 1.5})
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/api/openapi.json"),
        *("--header", f"Authorization: Bearer {TOKEN}", "--checks", "all"),
        *("--seed", "1", "--max-examples", "20", "--generation-database", "none"),
        *("--phases", "examples,coverage,fuzzing"),  # the stateful one alone takes half a minute
        *("--suppress-health-check", "too_slow"),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Tested: 22" in done.stdout, done.stdout + done.stderr
