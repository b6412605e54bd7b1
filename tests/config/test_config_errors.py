"""A wrong configuration gives one line that names the key, and nothing runs."""

import pytest
from project_helper import TABLE

SOURCE = 'source = { type = "files", path = "docs" }'
JOB = f"[jobs.docs]\n{SOURCE}\n"


def files(settings):
    return f'[jobs.docs]\nsource = {{ type = "files", {settings} }}'


MISTAKES = [
    ("[job.docs]", "unknown key 'job'; did you mean 'jobs'?"),
    (f"[jobs]\n{SOURCE}\nsteps = []", "write [jobs.NAME]"),
    (f"[[jobs]]\n{SOURCE}", "write [jobs.NAME]"),
    ("[jobs.docs]", "jobs.docs: it needs a source"),
    ("[jobs.docs\n", "line 1"),
    (files(r'path = "C:\Users"'), "single quotes"),
    (
        '[jobs.docs]\nsource = "docs"',
        "jobs.docs.source: there is no source type 'docs'; choose from",
    ),
    ('[jobs.docs]\nsource = { path = "docs" }', "jobs.docs.source: the source needs a type"),
    ('[jobs.docs]\nsource = { type = "file" }', "did you mean 'files'?"),
    ('[jobs.docs]\nsource = "files"', "jobs.docs.source: 'path' is missing"),
    (files('pth = "docs"'), "jobs.docs.source: unknown key 'pth'; did you mean 'path'?"),
    (files("path = 3"), "jobs.docs.source.path: expected a path"),
    (files('path = ""'), "jobs.docs.source.path: expected a path"),
    (files('path = ["a", "b"]'), "jobs.docs.source.path: expected a path"),
    (files(r'path = "\u0000"'), "jobs.docs.source.path: expected a path"),
    (files('path = "${UNSET_FOLDER}"'), "source.path: the environment variable UNSET_FOLDER"),
    (files('path = "docs", exclude = [1]'), "jobs.docs.source.exclude: expected str, got int"),
    (files('path = "docs", hidden = "maybe"'), "jobs.docs.source.hidden: expected bool"),
    (files('path = "docs", concurency = 2'), "did you mean 'concurrency'?"),
    (files('path = "docs", rate = 0'), "jobs.docs.source.rate: it must be more than 0"),
    (JOB + "step = []", "jobs.docs: unknown key 'step'; did you mean 'steps'?"),
    (
        JOB + 'steps = ["extrct"]',
        "jobs.docs.steps[0]: there is no step type 'extrct'; did you mean",
    ),
    (JOB + "steps = [3]", "jobs.docs.steps[0]: the step needs a type"),
    (JOB + 'steps = ["mine.redact"]', "my_steps:redact"),
    (JOB + 'steps = ["absent:f"]', "cannot import 'absent'"),
    (JOB + 'steps = [":f"]', "cannot import ''"),
    (JOB + 'steps = ["broken:f"]', "broken.py, line 1"),
    (JOB + 'steps = ["exits:f"]', "cannot import 'exits'"),
    (JOB + 'steps = ["mine:redakt"]', "did you mean 'redact'?"),
    (JOB + 'steps = ["mine:idle"]', "must take a document"),
    (JOB + 'steps = ["mine:NUMBER"]', "subclass of headrace.Step"),
    (JOB + 'steps = ["mine:Fussy"]', "steps[0]: ValueError: no"),
    (JOB + 'steps = [{ type = "mine:redact", wrd = "a" }]', "did you mean 'word'?"),
    (JOB + 'steps = [{ type = "mine:redact", word = 1 }]', "steps[0].word: expected str"),
    (JOB + 'steps = ["extract", { type = "chunk", size = "big" }]', "steps[1].size: expected int"),
    (
        JOB + 'steps = [{ type = "store", collection = "a", keep = "miror" }]',
        "did you mean 'mirror'?",
    ),
    (JOB + "outputs = []", "has no outputs"),
    (JOB + 'outputs = [{ type = "sqlite" }]', "jobs.docs.outputs[0]: expected the NAME"),
    (JOB + 'outputs = ["index", "index"]', "writes twice"),
    (TABLE + JOB + 'outputs = ["tabel"]', "outputs[0]: there is no output 'tabel'; did you mean"),
    (TABLE + JOB + 'outputs = [{ to = "table", steps = ["x"] }]', "jobs.docs.outputs[0].steps[0]:"),
    (TABLE + 'key = "{uri}"\n' + JOB + 'outputs = ["table"]', "outputs.table.key:"),
    (TABLE + 'keys = "{url}"\n' + JOB + 'outputs = ["table"]', "did you mean 'key'?"),
    ("[outputs.t]\n" + JOB + 'outputs = ["t"]', "outputs.t: the output needs a type"),
    (JOB + 'access = "ann"', '["ann"]'),
    (JOB + "workers = 0", "workers must be at least 1"),
    (JOB + "retries = 3", "jobs.docs.retries: expected table"),
    (JOB + "retries.cont = 3", "did you mean 'count'?"),
    (JOB + "retries.backoff = -1", "jobs.docs.retries.backoff: it cannot be -1"),
    (JOB + 'limits.seconds = "2m"', "jobs.docs.limits.seconds: expected int"),
]

MINE = """
    import headrace as hr

    NUMBER = 3

    def redact(doc, word: str = "x"):
        return doc

    def idle():
        pass

    class Fussy(hr.Step):
        def __init__(self):
            raise ValueError("no")
"""


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(desk, text, message):
    desk.write("mine.py", MINE)
    desk.write("broken.py", "def f(:")
    desk.write("exits.py", "raise SystemExit(0)")
    desk.write("headrace.toml", text)
    error = desk.run("sync", status=2).err
    assert message in error
    assert "headrace.toml" in error
    assert error.count("\n") == 1
    assert not (desk / ".headrace").exists()


def test_files_saved_on_windows(desk):
    desk.write("docs/a.txt", "one")
    (desk / "headrace.toml").write_text(JOB, encoding="utf-8-sig", newline="\r\n")
    desk.run("check")
    (desk / "headrace.toml").write_text(JOB, encoding="utf-16")
    assert "not UTF-8" in desk.run("check", status=2).err
