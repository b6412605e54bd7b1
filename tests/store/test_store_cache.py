import os
import random
import shutil
from array import array
from pathlib import Path

import pytest
from store.storing import Shelves, blobs, entries, lines, rework, sql, synced, table, write

import headrace as hr
from headrace.engine.process import rate


def job_of(steps, *docs, name="job", **options):
    return hr.Job(name, Shelves(*docs), steps, [hr.SQLite("out.db")], **options)


def ran(report):
    return {name: counts["ran"] for name, counts in report.steps.items()}


def summariser(calls, **options):
    @hr.step(**{"cache": True, "reads": ["text"]} | options)
    def summarise(doc):
        calls.append(doc.replace())
        doc.fields["summary"] = doc.text[:3]
        return doc

    return summarise


def test_only_what_a_step_writes_is_cached():
    calls = []
    a = hr.Document("a", "same text", "A", "u:a", fields={"own": "a"}, access=["ann"])
    job = job_of([summariser(calls)], a)
    synced(job)
    job.source.docs["b"] = hr.Document("b", a.text, "B", "u:b", fields={"b": 1}, access=["bob"])
    assert synced(job).steps == {"summarise": {"ran": 0, "cached": 1}}
    assert [(doc.text, doc.title, doc.fields, doc.access) for doc in calls] == [
        ("same text", "", {}, None)
    ]
    assert table()["b", ""] == ("same text", {"b": 1, "summary": "sam"}, ["bob"])
    assert sql("out.db", "SELECT title, url FROM documents WHERE id = 'b'") == [("B", "u:b")]


@pytest.mark.parametrize(
    ("reads", "change", "runs"),
    [
        (["text"], {"text": "new"}, 1),
        (["text"], {"title": "new", "fields": {"x": 2}, "access": ["bob"]}, 0),
        (["text", "fields.x"], {"fields": {"x": 1, "y": 2}}, 0),
        (["text", "fields.x"], {"fields": {"x": True}}, 1),
        (["access"], {"access": ["bob"]}, 1),
        (["content"], {"content": b"new"}, 1),
        (None, {"title": "new"}, 1),
    ],
)
def test_a_step_runs_again_only_when_what_it_reads_changes(state, reads, change, runs):
    doc = hr.Document("a", "text", fields={"x": 1}, access=["ann"])
    job = job_of([summariser([], reads=reads)], doc)
    synced(job)
    job.source.docs["a"] = changed = doc.replace(**change)
    assert ran(synced(job)) == {"summarise": runs}
    text, fields, access = table()["a", ""]
    del fields["summary"]
    assert (text, fields, access) == (changed.text, changed.fields, changed.access)
    assert entries(state) == 1


@pytest.mark.parametrize(
    "options", [{}, {"cache": True}, {"isolated": True}, {"cache": True, "isolated": True}], ids=str
)
def test_a_step_gives_the_same_records_however_it_is_run(options):
    texts = ["skip", "split", "new", "drop", "edit"]
    docs = [hr.Document(text, text, "Title", fields={"x": 1}, access=["ann"]) for text in texts]
    job = job_of(
        [hr.step(reads=["text", "title", "fields"], grants=True, **options)(rework)], *docs
    )
    for again in False, True:
        report = synced(job)
        assert sum(counts["cached"] for counts in report.steps.values()) == 5 * (
            again and "cache" in options
        )
        assert sorted(group.reason for group in report.skips) == ["dropped by rework", "not wanted"]
        columns = "id, part, title, text, fields, access, vector NOT NULL"
        assert sql("out.db", f"SELECT {columns} FROM documents ORDER BY id, part") == [
            ("edit", "", "", "edit", "{}", '["ann"]', 1),
            ("new", "", "Title", "built anew", "{}", '["ann"]', 0),
            ("split", "1", "Title", "one", "{}", '["bob"]', 0),
            ("split", "2", "Title", "", '{"x":1}', '["ann"]', 0),
        ]
        hr.Ledger().reset("sqlite")


def test_batches_hold_each_missing_input_once():
    calls = []

    @hr.step(cache=True, reads=["text"], batch=2)
    def measure(docs):
        calls.append([doc.text for doc in docs])
        return [doc.replace(fields={"n": len(doc.text)}) for doc in docs]

    texts = ["a", "bb", "a", "ccc", "bb"]
    synced(job_of([measure], [hr.Document("a", t, part=str(n)) for n, t in enumerate(texts)]))
    assert calls == [["a", "bb"], ["ccc"]]
    assert [row[1]["n"] for _, row in sorted(table().items())] == [1, 2, 1, 3, 2]


