import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from project_helper import desk  # noqa: F401

from headrace.authorities.file import FileAuthority
from headrace.model import Unavailable

TOML = """
users = ["zed"]
[groups]
staff = ["ann", "group:büro"]
"büro" = ["zoë"]
"""
CSV = "user,group\nzed,\nann,staff\ngroup:büro,staff\nzoë,büro\n"
JSON = '{"Users": ["zed"], "Groups": {"staff": "ann; group:büro", "büro": ["zoë"]}}'
EXPECTED = {
    "zed": ["zed"],
    "ann": ["ann", "group:staff"],
    "zoë": ["group:büro", "group:staff", "zoë"],
    "staff": None,
    "group:staff": None,
    "": None,
}
QUICK = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def saved(tmp_path):
    def save(suffix, content):
        file = tmp_path / f"people.{suffix}"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return FileAuthority(file)

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("toml", TOML),
        ("TOML", TOML.replace("\n", "\r\n")),
        ("json", JSON),
        ("csv", CSV),
        ("csv", CSV.replace("\n", "\r")),
        ("csv", "sep=;\nOur people\n\n" + CSV.replace(",", " ; ").replace("\n", ";\n;;\n")),
        ("txt", CSV.replace(",", "\t").replace("user\tgroup", "User name\tGroups")),
        ("csv", 'Note,Group,Members\n,,zed\n"a, b",staff,"ann;group:büro"\n,büro,zoë'),
    ],
)
def test_every_way_of_saving_gives_the_same(saved, suffix, text, encoding):
    authority = saved(suffix, text.encode(encoding))
    assert {user: authority.principals(user) for user in EXPECTED} == EXPECTED


def test_case_is_ignored_and_every_spelling_is_held(saved):
    authority = saved("csv", "user,group\nAnn,HR\nann,Sales\nGROUP:hr,all\n")
    names = ["Ann", "ann", "group:HR", "group:Sales", "group:all", "group:hr", "group:sales"]
    assert authority.principals("ANN") == names


def test_further_principals(saved):
    authority = saved("toml", '[users]\nann = ["uid:1000", "S-1-5-21-1-2-3-1104"]\nbob = []')
    assert authority.principals("ann") == ["S-1-5-21-1-2-3-1104", "ann", "uid:1000"]
    assert authority.principals("bob") == ["bob"]


def test_a_person_and_a_group_of_one_name_stay_apart(saved):
    authority = saved("toml", '[groups]\nadmin = ["admin", "bob"]\nboard = ["user:admin"]')
    assert authority.principals("bob") == ["bob", "group:admin"]
    assert authority.principals("admin") == ["admin", "group:admin", "group:board"]


def test_an_edit_counts_at_once_and_a_broken_file_grants_nothing(saved):
    authority = saved("csv", "user,group\nann,aa\n")
    assert authority.principals("ann") == ["ann", "group:aa"]
    saved("csv", "user,group\nann,bb\n")
    assert authority.principals("ann") == ["ann", "group:bb"]
    saved("csv", "")
    with pytest.raises(Unavailable, match="needs a header"):
        authority.principals("ann")
    authority.path.unlink()
    with pytest.raises(Unavailable, match=r"cannot read .*No such file"):
        authority.principals("ann")


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("toml", '[groups]\na = ["b"]\nb = ["ann"]', "write group:b or user:b"),
        ("toml", '[groups]\na = ["group:c"]', "no such group"),
        ("toml", '[group]\na = ["ann"]', "did you mean 'groups'"),
        ("toml", "[users]\nann.lee = []", "needs quotes"),
        ("toml", '[groups]\na = ["uid:0"]', "cannot be the name of a user"),
        ("toml", "[groups]\na = [ann]", "not valid TOML.*line 2"),
        ("json", '{"groups": {"a": ["ann"], "a": []}}', "comes twice"),
        ("json", "[" * 100_000, "not valid JSON"),
        ("csv", "user,group\nann,a,b\n", "line 2: it has more cells"),
        ("csv", 'user,group\nann,"a, b"\n', "one name or several"),
        ("csv", 'user,group\nann,"a\nbob,b\n', "line 3: unexpected end"),
        ("xlsx", "PK", "must end in"),
    ],
    ids=lambda value: value[:20],
)
def test_doubtful_files_are_refused(saved, suffix, text, message):
    with pytest.raises(Unavailable, match=f"people.{suffix}: .*{message}"):
        saved(suffix, text).principals("ann")


@pytest.mark.parametrize(("language", "name"), [("text", "people.csv"), ("json", "people.json")])
def test_the_pages_example(desk, language, name):  # noqa: F811
    page = (Path(__file__).parents[2] / "docs/authorities.md").read_text(encoding="utf-8")
    first = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)))
    desk.write("headrace.toml", first["toml"].replace("people.csv", name))
    desk.write("docs/pay.txt", "salaries")
    assert "No such file" in repr(desk.run("check", status=1))
    desk.write(name, first[language])
    desk.run("sync")
    found = [desk.found("salaries", "--as", user) for user in ("ann", "bob", "zoe", "eve")]
    assert found == [["pay.txt"], ["pay.txt"], [], []]


def test_deep_nesting(saved):
    chain = {f"g{n + 1}": [f"group:g{n}"] for n in range(5000)} | {"g0": ["ann"]}
    assert len(saved("json", json.dumps({"groups": chain})).principals("ann")) == 5002


@QUICK
@given(st.lists(st.sets(st.sampled_from(["ann", *(f"group:{n}" for n in range(5))])), min_size=5))
def test_nesting_is_the_transitive_closure(saved, members):
    held = {"ann"}
    for _ in members:
        held |= {f"group:{n}" for n, group in enumerate(members) if group & held}
    file = {"users": ["ann"], "groups": dict(enumerate(map(sorted, members)))}
    assert saved("json", json.dumps(file)).principals("ann") == sorted(held)


@QUICK
@given(
    st.sampled_from([("csv", CSV), ("toml", TOML), ("json", JSON)]), st.integers(0, 70), st.binary()
)
def test_damage_gives_a_message(saved, form, place, noise):
    data = form[1].encode()
    with suppress(Unavailable):
        found = saved(form[0], data[:place] + noise + data[place:]).principals("ann")
        assert found is None or "ann" in found
