"""What the `sql` source does on every database. A subclass supplies the `db` fixture."""

import json
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from project_helper import TABLE, counts

import headrace as hr
from headrace.sources.sql import Sql
from headrace.testing import SourceSuite

NOON = datetime(2024, 5, 1, 12)


class Database:
    """The test's own way in. `{blob}` and `{stamp}` stand for this database's types."""

    def __init__(self, url, blob="BLOB", stamp="DATETIME"):
        self.url, self._types = url, {"{blob}": blob, "{stamp}": stamp}
        driven = url.replace("postgresql:", "postgresql+psycopg:")
        self.engine = sa.create_engine(
            driven.replace("mariadb:", "mariadb+pymysql:"), poolclass=sa.NullPool
        )

    def run(self, statement, *rows):
        for name, kind in self._types.items():
            statement = statement.replace(name, kind)
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), list(rows) or None)

    def notes(self, count, stamp=lambda n: NOON + timedelta(seconds=n)):
        self.run("CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, changed {stamp})")
        rows = ", ".join(f"({n}, 'note {n}', '{stamp(n)}')" for n in range(count))
        self.run(f"INSERT INTO notes VALUES {rows}")


def configure(desk, url, **settings):
    if "query" not in settings:
        settings.setdefault("table", "notes")
    source = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    job = '[jobs.rows]\noutputs = ["table"]\nretries = { patience = 0.5 }\n'
    desk.write(
        "headrace.toml", f'{TABLE}{job}[jobs.rows.source]\ntype = "sql"\nurl = "{url}"\n{source}'
    )


def fields(desk):
    return {id: json.loads(found) for id, found in desk.sql("SELECT id, fields FROM documents")}


def problem(desk):
    """The one line of a sync that cannot begin."""
    [line] = desk.sync(status=1)["problems"]
    return line


class Conformance(SourceSuite):
    awkward_ids = (*SourceSuite.awkward_ids, "007", "7", "1e3", "a,b", "%s :x", "back\\slash")

    @pytest.fixture(params=[{}, {"version": "changed"}], ids=["digests", "stamps"])
    def make_source(self, db, request):
        db.run("CREATE TABLE notes (id VARCHAR(99) PRIMARY KEY, body TEXT, changed INTEGER)")
        return lambda: Sql(db.url, table="notes", text="body", **request.param)

    @pytest.fixture
    def write(self, db, remove):
        def write(id, text):
            remove(id)
            db.run("INSERT INTO notes VALUES (:id, :text, 1)", {"id": id, "text": text})

        return write

    @pytest.fixture
    def remove(self, db):
        return lambda id: db.run("DELETE FROM notes WHERE id = :id", {"id": id})


