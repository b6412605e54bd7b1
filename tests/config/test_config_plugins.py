"""Users' own steps, sources and outputs, named in a configuration."""

import os
from importlib.metadata import distribution

import pytest
from project_helper import counts

from headrace.cli import main
from headrace.config.registry import BUILT_IN, entry_point_group, find

STEPS = """
    import os
    from pathlib import Path

    import headrace as hr

    def plain(doc, word: str = "plain"):
        return doc.replace(text=f"{doc.text} {word}")

    @hr.step
    def bare(doc):
        print("chatter")
        return doc.replace(text=f"{doc.text} bare")

    @hr.step(cache=True, reads=["text"])
    def cached(doc, times: int = 1):
        return doc.replace(text=doc.text + " cached" * times)

    class Append(hr.Step):
        def __init__(self, files: list[Path]):
            self.text = "".join(file.read_text() for file in files)

        def __call__(self, doc):
            return doc.replace(text=f"{doc.text} {self.text}")

    class Callable:
        def __call__(self, doc):
            return doc.replace(text=f"{doc.text} called")

    called = Callable()

    class Remote(hr.Step):
        def open(self, context):
            raise ConnectionError("no answer")

    def fussy(doc):
        if doc.text == "crash":
            os._exit(3)
        if doc.text == "raise" and not os.path.exists("mended"):
            raise ValueError("not today")
        return doc
"""


@pytest.fixture
def steps(desk):
    desk.write("docs/a.txt", "apple")
    desk.write("my_steps.py", STEPS)
    return lambda *specs: desk.configure(f'steps = ["extract", {", ".join(specs)}]')


def test_every_kind_of_user_step(desk, steps, monkeypatch):
    desk.write("ending.txt", "class")
    steps(
        '"my_steps:plain"',
        '{ type = "my_steps:plain", word = "set" }',
        '"my_steps:bare"',
        '{ type = "my_steps:cached", times = 2 }',
        '{ type = "my_steps:Append", files = ["ending.txt"] }',
        '"my_steps:called"',
    )
    monkeypatch.chdir("docs")
    outcome = desk.spawn("sync", "--json")
    assert desk.texts() == {"a.txt": "apple plain set bare cached cached class called"}
    assert outcome.line["added"] == 1
    assert desk.spawn("sync", "--json").line["fetched"] == 0


def test_a_new_setting_redoes_the_work(desk, steps):
    for word in "one", "two":
        steps(f'{{ type = "my_steps:plain", word = "{word}" }}')
        desk.sync()
        assert desk.texts() == {"a.txt": f"apple {word}"}


