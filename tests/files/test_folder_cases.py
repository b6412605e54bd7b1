"""The ways in which syncing a folder can go wrong, on real folders."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from project_helper import COMMAND, TABLE, counts

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
COSTLY = """
    import headrace as hr

    @hr.step(cache=True, reads=["text"])
    def costly(doc):
        return doc.replace(text=doc.text.upper())
"""


@pytest.fixture
def thirty(desk):
    desk.fill("docs/many", 30)
    desk.write("my_steps.py", COSTLY)
    desk.configure('steps = ["extract", "my_steps:costly"]')
    desk.sync()
    return desk


@pytest.mark.parametrize("strays", [0, 1, 40])
def test_an_unmounted_share_deletes_nothing(thirty, strays):
    os.rename("docs", "away")
    os.mkdir("docs")
    for number in range(strays):
        thirty.write(f"docs/stray{number}.txt", f"stray {number}")
    for _ in range(2):
        assert thirty.sync(status=1)["held"] == 30
    assert len(thirty.texts()) == 30 + strays
    assert "--confirm-deletes" in thirty.run("status", status=1).out
    os.rename("away/many", "docs/many")
    back = thirty.sync()
    assert (counts(back), back["fetched"]) == ({"unchanged": 30 + strays}, 0)


def test_held_deletions_can_be_confirmed(thirty):
    shutil.rmtree("docs/many")
    assert "30 deletions held" in thirty.run("sync", status=1).err
    assert counts(thirty.sync("--confirm-deletes")) == {"deleted": 30}
    assert thirty.texts() == {}


def test_twenty_deletions_need_no_confirmation(thirty):
    for number in range(20):
        os.unlink(f"docs/many/n{number}.txt")
    assert counts(thirty.sync()) == {"deleted": 20, "unchanged": 10}


@pytest.mark.parametrize("stand_in", ["nothing", "a file"])
def test_a_missing_root_deletes_nothing(thirty, stand_in):
    shutil.rmtree("docs")
    if stand_in == "a file":
        thirty.write("docs", "")
    assert thirty.sync("--confirm-deletes", status=1)["problems"]
    assert len(thirty.texts()) == 30


def test_a_renamed_folder_is_a_move(thirty):
    os.rename("docs/many", "docs/moved")
    report = thirty.sync()
    assert counts(report) == {"added": 30, "deleted": 30}
    assert report["steps"]["costly"] == {"ran": 0, "cached": 30}
    assert thirty.texts() == {f"moved/n{n}.txt": f"NOTE NUMBER{n}" for n in range(30)}


@pytest.mark.parametrize(
    ("locked", "mode"), [("docs/sub", 0), ("docs/sub", 0o400), ("docs/sub/b.txt", 0)]
)
def test_what_is_unreadable_stays_but_is_closed(desk, locked, mode):
    desk.write("docs/sub/b.txt", "apple")
    desk.write("docs/sub-2/gone.txt", "apple")
    desk.configure(outputs='["index"]')
    desk.sync()
    desk.write("docs/a.txt", "apple")
    os.unlink("docs/sub-2/gone.txt")
    os.chmod(locked, mode)
    assert "permission denied" in desk.unprivileged("sync", status=1).err
    assert desk.found("apple") == ["a.txt", "sub/b.txt"]
    assert desk.found("apple", "--as", "root") == ["a.txt"]
    os.chmod(locked, 0o700)
    desk.sync()
    assert desk.found("apple", "--as", "root") == ["a.txt", "sub/b.txt"]


def test_an_unreadable_parent_of_the_root_closes_everything(desk):
    desk.write("above/docs/a.txt", "apple")
    desk.configure(source='path = "above/docs"')
    desk.sync()
    os.chmod("above", 0)
    desk.unprivileged("sync", status=1)
    os.chmod("above", 0o700)
    assert desk.sql("SELECT id, access FROM documents") == [("a.txt", "[]")]


def test_dates_prove_nothing(desk):
    in_2010 = (1_270_000_000, 1_270_000_000)
    os.utime(desk.write("docs/same.txt", "one"), in_2010)
    desk.write("docs/older.txt", "new copy")
    desk.configure()
    desk.sync()
    os.utime(desk.write("docs/same.txt", "two"), in_2010)
    for name in "older.txt", "arrival.txt":
        os.utime(desk.write(name, "old copy"), in_2010)
        os.rename(name, f"docs/{name}")
    assert counts(desk.sync()) == {"added": 1, "updated": 2}
    assert desk.texts() == {"same.txt": "two", "older.txt": "old copy", "arrival.txt": "old copy"}


def test_one_name_in_two_folders(desk):
    desk.write("docs/x/notes.txt", "apple")
    desk.write("docs/y/notes.txt", "pear")
    desk.configure()
    desk.sync()
    assert desk.texts() == {"x/notes.txt": "apple", "y/notes.txt": "pear"}
    os.unlink("docs/x/notes.txt")
    desk.sync()
    assert desk.texts() == {"y/notes.txt": "pear"}


def test_links_pipes_and_sockets(desk):
    desk.write("docs/sub/a.txt", "inside")
    desk.write("outside/a.txt", "outside")
    links = {"up": "..", "none": "x", "twin": "a.txt", "out": "../../outside", "self": "self"}
    for name, target in (links | {"out.txt": "../../outside/a.txt"}).items():
        os.symlink(target, f"docs/sub/{name}")
    os.mkfifo("docs/pipe.txt")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("docs/socket")
    desk.write("docs/kept.txt", "kept")
    desk.configure()
    assert counts(desk.sync()) == {"added": 2}
    shutil.rmtree("docs/sub")
    os.symlink("../outside", "docs/sub")
    assert counts(desk.sync()) == {"unchanged": 1, "deleted": 1}
    assert desk.texts() == {"kept.txt": "kept"}


def test_a_file_and_a_folder_change_places(desk):
    desk.write("docs/a", "file")
    desk.write("docs/b/c", "below")
    desk.configure()
    desk.sync()
    for old, new in ("a", "spare"), ("b", "a"), ("spare", "b"):
        os.rename(f"docs/{old}", f"docs/{new}")
    desk.sync()
    assert desk.texts() == {"b": "file", "a/c": "below"}


def test_a_huge_file_is_skipped_in_flat_memory(desk):
    desk.fill("docs", 10)
    os.truncate(desk.write("docs/huge.txt", "start"), 2 << 30)
    # A child starts with its parent's peak, so a small process stands in between.
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", meter, *COMMAND, "sync", "docs", "--json"]
    report, peak = map(json.loads, subprocess.check_output(command).splitlines())
    assert counts(report) == {"added": 10, "skipped": 1}
    assert "large" in report["skips"][0]["reason"]
    assert peak < 200 << (20 if sys.platform == "darwin" else 10)


def test_odd_names(desk):
    names = ["latin\udce9", "latin\udce8", "latin\\udce9", "a\nb", " ", "-x", "%41", "A", "é" * 120]
    for number, name in enumerate(names):
        desk.write(f"docs/{name}/{name}.txt", f"apple {number}")
    desk.write("docs/kept.txt", "kept")
    desk.configure(source='path = "docs", include = "*.txt"', outputs='["index", "table"]')
    assert counts(desk.sync()) == {"added": 10}
    assert len(set(desk.texts().values())) == 10
    assert len(set(desk.found("apple"))) == 9
    again = desk.sync()
    assert (counts(again), again["fetched"]) == ({"unchanged": 10}, 0)
    desk.run("verify")
    desk.run("explain", "docs/latin\udce9/latin\udce9.txt")
    for name in names:
        shutil.rmtree(f"docs/{name}")
    assert desk.sync()["deleted"] == 9
    assert (desk.texts(), desk.found("apple")) == ({"kept.txt": "kept"}, [])


def test_a_root_whose_name_is_not_utf8(desk):
    desk.write("caf\udce9/a.txt", "apple")
    assert desk.sync("caf\udce9")["added"] == 1
    assert desk.sync()["unchanged"] == 1
    assert desk.run("search", "apple", "--json").line["url"].endswith("/caf%E9/a.txt")
    assert desk.run("status", "--json").line["documents"] == 1


def test_a_removed_jobs_orphans(desk):
    desk.write("docs/a.txt", "kept")
    desk.write("old/a.txt", "orphan")
    desk.configure("[jobs.old]", 'source = { type = "files", path = "old" }', 'outputs = ["table"]')
    desk.run("sync")
    desk.configure()
    assert [job["orphans"] for job in desk.run("status", "--json").lines] == [[], ["table"]]
    assert "`headrace forget old --purge`" in desk.run("status").out
    desk.run("forget", "old", "--purge")
    assert desk.sql("SELECT job, text FROM documents") == [("docs", "kept")]


def test_drift_is_counted_and_repaired(thirty):
    before = thirty.texts()
    thirty.sql("DELETE FROM documents WHERE id GLOB 'many/n1?.txt'")
    thirty.sql("UPDATE documents SET text = 'altered' WHERE id = 'many/n2.txt'")
    thirty.sql("INSERT INTO documents (key, job, id) VALUES ('k', 'docs', 'added')")
    drift = thirty.run("verify", "--json", status=1).line
    assert (drift["missing"], drift["different"], drift["extra"]) == (10, 1, 1)
    assert thirty.run("verify", "--repair").out.endswith("; repaired\n")
    assert thirty.texts() == before
    assert "in step, 30 records" in thirty.run("verify").out


def test_dropped_outputs_are_filled_again(desk):
    desk.write("docs/a.txt", "apple")
    desk.configure(outputs='["index", "table"]')
    desk.sync()
    os.unlink("out.db")
    shutil.rmtree(".headrace/index")
    desk.sync()
    assert (desk.texts(), desk.found("apple")) == ({"a.txt": "apple"}, ["a.txt"])


def test_new_globs_add_and_delete_but_redo_nothing(desk):
    for name in "a.txt", "b.md", ".c.txt":
        desk.write(f"docs/{name}", "text")
    desk.configure()
    desk.sync()
    desk.configure(source='path = "docs", exclude = "*.md", hidden = true')
    report = desk.sync()
    assert (counts(report), report["fetched"]) == ({"added": 1, "deleted": 1, "unchanged": 1}, 1)
    assert desk.texts().keys() == {"a.txt", ".c.txt"}


@pytest.mark.parametrize("state", [[], ["--state", "state"]])
def test_what_the_job_writes_inside_its_root_is_left_out(desk, state):
    desk.write("a.txt", "apple")
    desk.write(
        "headrace.toml",
        f'{TABLE}[outputs.search]\ntype = "index"\npath = "idx"\n[jobs.all]\n'
        'source = { type = "files", path = ".", hidden = true }\noutputs = ["search", "table"]',
    )
    assert counts(desk.sync(*state)) == {"added": 2}
    assert counts(desk.sync(*state)) == {"unchanged": 2}


@pytest.mark.skipif(not CORPUS.is_dir(), reason=f"there is no corpus of documents at {CORPUS}")
def test_a_corpus_of_real_documents(desk, tmp_path):
    first = desk.sync(CORPUS)
    assert first["added"] + first["skipped"] == len(os.listdir(CORPUS))
    assert any("encrypted" in group["reason"] for group in first["skips"])
    assert desk.run("search", "mapper completes", "--json").lines[0]["id"] == "complex.mbox"

    def index_files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("data/headrace/index/*")}

    before, second = index_files(), desk.sync(CORPUS)
    assert (counts(second), second["fetched"]) == ({"unchanged": len(os.listdir(CORPUS))}, 0)
    assert before
    assert index_files() == before
    desk.run("verify")
