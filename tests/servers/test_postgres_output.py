"""The `postgres` output on a real PostgreSQL with pgvector."""

import random
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from pathlib import Path

import project_helper
import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from servers.recipes import postgres
from servers.relay import Relay
from servers.store_cases import MAP, Bench, Store, StoreCases, note, notes, said

desk = project_helper.desk

PAGE = Path(__file__).parents[2] / "docs/outputs/postgres.md"
EXISTING = """CREATE EXTENSION vector; CREATE TABLE documents (id text PRIMARY KEY, body text,
    acl text[], author varchar(99), year integer, published timestamptz, embedding vector(4))"""


class Documents(Store):
    refusal = ("year", "integer")

    def __init__(self, server):
        self.server, self.database, self.key = server, server.new_database(), "key"

    def run(self, statement, parameters=None):
        with psycopg.connect(self.server.url(self.database), row_factory=dict_row) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def settings(self, port=None):
        return {"type": "postgres", "url": self.server.url(self.database, port=port)}

    def make_existing(self):
        self.run(EXISTING)
        self.key = "id"

    def documents(self):
        rows = self.run(
            "SELECT jsonb_strip_nulls(to_jsonb(d)) - 'search' AS row FROM documents d ORDER BY 1"
        )
        return {row["row"].pop(self.key): row["row"] for row in rows}

    def write(self, id, fields):
        self.remove([id])
        names = ", ".join(row := fields | {self.key: id})
        self.run(
            f"INSERT INTO documents ({names}) "
            f"SELECT {names} FROM jsonb_populate_record(NULL::documents, %s)",
            [Jsonb(row)],
        )

    def remove(self, ids):
        self.run(f"DELETE FROM documents WHERE {self.key} = ANY(%s)", [list(ids)])

    def drop(self):
        self.run("CREATE TABLE new (LIKE documents INCLUDING ALL); DROP TABLE documents")
        self.run("ALTER TABLE new RENAME TO documents")

    def hits(self, clause):
        return [row[self.key] for row in self.run(f"SELECT * FROM documents WHERE {clause}")]

    def ids(self, clause):
        return [
            row["id"] for row in self.run(f"SELECT id FROM documents WHERE {clause} ORDER BY 1")
        ]

    def field_count(self):
        return len(self.run("SELECT * FROM documents LIMIT 1")[0])


@pytest.fixture(scope="module")
def server():
    with postgres.serve() as server:
        yield server


@pytest.fixture
def store(server):
    return Documents(server)


@pytest.fixture
def bench(store, tmp_path):
    return Bench(store, tmp_path / "state")


class TestPostgres(StoreCases):
    pass


def test_check_creates_nothing(bench, store):
    assert bench.problem() is None
    assert store.run("SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize("emptying", ["DROP TABLE", "TRUNCATE", "DELETE FROM"])
def test_an_emptied_table_is_filled_again_by_each_job(bench, store, emptying):
    for _ in range(2):
        for name in "ab":
            bench.sync(notes(3), name=name)
        assert len(store.documents()) == 6
        store.run(f"{emptying} documents")


def test_deletions_arrive_though_vectors_cannot_be_added(bench, store):
    bench.sync(notes(20))
    store.run("CREATE VIEW in_the_way AS SELECT vector FROM documents")
    (output := bench.output()).batch_records = 4
    [problem] = bench.sync(notes(19, vector=[1.0]), output, ok=False).problems
    assert "view" in problem and len(store.documents()) == 19


@pytest.mark.parametrize("last_put", ["n4", "n9"])
def test_a_table_emptied_in_mid_sync_is_filled_by_the_next(bench, store, last_put):
    output = bench.output()
    output.batch_records, put = 5, output.put

    def emptying(records):
        put(records)
        if any(record.id == last_put for record in records):
            store.run("TRUNCATE documents")

    output.put = emptying
    report = bench.job(notes(10), output).sync(bench.state)
    assert last_put == "n9" or "during the sync" in said(report)
    bench.sync(notes(10))
    assert len(bench.texts()) == 10


def test_a_reader_is_revoked_though_the_new_access_does_not_fit(bench, store):
    store.run("CREATE TABLE documents (id text PRIMARY KEY, body text, acl varchar(8)[])")
    store.key = "id"
    names = {"text": "body", "access": "acl"}
    bench.sync(notes(2), map=names)
    docs = [note("n0", access=["a name that is too long"]), note("n1", access=["bob"])]
    assert bench.sync(docs, map=names, ok=False).failed == 1
    assert (bench.found(["ann"], map=names), len(bench.found(["bob"], map=names))) == ([], 1)


def test_a_rewritten_table_is_not_sent_again(bench, store):
    bench.sync(notes(3))
    store.run("CLUSTER documents USING documents_pkey")
    assert bench.sync(notes(3)).unchanged == 3


def test_jobs_that_start_together(store, tmp_path):
    def sync(name):
        Bench(store, tmp_path / name).sync(notes(5, vector=[1.0, 2.0]), name=name, patience=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sync, "abcd"))
    assert len(store.documents()) == 20
    assert len(store.run("SELECT * FROM pg_indexes WHERE indexdef LIKE '%hnsw%'")) == 1


