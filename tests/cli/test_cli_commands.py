"""Each command: its JSON keys, its words for people and its exit status."""

import pytest
from project_helper import TABLE, counts

import headrace as hr

NO_PERMISSIONS = 'path = "docs", permissions = false'


@pytest.fixture
def synced(desk):
    desk.write("docs/refunds.txt", "A refund takes thirty days.")
    desk.write("docs/old/draft.txt", "A draft of the refund policy.")
    (desk / "docs/blob.bin").write_bytes(bytes(range(256)))
    desk.configure('access = ["ann"]', source=NO_PERMISSIONS, outputs='["index", "table"]')
    desk.first = desk.run("sync")
    return desk


def test_sync_names_what_it_skipped(synced):
    assert synced.first.out == ""
    assert "docs: 2 added, 1 skipped" in synced.first.err
    assert "skipped (unsupported format): blob.bin" in synced.first.err


def test_sync_counts(synced):
    synced.write("docs/refunds.txt", "A refund takes a week.")
    synced.write("docs/new.txt", "News")
    (synced / "docs/old/draft.txt").unlink()
    report = synced.sync("--workers", "1")
    assert counts(report) == {"added": 1, "updated": 1, "deleted": 1, "unchanged": 1}
    assert (report["job"], report["fetched"]) == ("docs", 2)
    assert report["steps"] == {"extract": {"ran": 2, "cached": 0}}
    again = synced.sync("--full")
    assert (counts(again), again["fetched"]) == ({"unchanged": 3}, 0)


def test_a_dry_run_writes_nothing(desk):
    desk.write("docs/a.txt", "one")
    desk.configure()
    before = sorted(desk.path.rglob("*"))
    assert desk.run("sync", "--dry-run").out == "would fetch a.txt\n"
    assert counts(desk.sync("--dry-run")) == {"added": 1}
    assert sorted(desk.path.rglob("*")) == before


def test_a_dry_run_names_deletions(synced):
    (synced / "docs/refunds.txt").unlink()
    assert synced.run("sync", "--dry-run").out == "would delete refunds.txt\n"
    assert "refunds.txt" in synced.texts()


def test_a_job_that_cannot_run_stops_no_other(desk):
    desk.write("docs/a.txt", "one")
    desk.write(
        "headrace.toml",
        """
        jobs.lost.source = { type = "files", path = "nowhere" }
        jobs.docs.source = { type = "files", path = "docs" }
        """,
    )
    lost, docs = desk.run("sync", "--json", status=1).lines
    assert "nowhere" in lost["problems"][0]
    assert (lost["ok"], docs["ok"], docs["added"]) == (False, True, 1)


def test_a_job_in_use_is_left_alone(synced):
    project = hr.Project()
    with project.ledger.open(project.job("docs")):
        assert "in use by another run" in synced.run("sync", status=1).err


def test_search(synced):
    hit = synced.run("search", "thirty", "--json").line
    assert hit.keys() >= {"job", "id", "part", "url", "title", "score", "snippet", "fields"}
    assert hit["url"] == (synced / "docs/refunds.txt").as_uri()
    assert synced.run("search", "thirty").out == "refunds.txt\n    A refund takes thirty days.\n"
    assert len(synced.found("refund", "--limit", "1")) == 1
    assert synced.found("refund", "--job", "docs", "--where", "size=27") == ["refunds.txt"]
    assert synced.run("search", "zebra").err == "No hits.\n"
    assert "did you mean 'docs'" in synced.run("search", "a", "--job", "doc", status=2).err


def test_search_takes_words_in_any_position(synced):
    assert synced.found("refund", "-draft") == ["refunds.txt"]
    assert synced.found("-thirty", "--limit", "5", "refund", "-hotel") == ["old/draft.txt"]


def test_search_as_a_person(synced):
    assert len(synced.found("refund", "--as", "ann")) == 2
    assert synced.found("refund", "--as", "bob") == []
    for access, hits in ('access = "public"', 2), ("", 0):
        synced.configure(access, source=NO_PERMISSIONS, outputs='["index", "table"]')
        assert synced.sync()["steps"]["extract"]["ran"] == 0
        assert len(synced.found("refund", "--as", "bob")) == hits
    assert "closed" in synced.run("search", "refund", "--as", "ann").err


def test_status(synced):
    synced.sync()
    job = synced.run("status", "--json").line
    assert (job["job"], job["documents"], job["skipped"], job["ok"]) == ("docs", 3, 1, True)
    assert job["folder"] == str(synced / "docs")
    assert [counts(run) for run in job["runs"]] == [{"unchanged": 3}, {"added": 2, "skipped": 1}]
    assert len(synced.run("status", "--json", "--runs", "1").line["runs"]) == 1
    assert "docs: 3 documents, 1 skipped, 0 failed" in synced.run("status").out


def test_before_any_sync(desk):
    assert "No jobs yet" in desk.run("status").err
    assert "Nothing is indexed yet" in desk.run("search", "a").err
    for command in "sync", "verify", "check":
        assert "headrace " in desk.run(command, status=2).err
    desk.configure()
    assert "docs: never synced" in desk.run("status").out
    assert not (desk / ".headrace").exists()