def test_the_rate_spaces_calls_but_not_cache_hits(monkeypatch):
    turns = []
    monkeypatch.setattr(rate.Rate, "wait", lambda self: turns.append(self))
    job = job_of([summariser([], rate=2)], *(hr.Document(id, id) for id in "abc"))
    synced(job)
    job.source.docs["d"] = hr.Document("d", "a")
    synced(job)
    assert (len(turns), len(set(turns))) == (3, 1)


def test_a_crash_in_a_long_document_keeps_what_was_done():
    calls, limit = [], [3]

    @hr.step(cache=True, reads=["text"], batch=1)
    def slow(docs):
        if len(calls) == limit[0]:
            raise KeyboardInterrupt
        calls.append(docs[0].text)
        return docs

    job = job_of([slow], [hr.Document("a", part, part=part) for part in "vwxyz"])
    with pytest.raises(KeyboardInterrupt):
        job.sync()
    limit[0] = None
    synced(job)
    assert calls == list("vwxyz")


def test_an_entry_goes_with_its_last_user(state):
    @hr.step(cache=True, reads=["text"])
    def shout(doc):
        return doc.replace(text=doc.text.upper())

    first = job_of([shout], hr.Document("a", "tea"), hr.Document("b", "tea"))
    second = job_of([shout], hr.Document("c", "tea"), name="second")
    synced(first)
    assert ran(synced(second)) == {"shout": 0}
    for id in "ab":
        del first.source.docs[id]
        synced(first, confirm_deletes=True)
        assert (entries(state), blobs(state)) == (1, 1)
    hr.Ledger().forget(job="second")
    assert (entries(state), blobs(state)) == (0, 0)


def test_a_dry_run_calls_no_step_and_stores_nothing(state):
    calls = []
    job = job_of([hr.Store("kept"), summariser(calls)], hr.Document("a", "text"))
    assert (job.sync(dry_run=True).added, calls) == (1, [])
    assert not (state / "store.db").exists()


STEPS = """
import os
import headrace as hr

@hr.step(cache=True, reads=["text"], version={version}, batch=8, rate={rate})
def label(docs, word="none"):
    with open("calls", "a") as calls:
        calls.writelines(f"{{os.getppid()}}\\n" for _ in docs)
    return [doc.replace(fields={{"label": word}}) for doc in docs]
"""


@pytest.mark.parametrize("rate", [None, 1000])
def test_a_step_named_in_the_configuration_is_cached_in_its_worker(tmp_path, monkeypatch, rate):
    def sync(*options, version=1, word="one", comment=""):
        Path("mine.py").write_text(STEPS.format(version=version, rate=rate) + comment)
        Path("headrace.toml").write_text(f"""
            [outputs.table]
            type = "sqlite"
            path = "out.db"
            [jobs.docs]
            source = {{ type = "files", path = "docs" }}
            steps = ["extract", {{ type = "mine:label", word = "{word}" }}]
            outputs = ["table"]
        """)
        return lines("sync", *options)[-1]["steps"]["label"]

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write(tmp_path / "docs", {"a.txt": "tea"})
    sync("--dry-run")
    assert not Path("calls").exists()
    assert sync() == {"ran": 1, "cached": 0}
    Path("docs/a.txt").rename("docs/b.txt")
    assert sync(comment="# edited") == {"ran": 0, "cached": 1}
    assert sync(version=2) == sync(version=2, word="two") == {"ran": 1, "cached": 0}
    assert [(id, row[1]["label"]) for (id, _), row in table().items()] == [("b.txt", "two")]
    parents = Path("calls").read_text().split()
    assert len(parents) == 3
    assert str(os.getpid()) not in parents


def test_touching_copying_moving_and_rechunking_parse_and_embed_nothing(tmp_path, state, endpoint):
    def sync(size=1000, model="small"):
        steps = ["extract", hr.Chunk(size), hr.Embed(model, url=endpoint.url)]
        return synced(hr.Job("job", hr.Files("docs"), steps, [hr.SQLite("out.db")]))

    pages = {f"old/{n}.html": f"<html><p>Page {n} begins. It ends {n}.</p>" for n in range(30)}
    docs = write(tmp_path / "docs", pages)
    assert ran(sync()) == {"extract": 30, "chunk": 30, "embed": 30}
    os.utime(docs / "old/0.html", (0, 0))
    shutil.copy(docs / "old/1.html", docs / "copy.html")
    (docs / "old/2.html").rename(docs / "renamed.html")
    report = sync()
    assert (report.updated, report.added, report.deleted) == (1, 2, 1)
    assert ran(report) == {"extract": 0, "chunk": 3, "embed": 0}

    (docs / "old").rename(docs / "new")
    report = sync()
    assert (report.deleted, ran(report)) == (29, {"extract": 0, "chunk": 29, "embed": 0})
    assert {row[0] for row in sql("out.db", "SELECT title FROM documents WHERE id LIKE 'r%'")} == {
        "renamed.html"
    }
    assert (ran(sync(size=20))["extract"], entries(state)) == (0, 30 + 60)
    endpoint.texts.clear()
    assert (ran(sync(size=20, model="large"))["extract"], entries(state)) == (0, 30 + 60)
    assert (len(set(endpoint.texts)), blobs(state)) == (60, 30)