def test_words_far_into_a_long_text_are_found(bench, store):
    rng = random.Random(1)
    distinct = " ".join(rng.randbytes(10).hex() for _ in range(80_000))
    docs = [note("long", "word " * 300_000 + "needles"), note("rich", f"needle {distinct}")]
    bench.sync([*docs, note("titled", title="Needle"), note("other")])
    assert store.ids("search @@ websearch_to_tsquery('english', 'needle')") == [
        "long",
        "rich",
        "titled",
    ]


def test_numbers_that_jsonb_respells_are_no_drift(bench, store):
    bench.sync(docs := [note(f"n{n}", fields={"x": x}) for n, x in enumerate([1e23, -0.0, 1e-9])])
    assert bench.drift(docs) == (0, 0, 0)
    store.run("""UPDATE documents SET fields = '{"x": 1}'""")
    assert bench.drift(docs) == (0, 3, 0)


def test_the_language(bench, store):
    assert "klingon" in bench.problem(language="klingon")
    bench.sync([note("a", "Die Häuser")], language="german")
    assert store.ids("search @@ to_tsquery('german', 'Haus')") == ["a"]
    assert "another language" in bench.problem(language="english")


def test_vectors_may_come_later_and_be_too_long_for_an_index(bench, store):
    bench.sync(notes(2))
    assert store.run("SELECT * FROM pg_extension WHERE extname = 'vector'") == []
    bench.sync(docs := [*notes(2), note("v", vector=[0.1] * 3072)])
    assert store.ids("vector_dims(vector) = 3072") == ["v"]
    assert bench.drift(docs) == (0, 0, 0)


def test_a_user_who_may_not_add_pgvector_is_told_so(bench, store):
    user = f"u{uuid.uuid4().hex}"
    store.run(f"CREATE USER {user} PASSWORD 'their-own'; CREATE SCHEMA mine AUTHORIZATION {user}")
    settings = {"url": store.server.url(store.database, user=user), "password": "their-own"}
    settings["table"] = 'mine.100% "odd" $1'
    [problem] = bench.sync(docs := notes(9, vector=[1.0]), ok=False, **settings).problems
    assert "CREATE EXTENSION vector" in problem
    store.run("CREATE EXTENSION vector")
    assert bench.sync(docs, **settings).failed == 0
    assert bench.drift(docs, **settings) == (0, 0, 0)


def test_columns_of_other_types(bench, store):
    store.run("""CREATE TABLE documents (n integer PRIMARY KEY, head varchar(9) NOT NULL,
        tags text[], names text, day date, at timestamp, price numeric(5, 1), rest jsonb,
        acl varchar(9)[], views integer NOT NULL DEFAULT 0)""")
    map = {f"fields.{name}": name for name in ("tags", "names", "day", "at", "price")}
    settings = {"key": "{id}", "map": map | {"title": "head", "fields": "rest", "access": "acl"}}
    fields = {"tags": "one", "names": ["a", "b"], "day": datetime(2024, 5, 1, 9), "price": 1.26}
    docs = [note("1", fields=fields | {"at": "2024-05-01T09:00:00+02:00"}), note("not a number")]
    assert bench.sync(docs, ok=False, **settings).failed == 1
    store.run("UPDATE documents SET views = 7")
    docs[0].text, docs[0].title = "edited", "Head"
    bench.sync(docs := docs[:1], **settings)
    [row] = store.run(
        f"SELECT * FROM documents WHERE {bench.output(map=MAP).access_filter(['ann'])}"
    )
    assert (row["head"], row["tags"], row["names"], row["views"]) == ("Head", ["one"], "a, b", 7)
    assert (row["day"], row["at"]) == (date(2024, 5, 1), datetime(2024, 5, 1, 7))
    assert bench.drift(docs, **settings) == (0, 0, 0)


