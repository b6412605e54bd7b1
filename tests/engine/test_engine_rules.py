"""Rules, from a source or a step through the ledger to what a person finds."""

import time
from contextlib import closing, nullcontext

import pytest
from engine.fakes import Memory, Notes, Tag, counts, job, misbehave, restrict, words

import headrace as hr
from headrace import Acl, Authority, Directory, Fragment, tokens
from headrace.ledger import LedgerFile

PEOPLE = ("ann", "bob", "cy", "dee")


class Staff(Authority):
    def __init__(self):
        self.groups = {"ann": ["eng"], "bob": ["eng"], "cy": ["eng", "hr"], "dee": []}

    def principals(self, user):
        return [user, *(f"group:{g}" for g in self.groups[user])] if user in self.groups else None


class Site:
    """A source, an output and the people who search it."""

    def __init__(self, state):
        self.state, self.notes, self.out, self.staff = state, Notes(), Memory(), Staff()
        self.notes.authority = "corp"

    def sync(self, **options):
        return job(self.notes, self.out, **{"access": None} | options).sync(self.state)

    def fragment(self, id, access):
        self.notes.edits += 1
        self.notes.docs[id] = Fragment(id, access=access, version=self.notes.edits)

    def held(self, user):
        return set(tokens(Directory({"corp": self.staff}).person(user), self.state))

    def readers(self, id, out=None):
        """Of all its records alike."""
        [access] = {r.access for r in (out or self.out).held.values() if r.id == id}
        return " ".join(user for user in PEOPLE if self.held(user) & set(access))

    def rules(self):
        with closing(LedgerFile(self.state, create=False)) as ledger:
            return ledger.rules()


@pytest.fixture(params=[True, False], ids=["listed", "fetched"])
def site(tmp_path, request):
    site = Site(tmp_path)
    site.notes.lists_access = request.param
    return site


def all_but(*denied):
    return Acl(["group:eng"], denied)


def test_a_group_is_allowed_and_one_member_denied(site):
    site.notes.write("a", "x y", access=all_but("bob"))
    site.notes.write("b", "z", access=all_but("bob"))
    assert site.sync(steps=[words]).ok
    assert (site.readers("a"), len(site.rules())) == ("ann cy", 1)
    assert counts(site.sync(steps=[words])) == {"unchanged": 2}


def test_a_member_who_leaves_a_group_loses_access_with_no_record_rewritten(site):
    site.notes.write("a", "A", access=all_but("bob"))
    site.notes.write("b", "B", access=["group:eng"])
    site.sync()
    site.staff.groups["ann"] = []
    assert (site.readers("a"), site.readers("b")) == ("cy", "bob cy")


def test_every_restricted_ancestor_must_allow(site):
    site.fragment("space", ["ann", "bob", "cy"])
    site.notes.write("parent", "P", access=Acl(["ann", "bob"], parent="space"))
    site.notes.write("child", "C", access=Acl(["bob", "cy"], parent="parent"))
    assert counts(site.sync()) == {"added": 3}
    assert (site.readers("parent"), site.readers("child")) == ("ann bob", "bob")
    assert set(site.out.texts()) == {"parent", "child"}


def test_a_change_to_a_parent_rewrites_no_child(site):
    site.fragment("space", ["group:eng"])
    site.notes.write("page", "P", access=Acl(parent="space"))
    site.sync()
    assert site.readers("page") == "ann bob cy"
    site.out.took()
    site.fragment("space", all_but("ann"))
    assert "added" not in counts(site.sync())
    assert (site.readers("page"), site.out.took()) == ("bob cy", [])
    del site.notes.docs["space"]
    site.sync()
    assert (site.readers("page"), site.out.took()) == ("", [])


def test_a_quiet_ledger_is_read_again_after_a_change(site):
    site.notes.write("page", "P", access=Acl(parent="space"))
    for reader in "ann", "bob", "cy":
        site.fragment("space", [reader])
        with hr.Ledger(site.state).books() if reader == "cy" else nullcontext():  # keeps the log
            site.sync()
            time.sleep(0.03)  # until the file's timestamps can be trusted
            assert site.readers("page") == site.readers("page") == reader