class Counting(hr.SQLite):
    batch_records = 100

    def open(self, context):
        super().open(context)
        self.puts = []

    def put(self, records):
        self.puts += records
        super().put(records)


def embedding(endpoint, text, **options):
    steps = [hr.Chunk(), hr.Embed("m", url=endpoint.url, **options)]
    source, retries = Shelves(hr.Document("a", text)), hr.Retries(patience=0)
    return hr.Job("job", source, steps, [Counting("out.db")], retries=retries)


def sections(names):
    return "".join(f"# {name}\nAbout {name}.\n" for name in names)


def test_dropping_a_chunk_embeds_and_writes_nothing(state, endpoint):
    synced(embedding(endpoint, sections("abc")))
    synced(job := embedding(endpoint, sections("ab")))
    assert (len(endpoint.texts), job.branches[0].output.puts) == (3, [])
    assert (len(table()), entries(state)) == (2, 2)


def test_a_long_document_synced_again_writes_nothing(endpoint):
    synced(job := embedding(endpoint, sections(range(250))))
    assert len(job.branches[0].output.puts) == 250
    assert (synced(job).unchanged, job.branches[0].output.puts) == (1, [])
    hr.Ledger().reset("sqlite")
    digests = sql("out.db", "SELECT key, digest FROM documents ORDER BY key")
    synced(job)
    assert sql("out.db", "SELECT key, digest FROM documents ORDER BY key") == digests
    assert len(endpoint.texts) == 250


@pytest.mark.parametrize("status", [400, 401, 503])
def test_no_text_is_embedded_twice_after_a_failure(endpoint, status):
    synced(embedding(endpoint, sections("ab")))
    endpoint.status = lambda texts: status if any("# e" in text for text in texts) else 200
    assert not embedding(endpoint, sections("cdefg"), batch=2).sync().ok
    assert len(table()) == 2
    endpoint.status = lambda texts: 200
    synced(embedding(endpoint, sections("abcdefg")))
    assert sorted(text[2] for text in endpoint.texts) == list("abcdefg")


def test_an_endpoint_that_refuses_the_key_is_asked_once(endpoint):
    endpoint.status = lambda texts: 401
    assert not embedding(endpoint, sections(range(20)), batch=2).sync().ok
    assert endpoint.calls == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_sentence_inserted_in_a_large_file_embeds_at_most_three_chunks(tmp_path, endpoint, seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]
    sentences = [
        " ".join(rng.choices(words, k=rng.randint(5, 25))) + rng.choice([". "] * 5 + [".\n\n"])
        for _ in range(3200)
    ]
    steps = ["extract", "chunk", hr.Embed("m", url=endpoint.url, batch=512)]
    job = hr.Job("job", hr.Files("docs"), steps)
    write(tmp_path / "docs", {"book.txt": "".join(sentences)})
    assert Path("docs/book.txt").stat().st_size > 300_000
    assert ran(synced(job))["embed"] > 300

    endpoint.texts.clear()
    sentences.insert(5, "A zeppelin drifted over the harbour. ")
    write(tmp_path / "docs", {"book.txt": "".join(sentences)})
    synced(job)
    assert 1 <= len(endpoint.texts) <= 3
    assert len(hr.search("zeppelin", mode="text")) == 1


def test_a_vector_is_compact_whether_it_is_new_or_cached():
    seen = []

    @hr.step(cache=True, reads=["text"])
    def embed(doc):
        return doc.replace(vector=[0.1, 2])

    def look(doc):
        seen.append(doc.vector)
        return doc

    for name, ran in ("first", 1), ("second", 0):
        job = hr.Job(name, Shelves(hr.Document("a", "text")), [embed, look], [hr.SQLite("out.db")])
        assert synced(job).steps["embed"]["ran"] == ran
    assert seen == [array("f", [0.1, 2])] * 2
