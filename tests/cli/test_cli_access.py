"""Authorities in the configuration, and the commands that act as a person."""

import json
import os
import shutil

import pytest
from project_helper import TABLE

import headrace as hr
from headrace import Acl, Directory, tokens

PLUGINS = """
import json
import os

import headrace as hr
from headrace.model import Acl, Authority

class Staff(Authority):
    asked = []

    def __init__(self, file: str, password: str):
        self.file, self.password = file, password

    def open(self, context):
        os.stat(self.file)

    def principals(self, user):
        self.asked.append(user)
        if not os.path.isfile(self.file):
            raise ConnectionError(f"no answer for {self.password}")
        with open(self.file) as file:
            return json.load(file).get(user)

class Pages(hr.Source):
    def scan(self, checkpoint):
        yield hr.Document("open", "apple", access=["public"])
        yield hr.Document("team", "apple", access=Acl(["group:eng"], ["bob"]))
        yield hr.Document("most", "apple", access=Acl(["public"], ["group:temps"]))
        yield hr.Document("staff", "apple", access=["everyone"])
        yield hr.Document("o'neil", "apple", access=["o'neil"])
"""
STAFF = {
    "ann": ["ann", "group:eng"],
    "bob": ["bob", "group:eng", "group:temps"],
    "o'neil": ["o'neil"],
}


def configure(desk, settings="cache_seconds = 0", authority="corp", more=""):
    desk.write(
        "headrace.toml",
        f"""{TABLE}
        [authorities.corp]
        type = "people:Staff"
        file = "staff.json"
        password = "${{STAFF_PASSWORD}}"
        {settings}
        [jobs.pages]
        source = {{ type = "people:Pages", authority = "{authority}" }}
        outputs = ["index", "table"]
        {more}""",
    )


@pytest.fixture
def corp(desk, monkeypatch):
    monkeypatch.setenv("STAFF_PASSWORD", "open-sesame")
    desk.write("people.py", PLUGINS)
    desk.write("staff.json", json.dumps(STAFF))
    configure(desk)
    desk.sync()
    return desk


@pytest.mark.parametrize(
    ("user", "found"),
    [
        ("ann", ["most", "open", "staff", "team"]),
        ("bob", ["open", "staff"]),
        ("o'neil", ["most", "o'neil", "open", "staff"]),
    ],
)
def test_a_search_and_the_printed_filter_agree(corp, user, found):
    assert corp.found("apple", "--as", user) == found
    clause = corp.run("access", user, "--output", "table").out
    assert sorted(id for (id,) in corp.sql(f"SELECT id FROM documents WHERE {clause}")) == found
    assert corp.run("access", user).out.split() == tokens(user)
    assert corp.run("access", user, "--json", "--output", "table").line["filter"] == clause.strip()


@pytest.mark.parametrize("user", ["zed", "", "corp:ann", "corp:everyone", "system:uid:0"])
def test_a_stranger_has_only_what_is_public_and_is_told(corp, user):
    done = corp.run("access", user, status=1)
    assert (done.out, "'corp' does not know" in done.err) == ("public\n", True)
    assert corp.found("apple", "--as", user) == ["open"]


def test_an_authority_that_is_down_grants_nothing_and_says_so(corp):
    os.unlink("staff.json")
    done = corp.spawn("search", "apple", "--json", "--as", "ann")
    assert [hit["id"] for hit in done.lines] == ["open"]
    assert "'corp' could not be asked" in done.err
    assert "authority corp: FileNotFoundError" in corp.run("check", status=1).out
    corp.write("staff.json", json.dumps(STAFF))
    assert len(corp.found("apple", "--as", "ann")) == 4
    assert "authority corp: ok" in corp.run("check").out


