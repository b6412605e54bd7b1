"""The `sql` source on PostgreSQL and MariaDB."""

import gc
import random
import re
import socket
import uuid
from contextlib import closing
from pathlib import Path

import project_helper
import pytest
import sqlalchemy as sa
from project_helper import counts
from sql_cases import Cases, Conformance, Database, configure, fields, problem

import headrace as hr
from headrace.sources.sql import Sql
from headrace.sources.sql.statements import Statements
from servers.recipes import mariadb, postgres
from servers.relay import Relay

desk = project_helper.desk

PAGE = Path(__file__).parents[2] / "docs/sources/sql.md"
on_postgres = pytest.mark.parametrize("server", ["postgres"], indirect=True)
on_mariadb = pytest.mark.parametrize("server", ["mariadb"], indirect=True)


@pytest.fixture(scope="module")
def servers():
    with postgres.serve() as first, mariadb.serve() as second:
        yield {"postgres": first, "mariadb": second}


@pytest.fixture(params=["postgres", "mariadb"])
def server(request, servers):
    return servers[request.param]


@pytest.fixture
def name(server):
    return server.new_database()


@pytest.fixture
def db(server, name):
    if isinstance(server, postgres.Postgres):
        return Database(server.url(name), "BYTEA", "TIMESTAMP")
    return Database(server.url(name), "LONGBLOB", "DATETIME")


class TestConformance(Conformance):
    pass


class TestCases(Cases):
    pass


def test_a_transaction_that_commits_after_a_later_one_was_synced(desk, db):
    db.run("CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, changed INTEGER)")
    db.run("INSERT INTO notes VALUES (1, 'old', 9), (2, 'old', 10)")
    configure(desk, db.url, text="body", version="changed")
    with db.engine.begin() as slow:
        slow.execute(sa.text("UPDATE notes SET body = 'late', changed = 10 WHERE id = 1"))
        slow.execute(sa.text("UPDATE notes SET body = 'late', changed = 10 WHERE id = 2"))
        slow.execute(sa.text("INSERT INTO notes VALUES (3, 'late', 10)"))
        db.run("INSERT INTO notes VALUES (4, 'prompt', 11)")
        assert counts(desk.sync()) == {"added": 3}
    assert counts(desk.sync()) == {"added": 1, "updated": 2, "unchanged": 1}
    assert desk.texts() == {"1": "late", "2": "late", "3": "late", "4": "prompt"}


def test_a_server_whose_time_zone_changes(desk, server, name, db):
    on_postgres = isinstance(server, postgres.Postgres)
    db.run(f"CREATE TABLE notes (id INTEGER, body TEXT, changed TIMESTAMP{'TZ' * on_postgres})")
    db.run(
        "INSERT INTO notes VALUES (1, 'old', '2024-05-01 12:00'), (2, 'old', '2024-05-02 12:00')"
    )
    configure(desk, db.url, text="body", version="changed", recheck=1)
    desk.sync()
    if on_postgres:
        server.run(f"ALTER DATABASE {name} SET timezone = 'Etc/GMT+8'")
    else:
        west = f"{db.url}?init_command=SET time_zone = '-08:00'"
        configure(desk, west, text="body", version="changed", recheck=1)
    db.run("UPDATE notes SET body = 'new', changed = '2024-05-01 05:00' WHERE id = 1")
    desk.sync()
    assert desk.texts() == {"1": "new", "2": "old"}
    assert desk.sync()["fetched"] == 0


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_connection_dropped_in_mid_listing_deletes_nothing(desk, server, name, db):
    db.notes(12_000)
    with Relay(server.port) as relay:
        configure(desk, server.url(name, port=relay.port), text="body")
        desk.sync()
        before = relay.received
        desk.sync()
        db.run("DELETE FROM notes WHERE id = 0")
        relay.cut_after = relay.received + (relay.received - before) * 0.9  # on the second page
        report = desk.sync(status=1)
        assert "the listing broke off" in report["problems"][0]
        assert len(desk.texts()) == 12_000
        relay.cut_after = None
        gc.collect()  # the driver must not complain later either
        assert counts(desk.sync()) == {"deleted": 1, "unchanged": 11_999}