def test_one_inherits_one_allows_nobody_and_one_cannot_be_read(site):
    site.notes.write("top", "T", access=["ann"])
    site.notes.write("inherits", "I", access=Acl(parent="top"))
    site.notes.write("nobody", "N", access=Acl([], parent="top"))
    site.notes.write("unread", "U", access=Acl(parent="top"))
    site.notes.write("below", "B", access=Acl(parent="unread"))
    site.sync(access="public")
    site.notes.write("unread", "U", access=Acl(parent="top"))
    site.notes.faults["unread"] = [hr.Forbidden("no leave to read its restrictions")]
    report = site.sync(access="public")
    assert "no leave" in report.failures[0].reason
    assert list(map(site.readers, ["inherits", "nobody", "unread", "below"])) == ["ann", "", "", ""]
    site.sync(access="public")
    assert site.readers("below") == "ann"


def test_parents_of_two_jobs_do_not_mix(site):
    other, out = Notes(), Memory()
    other.authority = "corp"
    for notes, reader in (site.notes, "ann"), (other, "bob"):
        notes.write("top", "T", access=[reader])
        notes.write("page", "P", access=Acl(parent="top"))
    site.sync()
    job(other, out, name="other").sync(site.state)
    assert (site.readers("page"), site.readers("page", out)) == ("ann", "bob")


@pytest.mark.parametrize(
    ("old", "new", "meanwhile", "after"),
    [
        (all_but("cy"), all_but("bob"), "ann", "ann cy"),
        (["group:eng"], Acl(["group:eng", "dee"], ["bob"]), "ann cy", "ann cy dee"),
        (["everyone"], ["ann", "group:hr"], "ann cy", "ann cy"),
        (["group:eng"], ["ann", "dee"], "ann", "ann dee"),
    ],
)
def test_old_text_stays_searchable_for_those_not_revoked(site, old, new, meanwhile, after):
    tag = Tag()
    site.notes.write("a", "old", access=old)
    site.sync(steps=[tag])
    site.notes.write("a", "new", access=new)
    tag.faults["new"] = [ValueError(), ValueError()]
    site.sync(steps=[tag])
    site.out.took()
    site.sync(steps=[tag])
    assert (site.out.texts(), site.readers("a"), site.out.took()) == ({"a": "old"}, meanwhile, [])
    assert site.sync(steps=[tag]).ok
    assert site.readers("a") == after


def test_a_rule_is_in_the_ledger_before_any_record_names_it(site):
    class Watchful(Memory):
        def put(self, records):
            assert all(record.access[0] in site.rules() for record in records)
            return super().put(records)

    site.out = Watchful()
    site.notes.write("a", "A", access=all_but("bob"))
    assert site.sync().ok


@pytest.mark.parametrize(
    ("access", "mode", "given", "bare"),
    [
        (["corp:dee"], "fallback", "ann cy", "dee"),
        (["corp:dee"], "append", "ann cy dee", "dee"),
        (Acl(["corp:dee"], ["corp:group:hr"]), "append", "ann dee", "dee"),
        (["dee"], "override", "dee", "dee"),
    ],
)
def test_the_modes_of_a_jobs_own_access(site, access, mode, given, bare):
    site.notes.write("given", "G", access=all_but("bob"))
    site.notes.write("bare", "B")
    for _ in range(2):
        assert site.sync(access=access, access_mode=mode, steps=[Tag()]).ok
        assert (site.readers("given"), site.readers("bare")) == (given, bare)
        assert site.sync(access=access, access_mode=mode, steps=[Tag()]).fetched == 0
        assert site.sync(steps=[Tag()]).steps["tag"]["ran"] <= 1
        assert (site.readers("given"), site.readers("bare")) == ("ann cy", "")


def test_an_override_is_taken_back_while_the_source_is_down(site):
    site.notes.write("a", "A", access=all_but("bob"))
    site.sync(access="public", access_mode="override")
    site.notes.scan = lambda checkpoint: 1 / 0
    site.sync(access="public")
    assert site.readers("a") == "ann cy"


def test_a_job_mode_covers_parts_with_an_access_of_their_own(site):
    parts = [hr.Document("a", "A", access=["ann"]), hr.Document("a", "B", part="b", access=["bob"])]
    site.notes.write("a", "", access=["ann"])
    site.notes.fetch = lambda ref: parts
    for mode, extra, found in (
        ("append", ["ann"], "A B"),
        ("append", ["cy"], "A"),
        ("override", ["ann"], "A B"),
    ):
        site.sync(access=[f"corp:{name}" for name in extra], access_mode=mode)
        held = site.held("ann")
        assert (
            " ".join(sorted(r.text for r in site.out.held.values() if held & set(r.access)))
            == found
        )


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"isolated": True}], ids=str)
@pytest.mark.parametrize(("grants", "readers"), [(False, "cy"), (True, "bob cy dee")])
def test_a_step_only_takes_readers_away_unless_it_grants(site, options, grants, readers):
    steps = [hr.step(reads=["text"], grants=grants, **options)(restrict), words]
    site.notes.write("a", "x y", access=all_but("bob"))
    site.notes.write("bare", "z")
    assert site.sync(steps=steps).ok
    assert (site.readers("a"), site.readers("bare")) == (readers, "bob cy dee")


