"""The shapes of a configuration, and what they do."""

import json

import pytest
from project_helper import TABLE, counts

import headrace as hr


def test_branches_a_store_and_a_second_job(desk):
    desk.write("handbook/pay.txt", "The secret is out. " * 20)
    desk.write("handbook/drafts/new.txt", "A draft")
    desk.write(
        "my_steps.py", "def redact(doc): return doc.replace(text=doc.text.replace('secret', 'X'))"
    )
    desk.write(
        "headrace.toml",
        """
        [outputs.search]
        type = "index"

        [outputs.table]
        type = "sqlite"
        path = "out.db"
        key = "{url}"

        [outputs.passages]
        type = "sqlite"
        path = "passages.db"

        [jobs.handbook]
        source = { type = "files", path = "handbook", exclude = ["drafts/**"] }
        steps = ["extract", "my_steps:redact", { type = "store", collection = "extracted" }]
        outputs = ["search", { to = "passages", steps = [{ type = "chunk", size = 100 }] }]

        [jobs.copy]
        source = { type = "collection", name = "extracted" }
        outputs = ["table"]
        """,
    )
    handbook, copy = desk.run("sync", "--json").lines
    assert [handbook["steps"][name]["ran"] for name in ("extract", "redact", "chunk")] == [1, 1, 1]
    assert counts(handbook) == counts(copy) == {"added": 1}
    assert (desk.found("out"), desk.found("secret"), desk.found("draft")) == (["pay.txt"], [], [])
    [(key, text)] = desk.sql("SELECT key, text FROM documents")
    assert (key, text[:13]) == ((desk / "handbook/pay.txt").as_uri(), "The X is out.")
    checked = {drift["output"]: drift["checked"] for drift in desk.run("verify", "--json").lines}
    assert checked["passages"] > 3
    assert [report["fetched"] for report in desk.run("sync", "--json").lines] == [0, 0]


def test_the_default_output_is_the_first_index(desk):
    desk.write("docs/a.txt", "apple")
    desk.write("more/b.txt", "apple")
    desk.write(
        "headrace.toml",
        """
        outputs.search = { type = "index", path = "elsewhere" }
        jobs.docs.source = { type = "files", path = "docs" }
        """,
    )
    desk.run("sync", "docs", "more")
    assert desk.found("apple") == ["a.txt", "b.txt"]
    assert not (desk / ".headrace/index").exists()


def test_filter_and_fields(desk):
    desk.write("docs/a.txt", "apple")
    desk.write("docs/b.md", "pear")
    steps = 'steps = [{ type = "filter", types = "text/plain" }, "extract", %s]'
    for team in "eu", "us":
        desk.configure(steps % f'{{ type = "fields", set = {{ team = "{team}" }}, drop = "*" }}')
        assert desk.sync()["fetched"] == 1
        [(fields,)] = desk.sql("SELECT fields FROM documents")
        assert json.loads(fields) == {"team": team}


def test_variables(desk, monkeypatch):
    desk.write("docs/a.txt", "apple")
    monkeypatch.setenv("FOLDER", "docs")
    monkeypatch.setenv("WORKERS", "1")
    desk.configure(
        'steps = [{ type = "fields", drop = "*", set = { a = "${UNSET:-b}", c = "$${D}" } }]',
        'workers = "${WORKERS}"',
        source='path = "${FOLDER}"',
    )
    desk.sync()
    assert json.loads(desk.sql("SELECT fields FROM documents")[0][0]) == {"a": "b", "c": "${D}"}


def test_one_jobs_missing_secret_stops_no_other(desk):
    desk.write("docs/a.txt", "apple")
    desk.configure("[jobs.other]", 'source = { type = "files", path = "${UNSET}" }')
    assert desk.sync("docs")["added"] == 1
    desk.run("status")


def test_two_documents_with_one_key(desk):
    desk.write("docs/x/notes.txt", "apple")
    desk.write("docs/y/notes.txt", "pear")
    desk.configure()
    config = desk / "headrace.toml"
    config.write_text(config.read_text().replace(TABLE, TABLE + 'key = "{title}"\n'))
    assert counts(desk.sync(status=1)) == {"added": 1, "failed": 1}
    [owner] = desk.texts()
    (desk / "docs" / owner).unlink()
    desk.sync()
    assert desk.texts().keys() == {"x/notes.txt", "y/notes.txt"} - {owner}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": "extract"}, r"steps=\[\.\.\.\]"),
        ({"outputs": hr.Index()}, r"outputs=\[\.\.\.\]"),
        ({"source": hr.Files}, r"write Files\(\)"),
        ({"steps": [hr.Extract]}, r"write Extract\(\)"),
        ({"outputs": [hr.Index]}, r"write Index\(\)"),
    ],
)
def test_mistakes_in_python(arguments, message):
    with pytest.raises(hr.ConfigError, match=message):
        hr.Job("notes", **arguments)


def test_what_an_own_loop_ingests_can_be_searched(desk):
    job = hr.Job("notes", steps=[], outputs=[hr.Index(desk / "elsewhere")])
    with hr.Ledger().open(job) as session:
        session.ingest(hr.Document("a", "apple"))
    assert desk.found("apple", "--job", "notes") == ["a"]
