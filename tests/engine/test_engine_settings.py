"""Whatever shapes a plug-in's results must reach its fingerprint."""

from dataclasses import dataclass

import pytest
from engine.fakes import Memory, Notes, job

import headrace as hr


def closure(words):
    @hr.step(cache=True, reads=["text"])
    def redact(doc):
        doc.text = " ".join(word for word in doc.text.split() if word not in words)
        return doc

    return redact


@dataclass(frozen=True)
class Options:
    words: list


class Redact(hr.Step):
    def __init__(self, options=None, secret=None):
        self.words = options.words if options else secret.split()

    def __call__(self, doc):
        return closure(self.words)(doc)


class Client:
    def __init__(self, words):
        self.words = words

    def __contains__(self, word):
        return word in self.words


@pytest.mark.parametrize(
    "make",
    [closure, lambda words: Redact(Options(words)), lambda words: Redact(secret=" ".join(words))],
)
def test_a_changed_setting_of_a_step_redoes_its_work(tmp_path, make):
    source, output = Notes({"a": "name salary team"}), Memory()
    job(source, output, steps=[make(["name"])]).sync(tmp_path)
    assert job(source, output, steps=[make(["name"])]).sync(tmp_path).fetched == 0
    job(source, output, steps=[make(["name", "salary"])]).sync(tmp_path)
    assert output.texts() == {"a": "team"}


def test_steps_that_differ_only_in_their_clients_share_no_results(tmp_path):
    one, two = Memory("one"), Memory("two")
    branches = hr.Branch(one, [closure(Client(["x"]))]), hr.Branch(two, [closure(Client(["y"]))])
    job(Notes({"a": "x y"}), *branches).sync(tmp_path)
    assert (one.texts(), two.texts()) == ({"a": "y"}, {"a": "x"})


class Columns(hr.Source):
    def __init__(self, names):
        self.names = names

    def scan(self, checkpoint):
        yield hr.Document("row", " ".join(self.names), version=1)


def test_a_list_is_a_setting_of_a_source(tmp_path):
    output = Memory()
    job(Columns(["name", "salary"]), output).sync(tmp_path)
    job(Columns(["name"]), output).sync(tmp_path)
    assert output.texts() == {"row": "name"}
