import struct
from base64 import encodebytes
from datetime import UTC, datetime
from email.message import EmailMessage

from compressed_rtf import compress
from extract.making import compound, extract, parts, pdf, sample, seeded, zipped
from hypothesis import given
from hypothesis import strategies as st

WORDS = st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=12)


def message(body="Body", **headers):
    mail = EmailMessage()
    for name, value in headers.items():
        mail[name.replace("_", "-")] = value
    mail.set_content(body)
    return mail


def test_headers():
    mail = message(
        Subject="Grüße",
        From="Mühle <mill@example.com>",
        To='"Stores, North" <north@example.com>, south@example.com',
        Date="Wed, 04 Mar 2020 05:06:00 +0100",
    )
    doc = extract(bytes(mail))
    assert doc.title == "Grüße"
    assert doc.fields == {
        "type": "message/rfc822",
        "author": "Mühle <mill@example.com>",
        "to": ["Stores, North <north@example.com>", "south@example.com"],
        "created": datetime(2020, 3, 4, 4, 6, tzinfo=UTC),
    }
    assert "From: Mühle <mill@example.com>\n" in doc.text and doc.text.endswith("\n\nBody")


@seeded
@given(st.lists(WORDS, min_size=1, max_size=3))
def test_any_subject_and_body(words):
    text = " ".join(words)
    doc = extract(bytes(message(text, Subject=text)))
    assert (doc.title, doc.text) == (text, f"Subject: {text}\n\n{text}")


def test_careless_headers_and_charsets():
    head = "Subject: Grüße =?utf-8?q?M=C3=BChle?=\nDate: soon\nContent-Type: text/plain; charset="
    for charset in ("iso-8859-1", "unheard-of"):
        doc = extract(f"{head}{charset}\n\n".encode() + "“15 €”".encode("cp1252"))
        assert (doc.title, doc.text[-6:]) == ("Grüße Mühle", "“15 €”")
        assert "created" not in doc.fields


def test_one_of_two_alternatives_and_every_attachment():
    mail = message("See the HTML", Subject="Outer")
    mail.add_alternative("<p>Rich <b>body</b></p>", subtype="html")
    mail.add_attachment(pdf([["A page"]]), "application", "octet-stream", filename="ü.pdf")
    mail.add_attachment("Młyn", charset="iso-8859-2", filename="a.txt")
    mail.add_attachment(message("Forwarded", Subject="Inner"))
    mail.add_attachment(bytes(100), "application", "octet-stream", filename="b.bin")
    docs = parts(bytes(mail))
    assert {name: (doc.title, doc.text.strip()) for name, doc in docs.items()} == {
        "": ("Outer", "Subject: Outer\n\nRich body"),
        "ü.pdf": ("ü.pdf", "A page"),
        "a.txt": ("a.txt", "Młyn"),
        "attachment": ("Inner", "Subject: Inner\n\nForwarded"),
    }
    assert docs[""].fields["skipped"] == ["b.bin: unsupported format"]


def test_a_forwarded_message_in_base64():
    head = (
        b"MIME-Version: 1.0\nTo: a\nContent-Type: message/rfc822\nContent-Transfer-Encoding: base64"
    )
    docs = parts(head + b"\n\n" + encodebytes(bytes(message(Subject="Inner"))))
    assert docs["attachment"].title == "Inner"


def test_an_encrypted_message_keeps_its_subject():
    doc = extract(b"Subject: Plans\nFrom: a\nContent-Type: application/pkcs7-mime\n\nxxxx")
    assert (doc.title, doc.fields["skipped"]) == ("Plans", ["body: encrypted"])


@seeded
@given(st.dictionaries(st.integers(0, 99), WORDS, min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_the_messages_of_a_mailbox_are_named_by_their_ids(bodies, newline):
    box = "".join(
        f"From a Wed Mar  4 05:06:00 2020\nMessage-ID: <{id}@x>\n\n{body}\n>From me\n\n"
        for id, body in bodies.items()
    )
    docs = parts(box.replace("\n", newline).encode())
    assert docs.pop("").type == "application/mbox"
    expected = {f"{id}@x": f"{body}\nFrom me" for id, body in bodies.items()}
    assert {name: doc.text for name, doc in docs.items()} == expected


def properties(values, header=8):
    """An Outlook message, recipient or attachment, from its properties by tag."""
    folder = {"__properties_version1.0": bytes(header)}
    for tag, value in values.items():
        if isinstance(value, int):
            folder["__properties_version1.0"] += struct.pack("<I4xQ", tag, value)
        else:
            data = value.encode("utf-16-le") if isinstance(value, str) else value
            folder[f"__substg1.0_{tag:08X}"] = data
    return folder


@seeded
@given(WORDS, WORDS)
def test_an_outlook_message(subject, body):
    sender = {0x0C1A001F: "Mill office", 0x0C1F001F: "/O=MILL/CN=OFFICE"}
    own = {0x0037001F: subject, 0x1000001F: body, 0x00390040: 132277719600000000}
    inner = properties({0x0037001F: "Inner"}, header=24)
    tree = properties(own | sender, header=32) | {
        "__recip_version1.0_#00000000": properties({0x0C150003: 1, 0x3003001F: "a@example.com"}),
        "__recip_version1.0_#00000001": properties({0x0C150003: 3, 0x3003001F: "bcc@example.com"}),
        "__attach_version1.0_#00000000": properties({0x3707001F: "a.txt", 0x37010102: b"Attached"}),
        "__attach_version1.0_#00000001": properties({0x3001001F: "Fwd", 0x3701000D: inner}),
    }
    docs = parts(compound(tree))
    assert docs[""].title == subject and docs[""].text.endswith(f"\n\n{body}")
    assert docs[""].fields == {
        "type": "application/vnd.ms-outlook",
        "author": "Mill office",
        "to": ["a@example.com"],
        "created": datetime(2020, 3, 4, 5, 6, tzinfo=UTC),
    }
    assert (docs["a.txt"].text, docs["Fwd"].title) == ("Attached", "Inner")
    assert docs["a.txt"].fields["author"] == "Mill office"


def test_outlook_bodies_of_every_kind():
    for body in (
        {0x3FFD0003: 1250, 0x1000001E: "Młyn".encode("cp1250")},
        {0x3FDE0003: 28592, 0x10130102: "<p>Młyn".encode("iso-8859-2")},
        {0x10090102: compress(rb"{\rtf1{\*\htmltag <p>}M\u322?yn}")},
    ):
        assert extract(compound(properties(body, header=32))).text == "Młyn"


def test_a_long_mailbox_keeps_every_message():
    box = b"".join(b"From a\nMessage-ID: <%d@x>\n\nBody\n\n" % id for id in range(10_500))
    assert len(parts(box)) == 10_501


def test_attachments_take_the_author_and_date_they_lack_and_have_their_own_size():
    mail = message(From="mill@example.com", Date="Wed, 04 Mar 2021 05:06:00 +0000")
    for name, data in {"a.zip": zipped({"b.txt": "words"}), "r.docx": sample("docx")}.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    docs = parts(bytes(mail))
    assert docs["a.zip/b.txt"].fields == {
        "type": "text/plain",
        "size": 5,
        "author": "mill@example.com",
        "created": datetime(2021, 3, 4, 5, 6, tzinfo=UTC),
    }
    own = docs["r.docx"].fields
    assert (own["author"], own["created"].year) == ("Mill office", 2020)
