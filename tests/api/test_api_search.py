"""Searching, and tokens for other engines, on behalf of a user."""

import pytest
from api_helper import PUSH_JOB
from project_helper import TABLE, wait_for

RECORDS = [
    {"id": "open", "text": "🍏 apple pie", "access": ["public"], "kind": "food", "price": 4},
    {"id": "team", "text": "apple strategy", "access": ["corp:group:eng"], "kind": "plan"},
    {"id": "closed", "text": "apple takeover"},
]
CORP = '[authorities.corp]\ntype = "people:Staff"\n'
PEOPLE = """
    import headrace as hr

    class Staff(hr.Authority):
        def principals(self, user):
            return {"ann": ["ann", "group:eng"], "bob": ["bob"]}.get(user)
"""


@pytest.fixture
def corp(api, desk):
    desk.write("people.py", PEOPLE)
    desk.write("headrace.toml", CORP + TABLE + PUSH_JOB + 'outputs = ["index", "table"]')
    api.start().push(*RECORDS)
    return api


def test_each_user_finds_their_own(corp):
    token = corp.token("search")
    assert corp.found("apple") == ["closed", "open", "team"]
    assert corp.found("apple", token=token) == ["open"]
    for asker in ({}, {"token": token}):
        assert corp.found("apple", user="ann", **asker) == ["open", "team"]
        for user in ("bob", "zed", "corp:group:eng", " "):
            assert corp.found("apple", user=user, **asker) == ["open"]
    assert "does not know" in corp.get("search", q="apple", user="zed")["warnings"][0]


@pytest.mark.parametrize(
    ("user", "complaint"),
    [
        ({"usr": "bob"}, "did you mean 'user'"),
        ({"user": ""}, "user"),
        ({"user": ["a", "b"]}, "once"),
    ],
)
def test_a_slip_in_the_user_does_not_show_everything(corp, user, complaint):
    assert complaint in corp.get("search", q="apple", status=400, **user)["error"]


def test_hits_filters_and_suggestions(corp):
    [hit] = corp.get("search", q="apple", where="price=4")["hits"]
    assert [hit["snippet"][start:end] for start, end in hit["highlights"]] == ["apple"]
    assert hit["fields"] == {"kind": "food", "price": 4}
    assert not {"text", "access"} & hit.keys()
    assert corp.get("search", q="pie", text=True)["hits"][0]["text"] == "🍏 apple pie"
    assert corp.found("apple", where=["kind=food", "kind=plan"]) == ["open", "team"]
    assert "FIELD=VALUE" in corp.get("search", q="apple", where="kind", status=400)["error"]
    assert corp.get("search", q="takeovr")["suggestion"] == "takeover"
    assert corp.get("search", q="takeovr", token=corp.token("search"))["suggestion"] is None


def test_a_filter_for_another_engine(corp):
    token = corp.token("search")
    told = corp.get("access", user="ann", output="table", token=token)
    assert "corp:group:eng" in told["tokens"]
    found = corp.desk.sql(f"SELECT id FROM documents WHERE {told['filter']} ORDER BY id")
    assert found == [("open",), ("team",)]
    assert corp.get("access", token=token)["tokens"] == ["public"]
    assert "did you mean 'table'" in corp.get("access", output="tabel", status=400)["error"]


def test_searches_outlast_a_broken_edit(corp):
    corp.desk.write("headrace.toml", "[authorities")
    wait_for(lambda: corp.get("jobs")["problem"])
    assert corp.found("apple", user="ann") == ["open", "team"]


@pytest.mark.parametrize("edit", ["", '[jobs.load]\nsource = { type = "psuh" }'])
def test_a_refused_edit_does_not_take_the_authorities_away(corp, edit):
    corp.push({"id": "own", "text": "apple", "access": ["zed"]})
    corp.desk.write("headrace.toml", edit)
    wait_for(lambda: corp.get("jobs")["problem"])
    assert corp.found("apple", user="zed") == ["open"]
    assert corp.found("apple", user="ann") == ["open", "team"]


def test_an_accepted_edit_of_the_authorities_is_followed(corp):
    corp.desk.write("others.py", PEOPLE.replace('"ann", "group:eng"', '"ann"'))
    config = (corp.desk / "headrace.toml").read_text()
    assert corp.found("apple", user="ann") == ["open", "team"]
    corp.desk.write("headrace.toml", config.replace("people:", "others:"))
    wait_for(lambda: corp.found("apple", user="ann") == ["open"])


def test_authorities_of_another_configuration_with_the_same_state_count(api, desk):
    desk.write("people.py", PEOPLE)
    desk.write("docs/a.txt", "apple")
    job = '[jobs.docs]\nsource = { type = "files", path = "docs", permissions = false }\n'
    desk.write("other.toml", CORP + job + 'access = ["zed", "corp:group:eng"]')
    desk.run("sync", "--config", "other.toml")
    desk.write("headrace.toml", PUSH_JOB)
    api.start()
    assert api.found("apple", user="zed") == []
    assert api.found("apple", user="ann") == ["a.txt"]


def test_where_is_read_as_on_the_command_line(corp):
    assert corp.found("apple", where="price =4") == ["open"]