def test_an_edit_of_the_module_redoes_the_work(desk, steps, monkeypatch):
    """Even one that keeps the size and the date, which Python's own bytecode would miss."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    steps('"my_steps:plain"')
    for word in "first", "other":
        os.utime(desk.write("my_steps.py", STEPS.replace('"plain"', f'"{word}"')), (1e9, 1e9))
        desk.spawn("sync")
        assert desk.texts() == {"a.txt": f"apple {word}"}


def test_a_failing_step_costs_one_document_and_is_tried_again(desk, steps):
    steps('"my_steps:fussy"')
    desk.write("docs/b.txt", "raise")
    desk.write("docs/c.txt", "crash")
    error = desk.run("sync", status=1).err
    assert "1 added, 2 failed" in error
    assert "not today): b.txt" in error
    assert "exit status 3" in desk.run("explain", "c.txt", status=1).out
    assert desk.run("status", "--json", status=1).line["failed"] == 2
    desk.write("mended", "")
    (desk / "docs/c.txt").unlink()
    assert counts(desk.sync()) == {"added": 1, "unchanged": 1, "deleted": 1}


def test_check_tries_a_steps_connection(desk, steps):
    steps('"my_steps:Remote"')
    assert "docs: step remote: ConnectionError: no answer" in desk.run("check", status=1).out


def test_plugins_are_found_by_entry_point(desk, monkeypatch):
    desk.write("site/acme-1.0.dist-info/METADATA", "Name: acme\nVersion: 1.0\n")
    desk.write(
        "site/acme-1.0.dist-info/entry_points.txt",
        """
        [headrace.sources]
        counter = acme:Counter
        [headrace.steps]
        shout = acme:shout
        [headrace.outputs]
        printer = acme:Printer
        """,
    )
    desk.write(
        "site/acme.py",
        """
        import headrace as hr

        class Counter(hr.Source):
            def __init__(self, upto: int):
                self.upto = upto

            def scan(self, checkpoint):
                return [hr.Document(str(n), f"text {n}") for n in range(self.upto)]

        def shout(doc):
            return doc.replace(text=doc.text.upper())

        class Printer(hr.Output):
            def put(self, records):
                print(*(record.text for record in records))
        """,
    )
    monkeypatch.syspath_prepend(desk / "site")
    config = """
        outputs.paper.type = "printer"
        [jobs.numbers]
        source = { type = "counter", upto = 2 }
        steps = ["shout"]
        outputs = ["paper"]
    """
    desk.write("headrace.toml", config)
    outcome = desk.run("sync", "--json")
    assert outcome.line["added"] == 2
    assert "TEXT 1" in outcome.err
    desk.write("headrace.toml", config.replace("shout", "shoot"))
    assert "did you mean 'shout'" in desk.run("sync", status=2).err


@pytest.mark.parametrize("kind", BUILT_IN)
def test_the_built_in_plugins_are_the_entry_points(kind):
    points = distribution("headrace").entry_points.select(group=entry_point_group(kind))
    assert {point.name: point.value for point in points} == BUILT_IN[kind]
    assert all(find(kind, point.name, None) is point.load() for point in points)


LEAKY = """
    import headrace as hr

    class Api(hr.Source):
        def __init__(self, url, password):
            self.url, self.password = url, password

        def scan(self, checkpoint):
            yield from (hr.Ref(id, 1) for id in ("good", "fetch", "step"))
            raise ConnectionError(f"{self.url} refused {self.password}")

        def fetch(self, ref):
            if ref.id == "fetch":
                raise ValueError(f"wrong password {self.password}")
            return hr.Document(ref.id, "text")

    def call(doc, api_key):
        if doc.id == "step":
            raise ValueError(f"wrong key {api_key}")
        return doc

    class Buggy(hr.Step):
        def __init__(self, token):
            self.token = token

        def fingerprint(self):
            raise ValueError(self.token)
"""


def test_secrets_reach_neither_the_screen_nor_the_state(desk, monkeypatch):
    desk.write("leaky.py", LEAKY)
    desk.write(
        "headrace.toml",
        """
        [jobs.api]
        source = { type = "leaky:Api", url = "db://a:hunter-1@db.test", password = "hunter-2" }
        steps = [{ type = "leaky:call", api_key = "${KEY}" }]
        """,
    )
    monkeypatch.setenv("KEY", "hunter-variable")
    shown = ""
    for words in "sync", "sync --json", "status", "status --json", "explain fetch", "explain step":
        outcome = desk.run(*words.split(), status=1)
        assert "***" in outcome.out + outcome.err
        shown += outcome.out + outcome.err
    assert "hunter" not in shown
    for file in filter(os.path.isfile, (desk / ".headrace").rglob("*")):
        assert b"hunter" not in file.read_bytes(), file
    monkeypatch.setenv("KEY", "hunter-renewed")
    assert desk.sync(status=1)["unchanged"] == 1


def test_a_bug_in_a_plugin_shows_where_but_no_secret(desk, capsys):
    desk.write("leaky.py", LEAKY)
    desk.configure('steps = [{ type = "leaky:Buggy", token = "hunter-token" }]')
    assert main(["sync"]) == 1
    error = capsys.readouterr().err
    assert "leaky.py" in error
    assert "ValueError: ***" in error