def test_a_unique_column_may_take_the_key(bench, store):
    store.run("""CREATE TABLE documents (n integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
        path text UNIQUE, body text)""")
    settings = {"key": "{id}", "map": {"key": "path", "text": "body"}}
    for text in "old", "new":
        bench.sync(docs := [note("a", text)], **settings)
    assert store.run("SELECT n, path, body FROM documents") == [
        {"n": 1, "path": "a", "body": "new"}
    ]
    assert bench.drift(docs, **settings) == (0, 0, 0)


@pytest.mark.parametrize(
    ("columns", "map", "words"),
    [
        ("id text", None, "lacks the column"),
        ("body text", {"text": "body"}, "needs one unique column"),
        ("id text PRIMARY KEY", {"id": "id"}, 'set key = "{id}"'),
        ("id text PRIMARY KEY, body text, n int NOT NULL", {"text": "body"}, "needs a value"),
        ("id text PRIMARY KEY, body text", {"vector": "body"}, "is not for vectors"),
        ("id text PRIMARY KEY, acl jsonb", {"access": "acl"}, "access needs text[]"),
        ("id int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, b text", {"text": "b"}, "is generated"),
    ],
)
def test_check_refuses_a_table_that_would_not_work(bench, store, columns, map, words):
    store.run(f"CREATE TABLE documents ({columns})")
    assert words in bench.problem(map=map)


def test_commits_wait_for_the_disk_even_where_the_server_would_not(bench, store):
    store.run(f"ALTER DATABASE {store.database} SET synchronous_commit = off")
    store.run("""CREATE TABLE documents (id text PRIMARY KEY, body text,
        how text DEFAULT current_setting('synchronous_commit'))""")
    bench.sync(notes(1), map={"text": "body"})
    assert store.run("SELECT how FROM documents") == [{"how": "local"}]


def test_an_answer_lost_on_its_way_is_sent_again(bench, store):
    with Relay(store.server.port) as relay:
        output = bench.output(relay.port)
        put, calls = output.put, []

        def losing(records):
            calls.append(records)
            relay.cut_after = relay.received if len(calls) == 1 else None
            return put(records)

        output.put = losing
        assert bench.sync(notes(5), output).added == 5
    assert (len(calls), len(store.documents())) == (2, 5)


def test_a_locked_table_ends_in_a_time_out(bench, store):
    bench.sync(notes(1))
    with psycopg.connect(store.server.url(store.database)) as holder:
        holder.execute("LOCK documents IN SHARE MODE")
        assert "raise timeout" in said(bench.sync(notes(2), ok=False, timeout=2))
    assert bench.sync(notes(2)).failed == 0


def test_a_wrong_password(bench, store):
    problem = bench.problem(password="not-the-password")
    assert problem.endswith("check the user and the password")
    assert "not-the-password" not in problem


def test_tls_is_verified(bench, store):
    url, ca = store.settings()["url"], str(store.server.certificate)
    named = url.replace("127.0.0.1", "localhost")
    assert bench.problem(url=named, ca=ca) is None
    assert "correct the host" in bench.problem(ca=ca)
    # To Headrace this spelling of 127.0.0.1 is another machine, so it wants TLS unasked.
    afar = url.replace("127.0.0.1", "127.1")
    assert "set ca" in bench.problem(url=afar)
    assert bench.problem(url=f"{afar}?sslmode=disable") is None


def test_the_page(desk, store, monkeypatch):
    page, url = PAGE.read_text(), store.settings()["url"]
    own, mapped = (
        re.sub(r'postgresql://[^"]*', url, example)
        for example in re.findall(r"```toml\n(.*?)```", page, re.S)
    )
    words, nearest, existing = re.findall(r"```sql\n(.*?)```", page, re.S)
    monkeypatch.setenv("DB_PASSWORD", postgres.PASSWORD)
    desk.write("handbook/leave.txt", "Parental leave lasts a year.")
    desk.write("headrace.toml", own)
    desk.run("sync")
    assert [row["id"] for row in store.run(words)] == ["leave.txt"]
    clause = desk.run("access", "root", "--output", "search").out
    assert store.ids(clause) == ["leave.txt"]

    Bench(store, desk / "state").sync([note("near", vector=[0.1, 0.2, 0.4])])
    setting, query, _ = nearest.split(";")
    store.run(f"LOAD 'vector'; {setting}")
    assert [row["id"] for row in store.run(query)] == ["near"]

    store.run(existing)
    desk.write("headrace.toml", mapped)
    desk.run("sync")
    desk.run("verify")
    assert store.run("SELECT path, readers FROM articles") == [
        {"path": "leave.txt", "readers": ["public"]}
    ]
