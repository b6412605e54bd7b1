"""Settings and code redo work. Secrets do not, and are written nowhere."""

import sys
from functools import partial
from types import ModuleType

import pytest
from engine.fakes import Memory, Notes, Tag, job

import headrace as hr


class Wiki(hr.Source):
    def __init__(self, url, password=""):
        self.url, self.password = url, password

    def scan(self, checkpoint):
        yield hr.Ref("a", 1)

    def fetch(self, ref):
        return hr.Document("a", "text")


def append(doc, suffix="", api_key=""):
    return doc.replace(text=doc.text + suffix)


def appending(suffix):
    return lambda doc: doc.replace(text=doc.text + suffix)


class Apply(hr.Step):
    def __init__(self, function):
        self.function = function

    def __call__(self, doc):
        return self.function(doc)


@pytest.mark.parametrize(
    ("before", "after", "redone"),
    [
        (Wiki("one"), Wiki("two"), True),
        (Wiki("one"), Wiki(url="one"), False),
        (Wiki("one", password="first-secret"), Wiki("one", password="second-secret"), False),
        (Wiki("one", "first-secret"), Wiki("one", "second-secret"), False),
        (Wiki("db://me:first@wiki.example"), Wiki("db://me:second@wiki.example"), False),
        (Wiki("db://me:same@wiki.example"), Wiki("db://you:same@wiki.example"), True),
    ],
)
def test_source_settings(tmp_path, before, after, redone):
    job(before, out := Memory()).sync(tmp_path)
    assert job(after, out).sync(tmp_path).fetched == redone


@pytest.mark.parametrize(
    ("before", "after", "redone"),
    [
        (Tag("one"), Tag("one"), False),
        (Tag(["one"]), Tag(["two"]), True),
        (partial(append, suffix="!"), partial(append, suffix="?"), True),
        (partial(append, api_key="first-secret"), partial(append, api_key="second-secret"), False),
        (appending("!"), appending("!"), False),
        (appending("!"), appending("?"), True),
        (lambda doc: doc, lambda doc: doc.replace(text="other"), True),
    ],
)
def test_step_settings(tmp_path, before, after, redone):
    notes, out = Notes({"a": "A"}), Memory()
    job(notes, out, steps=[before]).sync(tmp_path)
    assert job(notes, out, steps=[after]).sync(tmp_path).fetched == redone


@pytest.mark.parametrize(
    ("make", "redone"), [(hr.step, True), (Apply, True), (hr.step(version=1), False)]
)
def test_an_edit_to_a_steps_module_redoes_work_unless_it_pins_a_version(
    tmp_path, monkeypatch, make, redone
):
    notes, out, module = Notes({"a": "A"}), Memory(), ModuleType("edited_steps")
    module.__file__ = tmp_path / "edited_steps.py"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for text in ("first", "second"):
        module.__file__.write_text(f"TEXT = {text!r}\ndef fill(doc): return doc.replace(text=TEXT)")
        exec(module.__file__.read_text(), vars(module))
        job(notes, out, steps=[make(module.fill)]).sync(tmp_path / "state")
    assert out.texts() == {"a": "second" if redone else "first"}


def test_only_a_changed_step_and_those_whose_input_changes_run(tmp_path):
    class Extract(Tag):
        pass

    class Embed(Tag):
        pass

    def ran(suffix, model):
        steps = [Extract(cache=True), partial(append, suffix=suffix), Embed(model, cache=True)]
        report = job(notes, out, steps=steps).sync(tmp_path)
        return [report.steps[name]["ran"] for name in ("extract", "embed")]

    notes, out = Notes({"a": "A"}), Memory()
    assert [ran("!", "x"), ran("?", "x"), ran("?", "y")] == [[1, 1], [0, 1], [0, 1]]


def test_secrets_are_in_neither_the_ledger_nor_the_report(tmp_path):
    class Chatty(Wiki):
        def scan(self, checkpoint):
            yield from (hr.Ref(id, 1) for id in ("failed", "skipped"))
            yield hr.Unlisted("x/", message)
            raise ConnectionError(message)

        def fetch(self, ref):
            raise {"failed": OSError, "skipped": hr.Skip}[ref.id](message)

    message = "hunter2-one at https://me:hunter2-two@wiki.example/?api_key=hunter2-three"
    down = Memory("down")
    down.faults["put"] = down.faults["open"] = hr.Unavailable(message)
    report = job(Chatty("wiki", "hunter2-one"), Memory(), down).sync(tmp_path)
    assert len(report.failures + report.skips + report.problems) >= 4
    assert "hunter2" not in str(report.to_dict())
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("*.db*"))