class Cases:
    def test_only_changed_rows_are_fetched(self, desk, db):
        db.notes(30)
        configure(desk, db.url, text="body")
        assert counts(desk.sync()) == {"added": 30}
        assert desk.sync()["fetched"] == 0
        db.run("UPDATE notes SET body = 'note X' WHERE id = 1")
        db.run("UPDATE notes SET body = NULL WHERE id = 2")
        db.run("DELETE FROM notes WHERE id = 3")
        report = desk.sync()
        assert counts(report) == {"updated": 2, "deleted": 1, "unchanged": 27}
        assert report["fetched"] == 2
        assert [desk.texts().get(id) for id in "123"] == ["note X", "", None]

    def test_a_value_that_moves_to_the_next_column_is_a_change(self, desk, db):
        db.run("CREATE TABLE notes (id INTEGER, a TEXT, b TEXT)")
        db.run("INSERT INTO notes VALUES (1, 'x', NULL), (2, 'x,', 'y'), (3, NULL, 'y')")
        configure(desk, db.url)
        desk.sync()
        db.run("DELETE FROM notes")
        db.run("INSERT INTO notes VALUES (1, NULL, 'x'), (2, 'x', ',y'), (3, '', 'y')")
        assert counts(desk.sync()) == {"updated": 3}
        assert desk.texts()["2"] == "id: 2\na: x\nb: ,y"

    def test_rows_with_earlier_stamps_that_come_later(self, desk, db):
        db.notes(20)
        configure(desk, db.url, text="body", version="changed", recheck=2)
        desk.sync()
        early = {"at": str(NOON - timedelta(hours=8))}
        db.run("INSERT INTO notes VALUES (99, 'late', :at)", early)
        db.run("UPDATE notes SET body = 'from the west', changed = :at WHERE id = 5", early)
        report = desk.sync()
        assert (counts(report), report["fetched"]) == (
            {"added": 1, "updated": 1, "unchanged": 19},
            2,
        )
        assert (desk.texts()["99"], desk.texts()["5"]) == ("late", "from the west")

    def test_an_edit_within_the_same_stamp(self, desk, db):
        db.notes(20)
        db.run("UPDATE notes SET changed = NULL WHERE id = 0")
        configure(desk, db.url, text="body", version="changed", recheck=2)
        desk.sync()
        db.run("UPDATE notes SET body = 'again' WHERE id IN (0, 18, 19)")
        # By the next sync, newer rows have taken the place of those among the newest.
        db.run("UPDATE notes SET changed = :at WHERE id IN (1, 2)", {"at": "2025-01-01 00:00:00"})
        desk.sync()
        assert [id for id, text in sorted(desk.texts().items()) if text == "again"] == [
            "0",
            "18",
            "19",
        ]
        assert desk.sync()["fetched"] == 0

    def test_ties_across_pages(self, desk, db):
        db.notes(10_050, stamp=lambda n: NOON)
        configure(desk, db.url, text="body", version="changed")
        assert counts(desk.sync()) == {"added": 10_050}
        assert desk.texts() == {str(n): f"note {n}" for n in range(10_050)}
        db.run("UPDATE notes SET body = 'tied' WHERE id IN (0, 5000, 10049)")
        report = desk.sync()
        assert (report["updated"], report["fetched"]) == (3, 3)

    def test_a_stamp_spares_reading_older_rows_but_not_a_new_column(self, desk, db):
        db.notes(5)
        configure(desk, db.url, text="body", version="changed", recheck=1)
        desk.sync()
        db.run("UPDATE notes SET body = 'unstamped' WHERE id = 0")
        assert desk.sync()["fetched"] == 0
        db.run("ALTER TABLE notes ADD team VARCHAR(9) DEFAULT 'eu'")
        assert counts(desk.sync()) == {"updated": 5}
        assert fields(desk)["0"]["team"] == "eu"

    def test_an_edit_between_the_listing_and_the_fetch(self, db, tmp_path):
        db.notes(1)
        source = Sql(db.url, table="notes", text="body")
        source.open(hr.Context("rows", tmp_path))
        [listed] = source.scan(None)
        db.run("UPDATE notes SET body = 'edited'")
        [doc], [now] = source.fetch(listed), source.scan(None)
        source.close()
        assert doc.text == "edited"
        assert doc.version == now.version != listed.version

    def test_composite_and_binary_keys(self, desk, db):
        db.run("CREATE TABLE notes (team VARCHAR(9), n BIGINT, at {stamp}, tag {blob}, body TEXT)")
        rows = [("a,b", 2**62, b"\0"), ("a", 2**62 + 1, b"\xff"), ("a", 1, b"\xff")]
        db.run(
            "INSERT INTO notes VALUES (:team, :n, :at, :tag, 'text')",
            *({"team": team, "n": n, "at": str(NOON), "tag": tag} for team, n, tag in rows),
        )
        configure(desk, db.url, id=["team", "n", "tag"], text="body")
        desk.sync()
        assert set(desk.texts()) == {f"a%2Cb,{2**62},00", f"a,{2**62 + 1},ff", "a,1,ff"}
        configure(desk, db.url, id=["at", "n"], text="body")
        assert counts(desk.sync()) == {"added": 3, "deleted": 3}

    def test_a_query_stays_as_it_is_written(self, desk, db):
        db.notes(3)
        query = "SELECT id, '10:30 :x 100%' AS Odd FROM notes WHERE body LIKE '%e 1' -- why;\n"
        configure(desk, db.url, query=query, id="ID", title="odd")
        desk.sync()
        assert desk.sql("SELECT id, title FROM documents") == [("1", "10:30 :x 100%")]

    def test_names_that_need_quotes(self, desk, db):
        quoted = db.engine.dialect.identifier_preparer.quote_identifier
        db.run(f"CREATE TABLE {quoted('My Notes')} (id INTEGER, {quoted('select')} TEXT)")
        db.run(f"INSERT INTO {quoted('My Notes')} VALUES (1, 'one')")
        configure(desk, db.url, table="My Notes", text="select")
        desk.sync()
        assert desk.texts() == {"1": "one"}

    def test_blobs_are_extracted(self, desk, db):
        db.run("CREATE TABLE notes (id INTEGER, about TEXT, file {blob}, name TEXT)")
        page = b"<!doctype html><p>In the <b>file</b></p>"
        db.run(
            "INSERT INTO notes VALUES (1, 'In the row', :page, 'A'), (2, NULL, :page, 'B')",
            {"page": page},
        )
        db.run("INSERT INTO notes VALUES (3, 'No file', NULL, 'C')")
        for settings in ({"text": "about", "content": "file"}, {"text": ["about", "file"]}):
            configure(desk, db.url, title="name", **settings)
            desk.sync()
            assert desk.sql("SELECT id, part, trim(text), title FROM documents ORDER BY 1, 2") == [
                ("1", "", "In the row", "A"),
                ("1", "file", "In the file", "A"),
                ("2", "", "In the file", "B"),
                ("3", "", "No file", "C"),
            ]

    def test_large_rows_come_a_few_at_a_time(self, db, tmp_path):
        db.run("CREATE TABLE notes (id INTEGER, file {blob})")
        db.run(
            "INSERT INTO notes VALUES (:n, :b)",
            *({"n": n, "b": b"x" * 3_000_000} for n in range(4)),
        )
        source = Sql(db.url, table="notes", content="file")
        source.open(hr.Context("rows", tmp_path))
        refs = list(source.scan(None))
        assert [ref.size for ref in refs] == [3_000_000] * 4
        assert [doc.size for [doc] in source.fetch_many(refs)] == [3_000_000] * 2
        source.close()

    def test_access_changes_without_a_stamp_or_a_fetch(self, desk, db):
        db.run("CREATE TABLE notes (id INTEGER, readers TEXT, changed INTEGER)")
        readers = ["ann, bob", '["Lee, Cy", 7]', None, "public", '["broken']
        db.run(
            "INSERT INTO notes VALUES (:n, :r, :n)",
            *({"n": n, "r": r} for n, r in enumerate(readers)),
        )
        configure(desk, db.url, access="readers", version="changed", recheck=1)

        def access():
            return [json.loads(a) for (a,) in desk.sql("SELECT access FROM documents ORDER BY id")]

        assert counts(desk.sync(status=1)) == {"added": 4, "failed": 1}
        assert access() == [["ann", "bob"], ["7", "Lee, Cy"], [], ["public"]]
        assert "readers" not in fields(desk)["0"]
        db.run("DELETE FROM notes WHERE id = 4")
        db.run("UPDATE notes SET changed = 9 WHERE id = 3")
        desk.sync()
        db.run("UPDATE notes SET readers = 'bob' WHERE id IN (0, 3)")
        assert desk.sync()["fetched"] == 0
        assert access() == [["bob"], ["7", "Lee, Cy"], [], ["bob"]]
        db.run("UPDATE notes SET readers = '[\"bob' WHERE id = 0")
        desk.sync(status=1)
        assert access()[0] == []

    def test_rows_with_no_id_or_the_same_one(self, desk, db):
        db.run("CREATE TABLE notes (id INTEGER, body TEXT)")
        db.run("INSERT INTO notes VALUES (1, 'a'), (1, 'b'), (NULL, 'c'), (2, 'd')")
        configure(desk, db.url, text="body")
        said = desk.run("sync", status=1)
        assert "2 rows have this id" in said.out + said.err
        assert "1 of the rows have no id" in said.out + said.err
        assert desk.texts() == {"2": "d"}

    def test_mistakes_are_named_and_delete_nothing(self, desk, db):
        db.notes(3)
        configure(desk, db.url, text="body")
        desk.run("check")
        desk.sync()
        configure(desk, db.url, text="bdy")
        assert problem(desk) == "text: there is no column 'bdy'; did you mean 'body'?"
        configure(desk, db.url, table="nots")
        assert "nots" in problem(desk)
        configure(desk, db.url, query="DELETE FROM notes")
        assert "syntax" in problem(desk)
        configure(desk, db.url, text="body")
        assert counts(desk.sync()) == {"unchanged": 3}

    @pytest.mark.parametrize("settings", [{}, {"version": "changed"}])
    def test_a_second_row_that_differs_only_in_its_readers(self, desk, db, settings):
        db.run("CREATE TABLE notes (id INTEGER, readers TEXT, changed INTEGER)")
        db.run("INSERT INTO notes VALUES (1, 'ann', 1)")
        configure(desk, db.url, access="readers", **settings)
        desk.sync()
        db.run("INSERT INTO notes VALUES (1, 'bob', 1)")
        for _ in range(2):
            said = desk.run("sync", status=1)
            assert "2 rows have this id" in said.out + said.err
            assert desk.sql("SELECT access FROM documents WHERE access LIKE '%bob%'") == []
        db.run("UPDATE notes SET readers = 'bob'")
        desk.sync()
        assert desk.sql("SELECT access FROM documents") == [('["bob"]',)]

    def test_a_second_row_with_an_old_stamp(self, desk, db):
        db.notes(3)
        db.run("CREATE TABLE more (id INTEGER, body TEXT, changed {stamp})")
        query = "SELECT * FROM notes UNION ALL SELECT * FROM more"
        configure(desk, db.url, query=query, version="changed", recheck=1)
        desk.sync()
        db.run("INSERT INTO more SELECT id, 'other', changed FROM notes WHERE id = 0")
        desk.sync(status=1)

    def test_a_column_of_another_type_is_a_change(self, desk, db):
        for kind, value in ("INTEGER", 7), ("TEXT", "7"):
            db.run(f"CREATE TABLE notes (id INTEGER, code {kind})")
            db.run("INSERT INTO notes VALUES (1, '7')")
            configure(desk, db.url)
            desk.sync()
            assert fields(desk)["1"]["code"] == value
            db.run("DROP TABLE notes")
