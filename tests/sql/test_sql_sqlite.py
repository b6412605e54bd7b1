import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project_helper import counts
from sql_cases import Cases, Conformance, Database, configure, problem

import headrace as hr
from headrace.sources.sql import Sql
from headrace.sources.sql.keys import id_of, keys_of
from headrace.sources.sql.rows import principals

SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)
KEY_VALUES = (
    st.text(min_size=1)
    | st.integers(-(2**63), 2**63 - 1)
    | st.binary(min_size=1)
    | st.floats(allow_nan=False)
    | st.decimals(allow_nan=False)
    | st.datetimes()
    | st.dates()
    | st.uuids()
    | st.booleans()
)


@pytest.fixture
def db(tmp_path):
    return Database(f"sqlite:///{tmp_path}/rows.db")


class TestConformance(Conformance):
    pass


class TestCases(Cases):
    pass


def test_one_column_with_keys_of_every_type(desk, db):
    db.run("CREATE TABLE notes (id, body)")
    db.run("INSERT INTO notes VALUES (1, 'a'), ('01', 'b'), (2.5, 'c'), (x'ab', 'd')")
    db.run(f"INSERT INTO notes VALUES ('{10**30}', CAST(x'63ff' AS TEXT))")
    configure(desk, db.url, text="body")
    desk.sync()
    assert desk.texts() == {"1": "a", "01": "b", "2.5": "c", "ab": "d", str(10**30): "c\ufffd"}


def test_the_file_is_beside_the_configuration_and_is_never_created(desk, monkeypatch):
    configure(desk, "sqlite:///100%25 rows.db")
    assert "there is no file" in problem(desk)
    assert not list(desk.path.glob("100*"))
    Database(f"sqlite:///{desk.path}/100%25 rows.db").notes(2)
    (desk / "below").mkdir()
    monkeypatch.chdir(desk / "below")
    assert counts(desk.sync()) == {"added": 2}


def test_a_slow_sync_does_not_lock_writers_out(db, tmp_path):
    db.notes(500)
    source = Sql(db.url, table="notes")
    source.open(hr.Context("rows", tmp_path))
    with closing(source), closing(sqlite3.connect(tmp_path / "rows.db", timeout=30)) as writer:
        listing = source.scan(None)
        next(listing)
        with writer:
            writer.execute("DELETE FROM notes")
        assert len(list(listing)) == 499


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("sqlite:///a.db", {}, "either table"),
        ("sqlite:///a.db", {"table": "a", "query": "b"}, "either table"),
        ("sqlite:///a.db", {"table": "a", "id": []}, "id must name"),
        ("sqlite://a.db", {"table": "a"}, "sqlite:///relative.db"),
        ("a.db", {"table": "a"}, "url must be like"),
        ("nosuch://localhost/a", {"table": "a"}, "no database is called 'nosuch'"),
        ("oracle://localhost/a", {"table": "a"}, "install this database's driver"),
        ("mysql://ann:open@sesame@localhost/a", {"table": "a"}, "%40"),
        ("postgresql://ann:open@sesame@localhost/a", {"table": "a"}, "percent-encoded"),
        ("postgresql://ann:open/sesame@localhost/a", {"table": "a"}, "percent-encoded"),
        ("postgresql://ann:%sesame@localhost/a", {"table": "a"}, "percent-encoded"),
    ],
)
def test_wrong_settings(url, settings, words):
    with pytest.raises(hr.ConfigError, match=words) as caught:
        Sql(url, **settings)
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
def test_a_new_password_redoes_nothing(scheme):
    def of(url, **settings):
        return Sql(f"{scheme}://{url}", table="notes", **settings).fingerprint()

    assert of("a:first-word@localhost/d") == of("a@localhost/d?password=second-word")
    assert of("a:first-word@localhost/d") == of("a@localhost/d", password="third-word")
    assert of("a@localhost/d") != of("a@localhost/other")


def test_sqlalchemy_is_imported_only_for_a_source():
    code = "import sys, headrace.sources.sql; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@SEEDED
@given(st.lists(KEY_VALUES, min_size=1, max_size=3))
def test_an_id_leads_back_to_its_key(key):
    assert keys_of(id_of(key), [[type(value)] for value in key]) == [tuple(key)]


@SEEDED
@given(st.text('[]{}",1 anul\\'))
def test_any_access_cell_gives_names_or_a_reason(cell):
    try:
        names = principals([cell])
    except hr.HeadraceError as error:
        assert "its access" in str(error)
    else:
        assert all(name and isinstance(name, str) for name in names)


def test_a_query_that_never_ends(desk, db):
    db.notes(1)
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) id FROM r"
    configure(desk, db.url, query=endless, timeout=0.2)
    said = desk.spawn("sync", status=1, before=("timeout", "20"))
    assert "raise timeout" in said.out + said.err


def test_a_listing_holds_one_file_at_a_time(db, tmp_path):
    db.run("CREATE TABLE notes (id INTEGER PRIMARY KEY, data BLOB)")
    db.run("INSERT INTO notes VALUES (:n, zeroblob(1000000))", *({"n": n} for n in range(40)))
    source = Sql(db.url, table="notes", content="data")
    source.open(hr.Context("rows", tmp_path))
    tracemalloc.start()
    try:
        assert len(list(source.scan(None))) == 40
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
        source.close()


def test_an_id_that_is_not_utf8_is_not_dropped_in_silence(desk, db):
    db.run("CREATE TABLE notes (id TEXT, body TEXT)")
    db.run("INSERT INTO notes VALUES ('tea', 'a'), (CAST(x'636166e9' AS TEXT), 'b')")
    configure(desk, db.url, text="body")
    said = desk.run("sync", status=1)
    assert "cannot be looked up" in said.out + said.err
    assert desk.texts() == {"tea": "a"}
