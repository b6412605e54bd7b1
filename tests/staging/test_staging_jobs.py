"""A staging area as a job's source, from the command line."""

import os
import shutil

import pytest
from project_helper import counts
from staging_helper import Yard, tree

import headrace as hr
from headrace.testing import SourceSuite

CONFIGURATION = """
[jobs.data.source]
type = "staging"
path = "staging"
archive = "archive"
required = ["ProductType"]
success = [{ type = "delete", sidecars = [".met"] }]
failure = [{ type = "when", then = [{ type = "move", to = "failed", sidecars = ".met" }] }]
"""


@pytest.fixture(autouse=True)
def configured(desk):
    desk.write("headrace.toml", CONFIGURATION)


def test_products_are_found_by_text_and_metadata(desk, yard):
    yard.drop("notes.txt", "glacier retreat", Site="north")
    yard.drop("raw.bin", b"\0\1\2" * 999, Site="south", Instrument="radiometer")
    assert counts(desk.sync()) == {"added": 2}
    assert desk.found("glacier", "--where", "Site=north") == ["notes.txt"]
    assert desk.found("glacier", "--where", "Site=south") == []
    assert desk.found("radiometer") == ["raw.bin"]
    assert counts(desk.sync()) == {"unchanged": 2}


@pytest.mark.parametrize(("source", "step"), [({"max_size": 5}, {}), ({}, {"max_size": 1000})])
def test_a_huge_product_is_found_by_its_metadata(yard, source, step):
    yard.drop("huge.txt", "glacier " * 999, Instrument="radiometer")
    job = hr.Job("data", yard.source(**source), steps=[hr.Extract(**step)])
    assert job.sync().added == 1
    assert (len(hr.search("radiometer")), hr.search("glacier")) == (1, [])


def test_folders_versions_and_odd_names(desk, yard):
    desk.write("headrace.toml", CONFIGURATION + 'products = "both"')
    yard.put("set/deep/x.txt", "glacier")
    yard.describe("set")
    yard.drop(os.fsdecode(b"caf\xe9.txt"), "tundra")
    for text in ("moraine one", "moraine two"):
        yard.drop("a.txt", text)
        desk.sync()
    assert desk.found("glacier") == ["set"]
    assert desk.found("moraine") == ["a.txt", "a.txt@2"]
    assert len(desk.found("tundra")) == 1
    desk.run("verify")


def test_the_report_names_what_did_not_go_in(desk, yard):
    yard.put("early.txt", "content")
    assert desk.sync()["notes"] == ["waiting (it has no .met file): early.txt"]
    yard.drop("bad.txt", ProductType="")
    problems = desk.sync(status=1)["problems"]
    assert problems == ["rejected (it has no ProductType in its metadata): bad.txt"]
    assert tree(yard.failed).keys() == {"bad.txt", "bad.txt.met"}
    desk.sync()


def test_reset_needs_no_staging(desk, yard):
    yard.drop("a.txt", "glacier")
    desk.sync()
    shutil.rmtree(yard.staging)
    desk.run("reset", "index")
    report = desk.sync(status=1)
    assert counts(report) == {"updated": 1}
    assert "cannot read the folder" in report["problems"][0]
    assert desk.found("glacier") == ["a.txt"]
    assert "cannot read the folder" in desk.run("check", status=1).out


def test_dry_runs_and_check_change_nothing(desk, yard):
    yard.drop("a.txt")
    before = sorted(desk.path.rglob("*"))
    assert desk.sync("--dry-run")["notes"] == ["would be examined: a.txt"]
    desk.run("check")
    assert sorted(desk.path.rglob("*")) == before


def test_verify_checks_the_files(desk, yard):
    for name in "abc":
        yard.drop(name)
    desk.sync()
    assert desk.run("verify", "--json").lines[-1]["checked"] == 3
    (yard.archive / "a" / "a").write_text("CONTENT")
    shutil.rmtree(yard.archive / "b")
    for repair in ([], ["--repair"]):
        drift = desk.run("verify", "--json", *repair, status=1).lines[-1]
        assert (drift["missing"], drift["different"], drift["examples"]) == (1, 1, ["a", "b"])


def test_only_an_explicit_delete_removes_a_product(desk, yard):
    yard.drop("a.txt", "glacier")
    desk.sync()
    desk.run("forget", "data", "--purge")
    assert counts(desk.sync()) == {"added": 1}
    assert desk.run("archive", "list", "--archive", "archive", "--json").line["label"] == "a.txt"
    desk.run("archive", "delete", "a.txt", "other", "--archive", "archive", status=2)
    desk.run("archive", "delete", "a.txt", "--archive", "archive")
    assert [counts(desk.sync()), counts(desk.sync())] == [{"deleted": 1}, {}]
    assert (desk.found("glacier"), tree(yard.archive)) == ([], {})
    yard.drop("a.txt", "glacier")
    assert [counts(desk.sync()), counts(desk.sync())] == [{"added": 1}, {"unchanged": 1}]


def test_rules_of_ones_own(desk, yard):
    desk.write("own_rules.py", "def site(product, name: str):\n    return {'Site': name}")
    desk.write("headrace.toml", CONFIGURATION + 'before = { type = "own_rules:site", name = "x" }')
    yard.drop("a.txt")
    desk.sync()
    assert yard.products()["a.txt"].metadata["Site"] == ["x"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('before = ["uniqe"]', "source.before[0]: there is no rule type 'uniqe'; did you mean"),
        ('before = [{ type = "size", leest = 1 }]', "did you mean 'least'"),
        ('before = [{ type = "command", run = "ls -l" }]', "source.before[0].run"),
        ('before = ["delete"]', "not before the ingest"),
        ('metadata = { type = "pattern", regex = "(" }', "not a regular expression"),
        ('before = { type = "webhook", url = "nowhere" }', "expected a URL"),
        ('products = "dirs"', "source.products"),
    ],
)
def test_wrong_settings(desk, line, message):
    desk.write("headrace.toml", CONFIGURATION + line)
    assert message in desk.run("sync", status=2).err


class TestConformance(SourceSuite):
    awkward_ids = ("a b.txt", "it's 100% #?&.txt", "日本.txt")

    @pytest.fixture
    def make_source(self, yard: Yard):
        return yard.source

    @pytest.fixture
    def write(self, yard, remove):
        def replace(id, text):
            if id in yard.products():
                remove(id)
            yard.drop(id, text)
            yard.crawl()

        return replace

    @pytest.fixture
    def remove(self, yard):
        def delete(id):
            with hr.Archive(yard.archive) as archive:
                archive.delete(id)

        return delete


def test_a_configuration_is_no_product(desk, yard):
    desk.write(
        "own.toml", CONFIGURATION.replace('path = "staging"', 'path = "."') + "metadata = []"
    )
    desk.run("sync", "--config", "own.toml")
    assert {"own.toml", "headrace.toml"} <= set(os.listdir(desk.path))