def test_no_secret_reaches_a_message_or_the_state(corp, monkeypatch):
    corp.found("apple", "--as", "ann")
    os.unlink("staff.json")
    os.mkdir("staff.json")  # so that it opens, and then fails
    assert "no answer for ***" in corp.run("access", "ann", status=1).err
    files = [path for path in (corp / ".headrace").rglob("*") if path.is_file()]
    assert not any(b"open-sesame" in path.read_bytes() for path in files)
    monkeypatch.delenv("STAFF_PASSWORD")
    assert "STAFF_PASSWORD is not set" in corp.spawn("access", "ann", status=1).err
    corp.sync()  # which needs no authority


def test_names_are_mapped_and_answers_kept_for_a_while(corp):
    configure(corp, r"names = [['(.*)@example\.com', '\1'], ['(?i)CORP\\(.*)', '\1']]")
    for user in "ann", "ann@example.com", "corp\\ann":
        assert "team" in corp.found("apple", "--as", user)
    from people import Staff

    assert Staff.asked == ["ann"]
    assert corp.found("apple", "--as", "ann@example.com.evil") == ["open"]


def test_explain_says_which_entry_decided(corp):
    said = corp.run("explain", "team", "--as", "bob").out
    assert "bob does not find it: deny corp:bob" in said
    assert " is deny corp:bob, allow corp:group:eng" in said
    story = corp.run("explain", "team", "--as", "ann", "--json").line
    assert (story["allowed"], story["verdicts"][0]["reason"]) == (True, "allow corp:group:eng")
    assert "no authority ruled out" in corp.run("explain", "most", "--as", "zed").out


def test_a_state_folder_elsewhere_leads_to_the_authorities(corp, tmp_path):
    corp.sync("--state", tmp_path / "elsewhere")
    assert "corp:ann" in tokens("ann", tmp_path / "elsewhere")


def test_a_source_that_names_another_authority_is_closed_to_this_one(corp):
    configure(corp, authority="crop")
    corp.sync()
    assert corp.found("apple", "--as", "ann") == corp.found("apple", "--as", "crop:ann") == ["open"]
    assert "did you mean 'corp'" in corp.run("check", status=1).out
    assert "no [authorities.crop]" in corp.run("access", "ann", status=1).err


def test_a_job_may_deny(corp):
    own = 'access = { allow = ["corp:everyone"], deny = ["corp:ann"] }\naccess_mode = "append"'
    configure(corp, more=own)
    corp.sync()
    assert [len(corp.found("apple", "--as", user)) for user in ("ann", "bob")] == [0, 5]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"settings": "names = [['(', '']]"}, "authorities.corp: names needs"),
        ({"settings": r"names = [['a', '\2']]"}, "authorities.corp: names needs"),
        ({"settings": "cache_second = 1"}, "did you mean 'cache_seconds'"),
        ({"authority": "a:b"}, "cannot name an authority"),
        ({"more": 'access_mode = "append"'}, "needs the job's own access"),
        ({"more": 'access = { alow = ["a"] }'}, "alow"),
    ],
)
def test_wrong_settings_are_named(corp, settings, complaint):
    configure(corp, **settings)
    assert complaint in corp.run("check", status=2).err


def test_an_output_without_a_clause_says_what_to_do(corp):
    configure(corp, more='[outputs.kept]\ntype = "collection"')
    assert "leave out --output" in corp.run("access", "ann", "--output", "kept", status=2).err
    assert "did you mean 'table'" in corp.run("access", "ann", "--output", "tabel", status=2).err


def test_vector_hits_obey_the_rules_with_a_directory_made_in_python(corp, tmp_path):
    from people import Staff

    state, people = tmp_path / "own", Directory({"corp": Staff("staff.json", "")})
    with hr.Ledger(state).open(hr.Job("own", steps=[])) as session:
        session.ingest(
            hr.Document("near", "a", vector=[1, 0], access=Acl(["corp:everyone"], ["corp:bob"])),
            hr.Document("far", "a", vector=[0.5, 1], access=["corp:group:eng"]),
        )
    for mode in "vector", "hybrid":
        for user, best in ("ann", "near"), ("bob", "far"):
            options = {"state": state, "vector": [1, 0], "mode": mode, "limit": 1}
            assert [hit.id for hit in hr.search("a", user=people.person(user), **options)] == [best]