def test_explain(synced):
    story = synced.run("explain", "refunds.txt", "--json").line
    assert (story["job"], story["state"]) == ("docs", "indexed")
    assert [(o["output"], o["steps"], o["records"][0]["access"]) for o in story["outputs"]] == [
        ("index", ["extract"], ["ann"]),
        ("table", ["extract"], ["ann"]),
    ]
    assert "unsupported format" in synced.run("explain", "docs/blob.bin", "--job", "docs").out
    assert "No job has" in synced.run("explain", "absent.txt", status=1).err
    assert "did you mean 'docs'" in synced.run("explain", "a", "--job", "doc", status=2).err


def test_explain_needs_no_secrets(synced):
    synced.configure('access = ["${UNSET_READER}"]')
    assert "indexed" in synced.run("explain", "docs/refunds.txt").out


def test_verify(synced):
    drifts = synced.run("verify", "docs", "--json").lines
    keys = ("job", "output", "missing", "extra", "different")
    assert [[drift[key] for key in keys] for drift in drifts] == [
        ["docs", "index", 0, 0, 0],
        ["docs", "table", 0, 0, 0],
    ]
    assert "never been synced" in synced.run("verify", "docs/old", status=2).err


def test_reset_sends_again_to_one_output(synced):
    synced.sql("UPDATE documents SET text = 'spoilt'")
    assert synced.run("reset", "table", "--json").line == {"job": "docs", "output": "table"}
    assert synced.sync()["updated"] == 2
    assert "spoilt" not in synced.texts().values()
    assert "did you mean 'table'" in synced.run("reset", "tabel", status=2).err


def test_forget_leaves_the_records(synced):
    assert synced.run("forget", "docs", "--json").line == {
        "name": "docs",
        "records": 4,
        "purged": False,
    }
    assert len(synced.texts()) == 2
    assert synced.sync()["added"] == 2
    assert len(synced.texts()) == 2


def test_forget_an_output_that_the_job_has_dropped(synced):
    synced.configure(outputs='["index"]')
    assert "`headrace forget table --job docs --purge`" in synced.run("status").out
    synced.run("forget", "table", "--job", "docs", "--purge")
    assert (synced.texts(), len(synced.found("refund"))) == ({}, 2)
    assert synced.run("status", "--json").line["orphans"] == []


def test_forget_all(synced):
    synced.run("forget", "--all", "--purge")
    assert (synced.texts(), synced.found("refund")) == ({}, [])


def test_purging_needs_the_output(synced):
    synced.write("headrace.toml", "")
    assert "settings of output 'table'" in synced.run("forget", "docs", "--purge", status=2).err
    assert len(synced.found("refund")) == 2


@pytest.mark.parametrize("folder", [".", "docs", 'it\'s "${odd}" \\ é'])
def test_init_writes_a_configuration_that_works(desk, folder):
    desk.write(f"{folder}/a.txt", "refund")
    assert desk.run("init", folder, "--json").line["config"] == str(desk / "headrace.toml")
    desk.run("check")
    assert counts(desk.sync()) == {"added": 1}
    assert desk.found("refund") == ["a.txt"]
    assert "exists already" in desk.run("init", status=2).err


def test_check(desk):
    desk.configure()
    source, output = desk.run("check", "--json", status=1).lines
    assert (source["subject"], source["ok"], output["ok"]) == ("source", False, True)
    desk.write("docs/a.txt", "one")
    assert desk.run("check").out == "docs: source: ok\ndocs: output table: ok\n"
    assert sorted(path.name for path in desk.path.iterdir()) == ["docs", "headrace.toml"]
    desk.write("out.db", "This is no database, whatever its name may suggest.")
    assert "not a database" in desk.run("check", status=1).out


def test_check_covers_unused_outputs(desk):
    desk.write("headrace.toml", TABLE.replace("path", "pth"))
    assert "did you mean 'path'" in desk.run("check", status=2).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sinc", "did you mean 'sync'"),
        ("sync --dryrun", "did you mean '--dry-run'"),
        ("sync --workers 0", "above 0"),
        ("sync nowhere", "neither a job nor a folder"),
        ("sync ~nobody-here", "neither a job nor a folder"),
        ("search", "QUERY"),
        ("search a --where team", "FIELD=VALUE"),
        ("search a --mode vektor", "did you mean 'vector'"),
        ("search a --config absent.toml", "no configuration at"),
        ("status now", "one word too many"),
        ("verify --take-over", "goes with --repair"),
        ("forget", "or give --all"),
        ("forget a --all", "or give --all"),
        ("forget a", "no job or output 'a'"),
        ("init nowhere", "no folder"),
    ],
)
def test_wrong_usage(desk, words, message):
    outcome = desk.run(*words.split(), status=2)
    assert message in outcome.err
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)


def test_help_and_version(desk):
    assert "bring outputs in step" in desk.run().out
    assert "--where" in desk.run("search", "-h").out
    assert desk.run("--version").out == f"headrace {hr.__version__}\n"
