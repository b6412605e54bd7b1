"""Properties of the frame decoder, and of the check that guards the inbox."""

import socket
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw, msgpack

import headrace as hr
from headrace.bulk import channel, records
from headrace.bulk.frames import Garbled, Unframer, frame
from headrace.bulk.messages import Ask, Begin, End, Records, Request
from headrace.store import frozen, pushed

quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | ANY_TEXT
    | st.dates()
    | st.times()
    | st.datetimes()
    | st.timedeltas()
    | st.builds(hr.Coordinates, st.floats(-90, 90), st.floats(-180, 180)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
DOCUMENTS = st.builds(
    hr.Document,
    st.text(min_size=1),
    text=st.text("ab é"),
    part=st.text(),
    content=st.none() | st.binary(),
    fields=st.dictionaries(st.text(), VALUES, max_size=4),
    mode=st.sampled_from(["replace", "partial", "delete"]),
)
WIRE = DOCUMENTS.map(lambda doc: records.packed(doc, None, ""))
MESSAGES = st.one_of(
    st.builds(Begin, st.integers(0, 9), st.text(), st.text(), st.text() | st.booleans()),
    st.builds(Records, st.lists(WIRE, max_size=2)),
    st.builds(Ask),
    st.builds(End, st.sampled_from(["end", "commit"])),
)


@st.composite
def damaged(draw, sound):
    data = bytearray(draw(sound))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=5))
    return bytes(data)


def taken(pieces):
    unframer, messages = Unframer(Request, limit=1 << 16), []
    for piece in pieces:
        unframer.feed(piece)
        messages += iter(unframer.take, None)
    return messages, unframer.in_frame


@quick
@given(st.lists(MESSAGES, min_size=1, max_size=3), st.integers(1, 50))
def test_messages_survive_any_cutting(messages, size):
    data = b"".join(map(frame, messages))
    assert taken(data[at : at + size] for at in range(0, len(data), size)) == (messages, False)
    assert taken([data[:-1]]) == (messages[:-1], True)


@quick
@given(st.binary() | damaged(MESSAGES.map(msgpack.encode)))
def test_any_frame_is_a_message_or_is_refused(body):
    with suppress(Garbled):
        [message], _ = taken([len(body).to_bytes(4) + body])
        assert isinstance(message, Request)


@quick
@given(DOCUMENTS, st.text())
def test_a_record_comes_back_as_it_was_sent(doc, origin):
    pushed.check(raw := records.packed(doc, None, origin))
    assert records.unpacked(raw) == (doc, origin) and pushed.decode(raw).document() == doc


@quick
@given(damaged(WIRE))
def test_whatever_passes_the_check_can_be_stored(data):
    try:
        pushed.check(Raw(data))
    except Exception as error:
        assert pushed.reason_for(error)
    else:
        [record] = pushed.decode_all(msgpack.encode([Raw(data)]))
        assert frozen.freeze(record.document()).body


@pytest.mark.parametrize(
    "claim", [b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\x91" * 60000]
)
def test_a_claim_of_great_size_or_depth_costs_nothing(claim):
    body = b"\x82\xa4type\xa7records\xa7records" + claim
    with pytest.raises(Garbled):
        taken([len(body).to_bytes(4) + body])


def test_a_frame_that_stops_half_way_is_given_up(monkeypatch):
    monkeypatch.setattr(channel, "STALL_SECONDS", 0.2)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
    ):
        ours = channel.Channel(receiver, Unframer(Request))
        assert ours.receive(0.3) is None  # silence between frames is no fault
        sender.sendall(frame(Ask())[:-1])
        with pytest.raises(Garbled, match="the rest of a frame"):
            ours.receive(0.3)
