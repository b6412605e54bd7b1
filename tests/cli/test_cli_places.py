"""Where the configuration and the state are found, and which folders are remembered."""

import os
import shutil

import pytest
from project_helper import counts


def jobs(desk, *words):
    return [report["job"] for report in desk.run("sync", "--json", *words).lines]


def test_a_folder_needs_no_configuration_and_is_remembered(desk, monkeypatch, tmp_path):
    desk.write("notes/a.txt", "refund")
    desk.sync("notes")
    assert (tmp_path / "data/headrace/ledger.db").exists()
    assert [path.name for path in desk.path.iterdir()] == ["notes"]
    desk.write("notes/b.txt", "refund")
    monkeypatch.chdir(tmp_path)
    assert counts(desk.sync()) == {"added": 1, "unchanged": 1}
    assert desk.found("refund") == ["a.txt", "b.txt"]


def test_every_spelling_of_a_folder_is_one_job(desk):
    desk.write("notes/a.txt", "one")
    (desk / "link").symlink_to("notes")
    assert jobs(desk, "notes", "./notes/", "link", desk / "notes") == ["notes"]
    assert jobs(desk, "link/") == ["notes"]


def test_folders_of_one_name_stay_apart(desk, monkeypatch):
    desk.write("x/notes/a.txt", "apple")
    desk.write("y/notes/a.txt", "pear")
    assert jobs(desk, "x/notes", "--workers", "1", "y/notes") == ["notes", "notes-2"]
    assert desk.run("search", "pear", "--json").line["job"] == "notes-2"
    monkeypatch.chdir("y")
    assert f"the job of {desk / 'x/notes'}" in desk.run("sync", "notes").err
    assert jobs(desk, "./notes") == ["notes-2"]


def test_a_jobs_name_wins_over_a_folders(desk):
    desk.write("docs/a.txt", "apple")
    desk.write("handbook/b.txt", "pear")
    desk.configure(source='path = "handbook"')
    desk.sync("docs")
    assert desk.texts() == {"b.txt": "pear"}
    assert jobs(desk, "./docs") == ["docs-2"]
    assert jobs(desk) == ["docs", "docs-2"]


def test_a_configured_folder_is_not_indexed_twice(desk):
    desk.write("docs/a.txt", "apple")
    desk.configure()
    assert jobs(desk, "docs/") == ["docs"]


def test_a_lost_folder_keeps_its_records_until_it_is_forgotten(desk):
    desk.write("my notes/a.txt", "apple")
    desk.sync("my notes")
    shutil.rmtree("my notes")
    assert "`headrace forget 'my notes' --purge`" in desk.run("sync", status=1).err
    assert desk.found("apple") == ["a.txt"]
    desk.run("forget", "./my notes/", "--purge")
    assert desk.found("apple") == []
    desk.run("sync", status=2)


def test_the_configuration_is_found_above_or_given(desk, monkeypatch, tmp_path):
    desk.write("docs/sub/a.txt", "one")
    desk.configure()
    monkeypatch.chdir("docs/sub")
    assert desk.sync()["added"] == 1
    assert (desk / ".headrace/ledger.db").exists()
    assert desk.texts() == {"sub/a.txt": "one"}
    monkeypatch.chdir(tmp_path)
    assert desk.sync("--config", "desk/headrace.toml")["unchanged"] == 1
    assert desk.run("--json", "--config", "desk", "sync").line["unchanged"] == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_configuration_above_is_passed_over(desk, monkeypatch):
    desk.write("docs/a.txt", "one")
    desk.configure()
    os.chown("headrace.toml", 12345, 12345)
    monkeypatch.chdir("docs")
    assert "nothing to sync" in desk.run("sync", status=2).err


def test_the_option_wins_over_the_variable_and_that_over_the_default(desk, monkeypatch):
    desk.write("docs/a.txt", "apple")
    desk.configure(outputs='["index"]')
    monkeypatch.setenv("HEADRACE_STATE", "variable")
    desk.sync("--state", "option")
    assert (desk.found("apple"), desk.found("apple", "--state", "option")) == ([], ["a.txt"])
    desk.sync()
    assert sorted(path.parent.name for path in desk.path.glob("*/ledger.db")) == [
        "option",
        "variable",
    ]


def test_only_the_owner_can_read_what_is_written(desk):
    desk.write("docs/a.txt", "one")
    desk.configure()
    (desk / ".headrace").mkdir(0o755)
    desk.sync()
    assert [(desk / name).stat().st_mode & 0o077 for name in (".headrace", "out.db")] == [0, 0]


def test_a_state_folder_that_holds_other_things_keeps_its_mode(desk):
    desk.write("docs/a.txt", "one")
    desk.write("common/theirs.txt", "two")
    (desk / "common").chmod(0o755)
    desk.sync("docs", "--state", "common")
    modes = {path.name: path.stat().st_mode & 0o077 for path in (desk / "common").iterdir()}
    assert (desk / "common").stat().st_mode & 0o777 == 0o755
    del modes["theirs.txt"]
    assert "ledger.db" in modes
    assert set(modes.values()) == {0}


def test_a_state_folder_that_cannot_be_made(desk):
    desk.write("docs/a.txt", "one")
    assert "--state" in desk.run("sync", "docs", "--state", "docs/a.txt", status=1).err


def test_the_state_folder_is_no_source(desk):
    desk.write("docs/a.txt", "one")
    assert "state folder" in desk.run("sync", "docs", "--state", "docs", status=2).err