def test_a_files_job_says_when_its_own_access_has_no_effect(desk):
    desk.write("docs/a.txt", "apple").chmod(0o600)
    desk.configure('access = "public"', outputs='["index"]')
    assert "access_mode" in desk.run("sync").err
    assert desk.found("apple", "--as", "nobody") == []
    desk.configure('access = "public"', 'access_mode = "override"', outputs='["index"]')
    assert desk.sync()["steps"]["extract"]["ran"] == 0
    assert desk.found("apple", "--as", "nobody") == ["a.txt"]


def own_access(desk, access, more=""):
    """A folder with one file, for those whom the job names."""
    desk.write("docs/a.txt", "apple")
    desk.configure(f"access = {access}", 'access_mode = "override"', more, outputs='["index"]')
    desk.sync()


def team(desk, *people):
    desk.write("team.json", json.dumps({"users": ["bob"], "groups": {"staff": people}}))
    return """[authorities.team]
        type = "file"
        path = "team.json"
        names = [['(.*)@example.com', '\\1']]
        cache_seconds = 0"""


@pytest.mark.parametrize("principal", ["group:hr", "corp:group:hr", "uid:0", "everyone", ""])
def test_nobody_gets_a_principal_by_taking_it_for_a_name(desk, principal):
    own_access(desk, json.dumps([principal, "ann"]))
    assert desk.found("apple", "--as", "ann") == ["a.txt"]
    assert desk.found("apple", "--as", principal) == []
    assert hr.search("apple", user=Directory().person(principal)) == []


@pytest.mark.parametrize("denied", ["bob", "Bob", "team:Bob"])
@pytest.mark.parametrize("user", ["bob", "BOB", "bob@example.com"])
def test_a_denial_holds_however_the_name_is_spelled(desk, denied, user):
    own_access(desk, f'{{ allow = ["team:everyone"], deny = ["{denied}"] }}', team(desk, "ann"))
    assert desk.found("apple", "--as", "ann") == ["a.txt"]
    assert desk.found("apple", "--as", user) == []


def test_a_copied_project_asks_its_own_authorities(desk, tmp_path, monkeypatch):
    own_access(desk, '["team:group:staff"]', team(desk, "ann"))
    monkeypatch.chdir(copy := shutil.copytree(desk.path, tmp_path / "copy"))
    assert desk.found("apple", "--as", "ann") == ["a.txt"]
    (copy / "team.json").write_text('{"users": ["ann"]}')
    assert desk.found("apple", "--as", "ann") == []


def test_names_are_not_taken_on_trust_once_the_configuration_is_gone(desk):
    own_access(desk, '["zed"]', team(desk, "ann"))
    assert desk.found("apple", "--as", "zed") == []
    os.rename("headrace.toml", "other.toml")
    done = desk.run("search", "apple", "--as", "zed", "--state", ".headrace", status=2)
    assert "headrace.toml" in done.err
    desk.sync("--config", "other.toml")
    assert desk.found("apple", "--as", "zed", "--state", ".headrace") == []


def test_an_authority_that_the_job_overrides_is_not_missed(desk):
    own_access(desk, '["ann-marie"]')
    assert desk.run("access", "ann-marie").err == ""


@pytest.mark.parametrize(
    ("access", "warning"),
    [
        ('["corp:group:hr"]', "no [authorities.corp] table"),
        ('{ allow = ["public"], deny = ["corp:bob"] }', "no [authorities.corp] table"),
        ('["group:hr"]', "as in 'corp:group:"),
        ('["system:group:hr"]', "'system' does not know"),
    ],
)
def test_a_job_whose_access_cannot_be_granted_says_why(desk, access, warning):
    own_access(desk, access)
    assert warning in desk.run("access", "ann-marie", status=1).err


def test_mistakes_in_python_are_named(desk):
    with pytest.raises(hr.ConfigError, match="Acl"):
        hr.Job("docs", access={"allow": ["ann"], "deny": ["bob"]})
    for user in None, 42:
        with pytest.raises(hr.ConfigError, match="name"):
            tokens(user)