def test_a_cached_step_brings_its_rule_to_a_new_ledger(site):
    steps = [hr.step(reads=["text"], cache=True)(restrict)]
    site.notes.write("a", "A")
    site.sync(steps=steps)
    for file in site.state.glob("ledger.db*"):
        file.unlink()
    assert site.sync(steps=steps).steps["restrict"] == {"ran": 0, "cached": 1}
    assert site.readers("a") == "bob cy dee"


def test_unused_rules_do_not_pile_up(site):
    site.notes.write("steady", "S", access=all_but("bob"))
    for round in range(8):
        for n in range(60):
            site.notes.write(f"n{n}", "text", access=all_but("ann", f"{round}-{n}"))
        site.sync()
        assert len(site.rules()) < 350
    assert (site.readers("steady"), site.readers("n7")) == ("ann cy", "bob cy")
    hr.Ledger(site.state).forget(job="job")
    assert site.rules() == {}


def test_rules_follow_documents_through_a_collection(site):
    site.notes.write("a", "A", access=all_but("bob"))
    site.sync(steps=[hr.Store("kept", keep="snapshot")])
    hr.Ledger(site.state).forget(job="job")
    kept, copy = hr.Collection("kept", site.state), Memory()
    kept.update([hr.Document("b", "B", access=Acl(["corp:group:eng"], ["corp:ann"]))])
    assert job(kept, copy, name="copy").sync(site.state).ok
    assert (site.readers("a", copy), site.readers("b", copy)) == ("ann cy", "bob cy")
    kept.update([hr.Document("a", mode="partial", access=Acl(["corp:everyone"], ["corp:cy"]))])
    job(kept, copy, name="copy").sync(site.state)
    assert site.readers("a", copy) == "ann"
    with pytest.raises(hr.ConfigError, match="parent"):
        kept.update([hr.Document("c", access=Acl(parent="a"))])
    assert kept.get("c") == []


def test_replayed_documents_keep_their_readers(site):
    site.notes.write("a", "x y", access=all_but("bob"))
    options = {"steps": [hr.Store("kept"), words], "access": ["corp:dee"], "access_mode": "append"}
    site.sync(**options)
    site.out = Memory()
    assert job(site.notes, site.out, **options).replay("kept", site.state).ok
    assert site.readers("a") == "ann cy dee"


def test_an_access_that_cannot_be_looked_up_closes_the_records(tmp_path):
    class Costly(Notes):
        def ref(self, id):
            return hr.Ref(id, self.docs[id].version, access_version=self.grant)

        def access(self, ref):
            return self.docs[ref.id].access or 1 / 0

    site = Site(tmp_path)
    site.notes = notes = Costly()
    notes.write("a", "A", access=["ann", "bob"])
    notes.grant = "1"
    site.sync(access="public")
    notes.docs["a"].access, notes.grant = ["ann"], "2"
    assert (site.sync(access="public").fetched, site.readers("a")) == (0, "ann")
    notes.docs["a"].access, notes.grant = None, "3"
    assert counts(site.sync(access="public")) == {"failed": 1}
    assert site.readers("a") == ""


def test_a_parent_whose_access_cannot_be_looked_up_keeps_denying(tmp_path):
    class Costly(Notes):
        def ref(self, id):
            return hr.Ref(id, self.docs[id].version, access_version=str(self.faults))

        def access(self, ref):
            misbehave(self.faults, ref.id)
            return self.docs[ref.id].access

    site = Site(tmp_path)
    site.notes = notes = Costly()
    notes.authority = "corp"
    notes.write("top", "T", access=Acl(["ann"], ["bob"]))
    notes.write("page", "P", access=Acl(["bob"], parent="top", inherit="parent_override"))
    site.sync()
    assert site.readers("page") == "ann"
    notes.faults["top"] = OSError("no answer")
    assert not site.sync().ok
    assert site.readers("page") == ""
