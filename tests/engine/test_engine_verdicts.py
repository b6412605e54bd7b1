"""The evaluator, against the models' own definitions."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.model import Acl, ConfigError, Person
from headrace.model.access import narrowed, rules_of, scoped
from headrace.model.verdict import Judge, rule_of_joined

NAMES = ["a", "b", "c", "everyone"]
names = st.lists(st.sampled_from(NAMES), max_size=3)
entries = st.lists(
    st.tuples(st.sampled_from(["allow", "deny"]), st.sampled_from(NAMES)), max_size=5
)
INHERIT = ["both_permit", "child_override", "parent_override"]
accesses = st.recursive(
    names.map(tuple) | entries.map(Acl.ordered),
    lambda inner: (
        st.builds(Acl, st.none() | names, names, parent=inner, inherit=st.sampled_from(INHERIT))
        | st.builds(Acl.all, inner, inner)
    ),
    max_leaves=4,
).map(lambda access: scoped(access, "x", "job"))
members = st.sets(st.sampled_from(NAMES)).map(lambda held: held | {"everyone"})
seeded = settings(derandomize=True, max_examples=200, deadline=None)


def passes(held, access, known_to=("x",), parents=None):
    access = scoped(access, "x", "job")
    principals = frozenset({"public", *(f"x:{name}" for name in held)})
    judge = Judge(Person("", principals, frozenset(known_to)), rules_of(access), parents or {})
    return bool(judge.admits(access)[0])


@pytest.mark.parametrize(
    ("child", "parent", "expected"),
    [
        ("allow", "allow", "+++"),
        ("allow", "deny", "-+-"),
        ("deny", "allow", "--+"),
        ("allow", None, "-++"),
        (None, "allow", "-++"),
        *((child, parent, "---") for child in ("deny", None) for parent in ("deny", None)),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_the_three_modes_of_inheritance(child, parent, expected, named):
    def lists(says):
        return ["a"] * bool(says), ["a"] * (says == "deny")

    above = scoped(Acl(*lists(parent)), "x", "job")
    found = ""
    for mode in INHERIT:
        acl = scoped(Acl(*lists(child), parent="up" if named else above, inherit=mode), "x", "job")
        person = Person("", frozenset(["x:a"]), frozenset("x"))
        judge = Judge(person, rules_of(acl, above), {("job", "up"): tuple(above)})
        found += "+" if judge.admits(acl)[0] else "-"
    assert found == expected


@seeded
@given(entries, members)
def test_the_first_entry_that_matches_decides(entries, held):
    first = next((effect for effect, name in entries if name in held), "deny")
    assert passes(held, Acl.ordered(entries)) == (first == "allow")


@seeded
@given(accesses, accesses, accesses, members)
def test_narrowing_admits_just_those_whom_all_admit(one, two, three, held):
    both = narrowed(one, two)
    assert passes(held, narrowed(both, three)) == all(passes(held, a) for a in (one, two, three))
    assert narrowed(both, two) == both


@seeded
@given(accesses)
def test_scoping_and_pickling_keep_a_rule(access):
    for again in scoped(access, "x", "job"), pickle.loads(pickle.dumps(access)):
        assert (again, rules_of(again)) == (access, rules_of(access))


@seeded
@given(st.text().map('all:["{}'.format))
def test_a_principal_that_only_looks_joined_is_none(text):
    assert rule_of_joined(text + "[") is None


def test_a_denial_holds_against_someone_whose_groups_are_unknown():
    acl = Acl(["public"], ["contractors"])
    assert (passes([], acl), passes([], acl, known_to=())) == (True, False)


def test_parents_in_a_circle_or_missing_deny():
    acl = scoped(Acl(["a"], parent="self"), "x", "job")
    assert not passes("a", acl, parents={("job", "self"): acl})
    assert not passes("a", Acl(["a"], parent="absent", inherit="parent_override"))


def test_parents_that_are_too_deep_close_none_of_those_above():
    chain = [scoped(Acl(parent=str(n)), "x", "job") for n in range(150)]
    parents = {("job", str(n)): acl for n, acl in enumerate([("public",), *chain])}
    judge = Judge(Person(""), rules_of(*chain), parents)
    assert [judge.admits(chain[n])[0] for n in (149, 99, 60)] == [False, True, True]


def test_a_plain_list_is_written_as_its_principals():
    assert Acl(["b", "a"]) == Acl.all(["public"], ["a", "b"]) == ("a", "b")
    assert Acl(["a"], ["b"]) == Acl.ordered([("deny", "b"), ("allow", "a"), ("allow", "b")])
    with pytest.raises(ConfigError, match="did you mean 'both_permit'"):
        Acl(["a"], parent="p", inherit="both-permit")