def test_a_fetch_outlasts_a_restart(tmp_path, server, db):
    class Restarting(Sql):
        def scan(self, checkpoint):
            refs = list(super().scan(checkpoint))
            with server.stopped():
                return refs

    db.notes(3)
    job = hr.Job("rows", Restarting(db.url, table="notes"), [], [hr.SQLite(tmp_path / "out.db")])
    report = job.sync(tmp_path / "state")
    assert (report.added, report.ok) == (3, True), report


def test_rows_are_fetched_in_batches(desk, server, name, db):
    db.notes(3000)
    with Relay(server.port, round_trip=0.02) as relay:
        configure(desk, server.url(name, port=relay.port), text="body")
        assert counts(desk.sync()) == {"added": 3000}
    assert relay.sent < 3000 * 100  # a statement for each row would be several times that


def test_a_large_file_comes_in_pieces(tmp_path, server, db, monkeypatch):
    for module in "large", "reader":
        monkeypatch.setattr(f"headrace.sources.sql.{module}.PIECE", 1000)
    data = random.Random(1).randbytes(3000)
    db.run("CREATE TABLE notes (id INTEGER, file {blob}, page TEXT)")
    db.run("INSERT INTO notes VALUES (1, :data, :page)", {"data": data, "page": "é" * 1500})

    def fetched(column):
        with closing(source := Sql(db.url, table="notes", content=column)):
            source.open(hr.Context("rows", tmp_path))
            [ref] = source.scan(None)
            [doc] = source.fetch(ref)
        assert doc.version == ref.version
        return doc

    doc = fetched("file")
    assert isinstance(doc.content, hr.Stream) and doc.read() == data
    assert fetched("page").read().decode() == "é" * 1500

    def edited_meanwhile(self, keys, start, size):
        if start > 1:
            db.run("UPDATE notes SET file = :data", {"data": data[::-1]})
        return piece(self, keys, start, size)

    piece = Statements.piece
    monkeypatch.setattr(Statements, "piece", edited_meanwhile)
    with pytest.raises(hr.Retry):
        fetched("file")


def test_a_file_larger_than_a_packet(desk, server, db):
    def allow(size):
        if isinstance(server, mariadb.MariaDB):
            server.run(f"SET GLOBAL max_allowed_packet = {size}")

    allow(64 << 20)
    db.run("CREATE TABLE notes (id INTEGER, file {blob})")
    db.run("INSERT INTO notes VALUES (1, :data)", {"data": b"word " * 4_000_000 + b"end"})
    allow(4 << 20)
    try:
        configure(desk, db.url, content="file")
        desk.sync()
    finally:
        allow("DEFAULT")
    assert desk.sql("SELECT length(text) FROM documents") == [(20_000_003,)]
    assert not [file for file in (desk / ".headrace/downloads").rglob("*") if file.is_file()]


def test_wrong_credentials(desk, server, name):
    configure(desk, server.url(name, password="not-the-password"))
    line = problem(desk)
    assert line.endswith("; check the user and the password")
    assert "not-the-password" not in line


def test_a_server_that_never_answers(desk, server, name):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(desk, server.url(name, port=silent.getsockname()[1]), timeout=0.5)
        assert "timeout" in problem(desk)


def test_a_query_that_takes_too_long(desk, server, db):
    sleep = "pg_sleep(3)::text" if isinstance(server, postgres.Postgres) else "sleep(3)"
    configure(desk, db.url, query=f"SELECT 1 AS id, {sleep} AS body", timeout=1)
    assert problem(desk).endswith("raise timeout")


def test_records_close_while_the_table_is_forbidden(desk, server, name, db):
    db.notes(1)
    user, on_postgres = f"u{uuid.uuid4().hex[:9]}", isinstance(server, postgres.Postgres)
    db.run(f"CREATE USER {user} {'PASSWORD' if on_postgres else 'IDENTIFIED BY'} 'p@ss/word'")
    if not on_postgres:
        server.run(f"GRANT SELECT, INSERT ON {name}.notes TO {user}")
    else:
        db.run(f"GRANT SELECT ON notes TO {user}")
    url = server.url(name, user=user, password="")
    configure(desk, url, password="p@ss/word", access="body")
    desk.sync()
    revoke = db.run if on_postgres else server.run
    revoke(f"REVOKE SELECT ON {'' if on_postgres else f'{name}.'}notes FROM {user}")
    assert "denied" in problem(desk)
    assert desk.sql("SELECT access FROM documents") == [("[]",)]


