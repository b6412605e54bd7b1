"""Security descriptors, against a plain reading of Windows' own access check."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from windows_helper import ALLOW, DENY, EVERYBODY, FULL, GENERIC_READ, READ, WRITE, descriptor

from headrace.model import HeadraceError, Person
from headrace.model.verdict import Judge
from headrace.sources.smb import security
from headrace.sources.smb.service import descriptor_in

SIDS = [f"S-1-5-21-1-2-4294967295-{n}" for n in range(4)]
quick = settings(derandomize=True, deadline=None, max_examples=300)
entries = st.lists(
    st.tuples(
        st.sampled_from([ALLOW, DENY]),
        st.sampled_from([READ, WRITE, FULL, GENERIC_READ, 1 << 28, 1 << 30, 0x1, 0x2]),
        st.sampled_from([*SIDS, EVERYBODY]),
        st.sampled_from([0, 0x3, 0x8, 0xB, 0x10]),
    ),
    max_size=6,
)


def admits(packed, *sids, everyone=()):
    acl = security.holders(packed, security.READ, everyone)
    person = Person("someone", frozenset([*sids, "everyone"]), known_to=frozenset(["", "uid"]))
    return bool(Judge(person, acl.rules, {}).admits(acl)[0])


@quick
@given(entries, st.sets(st.sampled_from(SIDS)))
def test_the_first_entry_that_speaks_of_reading_decides(listed, held):
    verdicts = [
        kind == ALLOW
        for kind, mask, sid, flags in listed
        if not flags & 0x8 and sid in {*held, EVERYBODY} and mask not in (WRITE, 1 << 30, 0x2)
    ]
    assert admits(descriptor(listed), *held) == [*verdicts, False][0]


def test_a_null_list_admits_everyone_and_an_empty_one_nobody():
    assert admits(descriptor(None))
    assert not admits(descriptor([]), *SIDS)


def test_conditions_that_cannot_be_judged_never_let_anyone_in():
    ann = SIDS[0]
    assert not admits(descriptor([(9, READ, ann)]), ann)
    assert not admits(descriptor([(10, READ, ann), (ALLOW, READ, ann)]), ann)
    assert not admits(descriptor([(6, READ, SIDS[1]), (ALLOW, READ, ann)]), ann)


def test_well_known_sids():
    ann, users = SIDS[0], "S-1-5-32-545"
    assert admits(descriptor([(ALLOW, READ, "S-1-3-4")], owner=ann), ann)
    assert not admits(descriptor([(ALLOW, READ, "S-1-3-0")], owner=ann), ann)
    assert admits(descriptor([(ALLOW, READ, "S-1-5-11")]))
    assert not admits(descriptor([(DENY, READ, users), (ALLOW, READ, ann)]), ann)
    assert not admits(descriptor([(ALLOW, READ, users)]), ann)
    assert admits(descriptor([(ALLOW, READ, users)]), ann, everyone=[users])


@quick
@given(entries, st.data())
def test_a_descriptor_that_is_cut_short_admits_nobody_new(listed, data):
    whole = descriptor(listed)
    part = whole[: data.draw(st.integers(0, len(whole) - 1))]
    try:
        assert admits(part, SIDS[0]) <= admits(whole, SIDS[0])
    except HeadraceError as error:
        assert "damaged" in str(error)


@quick
@given(st.binary(max_size=120))
def test_any_bytes_are_read_or_refused(data):
    for read in (
        lambda: security.holders(data, security.READ),
        lambda: descriptor_in(data + bytes(4)),
    ):
        try:
            read()
        except HeadraceError as error:
            assert "damaged" in str(error)


def test_a_server_that_withholds_a_shares_permissions():
    with pytest.raises(HeadraceError, match="permission denied"):
        descriptor_in((502).to_bytes(8, "little") + (5).to_bytes(4, "little"))
    with pytest.raises(HeadraceError, match="withholds"):
        descriptor_in((502).to_bytes(4, "little") + bytes(48))