@on_postgres
def test_postgres_types(desk, db):
    query = """SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS id, 1.1::real AS n,
        9.90 AS price, 12::numeric AS whole, 0.12345678901234567890 AS exact, 'NaN'::float AS nan,
        true AS open, DATE '2024-05-01' AS day, 'infinity'::timestamp AS until,
        TIMESTAMPTZ '2024-05-01 04:00-08' AS at, INTERVAL '90 s' AS took, ARRAY[1, NULL] AS list,
        '{"a": [1]}'::jsonb AS extra, '10.0.0.1'::inet AS host, ARRAY['ann', 'b,c'] AS readers"""
    configure(desk, db.url, query=query, id=["id", "n", "at"], access="readers", version="until")
    desk.sync()
    assert list(fields(desk).values()) == [
        {"id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "n": 1.1, "price": 9.9, "whole": 12}
        | {"exact": "0.12345678901234567890", "open": True, "day": "2024-05-01"}
        | {"until": "infinity", "at": "2024-05-01T12:00:00Z", "took": "PT90S", "list": [1]}
        | {"extra": '{"a":[1]}', "host": "10.0.0.1"}
    ]
    assert desk.sql("SELECT access FROM documents") == [('["ann","b,c"]',)]


@on_postgres
def test_postgres_over_tls(desk, server, name, db):
    query = "SELECT 1 AS id, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    configure(desk, db.url, query=query, ca=str(server.certificate))
    assert problem(desk).endswith("correct the host in url")
    configure(
        desk, db.url.replace("127.0.0.1", "localhost"), query=query, ca=str(server.certificate)
    )
    desk.sync()
    assert fields(desk)["1"]["ssl"] is True


@on_mariadb
def test_mariadb_types(desk, db):
    db.run("""CREATE TABLE notes (id BIGINT UNSIGNED, price DECIMAL(5, 2), at DATETIME, never DATE,
        a TEXT CHARSET latin1, b TEXT COLLATE utf8mb4_bin, flag BIT, n FLOAT)""")
    db.run(f"INSERT INTO notes VALUES ({2**64 - 1}, 9.9, '2024-05-01', 0, 'é', '🙂', 1, 1.1)")
    configure(desk, db.url, text=["a", "b"])
    desk.sync()
    assert desk.texts() == {str(2**64 - 1): "é\n\n🙂"}
    assert list(fields(desk).values()) == [
        {"id": 2**64 - 1, "price": 9.9, "at": "2024-05-01T00:00:00", "never": "0000-00-00"}
        | {"flag": "01", "n": 1.1}
    ]
    for id in ("flag", "n"):
        configure(desk, db.url, id=id)
        assert "in a query" in problem(desk)


@on_mariadb
def test_a_long_list_of_readers_is_not_cut(desk, db):
    query = "SELECT 1 AS id, GROUP_CONCAT('user', seq) AS readers FROM seq_1_to_500"
    as_on_mysql = f"{db.url}?init_command=SET group_concat_max_len = 1024"
    configure(desk, as_on_mysql, query=query, access="readers")
    desk.sync()
    assert desk.sql("SELECT json_array_length(access) FROM documents") == [(500,)]


@on_mariadb
def test_mariadb_without_tls_is_refused_when_a_ca_is_given(desk, servers, db):
    configure(desk, db.url, ca=str(servers["postgres"].certificate))
    assert "turn TLS on" in problem(desk)


@on_postgres
def test_the_page(desk, db, monkeypatch):
    page = PAGE.read_text()
    for statement in re.search(r"```sql\n(.*?)```", page, re.S)[1].split(";")[:-1]:
        db.run(statement)
    monkeypatch.setenv("DB_PASSWORD", postgres.PASSWORD)
    for example in re.findall(r"```toml\n(.*?)```", page, re.S):
        desk.write("headrace.toml", re.sub(r'postgresql://[^"]*', db.url, example))
        desk.run("sync")
    assert desk.found("printer", "--job", "tickets", "--as", "ann") == ["1"]
    assert desk.found("printer", "--job", "tickets", "--as", "eve") == []
    assert desk.found("toner", "--job", "attachments") == ["1,notes.txt"]
