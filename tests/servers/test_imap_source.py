"""The `imap` source against Dovecot."""

# ruff: noqa: F811

import json
import re
import shutil
import signal
import socket
import tracemalloc
from contextlib import closing
from datetime import datetime, timedelta, timezone
from email.message import EmailMessage
from pathlib import Path
from uuid import uuid4

import pytest
from msgspec.structs import replace
from project_helper import TABLE, counts, desk  # noqa: F401

from headrace.model import Context, Ref
from headrace.sources import imap
from headrace.sources.imap import Imap, account
from headrace.testing import SourceSuite
from servers.recipes import dovecot
from servers.recipes.dovecot import PASSWORD
from servers.relay import Relay

PAGE = Path(__file__).parents[2] / "docs/sources/imap.md"


@pytest.fixture(scope="module")
def server():
    with dovecot.serve() as server:
        yield server


def letter(text, attachment=None):
    message = EmailMessage()
    message["Subject"], message["From"] = f"About {text}", "ann@example.test"
    message.set_content(text)
    if attachment:
        message.add_attachment(attachment, "text", "plain", filename="notes.txt")
    return message.as_bytes()


class Mailbox:
    """A new user's account, and a job that syncs it."""

    def __init__(self, server, desk):
        self.server, self.desk, self.user = server, desk, uuid4().hex
        self.client, self.files = server.login(self.user), server.maildir(self.user)
        self.configure()

    def configure(self, *lines, port=None, patience=0, **settings):
        usual = {
            "url": f"imap://127.0.0.1:{port or self.server.port}",
            "user": self.user,
            "password": PASSWORD,
            "ca": str(self.server.ca),
        }
        given = {name: value for name, value in (usual | settings).items() if value is not None}
        source = [f"{name} = {json.dumps(value)}" for name, value in given.items()]
        job = ["[jobs.mail]", 'outputs = ["table"]', f"retries.patience = {patience}", *lines]
        text = "\n".join([TABLE, *job, "[jobs.mail.source]", 'type = "imap"', *source])
        self.desk.write("headrace.toml", text)

    def source(self):
        url = f"imap://127.0.0.1:{self.server.port}"
        return Imap(url, self.user, password=PASSWORD, starttls=False)

    def add(self, *texts, folder="INBOX"):
        if not self.client.folder_exists(folder):
            self.client.create_folder(folder)
        self.client.multiappend(folder, [letter(text) for text in texts])

    def expunge(self, *uids):
        self.client.select_folder("INBOX")
        self.client.delete_messages(uids)
        self.client.expunge()

    def renumber(self):
        """As after a restore from a backup: a new UIDVALIDITY, and UIDs from 1."""
        self.client.logout()
        for file in [self.files / "dovecot-uidlist", *self.files.glob("dovecot*.index*")]:
            file.unlink()
        self.client = self.server.login(self.user)

    def indexed(self):
        return sorted(text.split()[-1] for text in self.desk.texts().values())


@pytest.fixture
def mailbox(server, desk):
    box = Mailbox(server, desk)
    yield box
    box.client.shutdown()


def many(count, word="note"):
    return sorted(f"{word}{number}" for number in range(count))


class ByName(Imap):
    """The suite chooses its ids, but a server numbers messages. This translates."""

    def scan(self, checkpoint):
        names = {id: name for name, id in self.ids.items()}
        return [replace(ref, id=names[ref.id], version=ref.id) for ref in super().scan(checkpoint)]

    def describe(self, ref):
        return replace(super().describe(replace(ref, id=self.ids[ref.id])), id=ref.id)

    def fetch_many(self, refs):
        found = super().fetch_many([Ref(self.ids[ref.id]) for ref in refs])
        return [
            doc if isinstance(doc, Exception) else doc.replace(id=ref.id, version=doc.id)
            for ref, doc in zip(refs, found, strict=False)
        ]


class TestImap(SourceSuite):
    @pytest.fixture
    def ids(self, monkeypatch):
        monkeypatch.setattr(account, "SEARCH_PAGE", 3)
        return {}

    @pytest.fixture
    def make_source(self, mailbox, ids):
        def make():
            url = f"imap://127.0.0.1:{mailbox.server.port}"
            source = ByName(url, mailbox.user, password=PASSWORD, starttls=False)
            source.ids = ids
            return source

        return make

    @pytest.fixture
    def write(self, mailbox, ids, remove):
        def write(id, text):
            if id in ids:
                remove(id)
            answer = mailbox.client.append("INBOX", letter(text)).decode()
            ids[id] = "INBOX/{}/{}".format(*re.search(r"APPENDUID (\d+) (\d+)", answer).groups())

        return write

    @pytest.fixture
    def remove(self, mailbox, ids):
        return lambda id: mailbox.expunge(int(ids[id].split("/")[-1]))


def test_mail_and_attachments_arrive_and_nothing_is_marked(mailbox, desk):
    received = datetime(2010, 1, 1, 20, tzinfo=timezone(timedelta(hours=-8)))
    mailbox.client.append("INBOX", letter("refunds", b"thirty days"), msg_time=received)
    assert counts(desk.sync()) == {"added": 1}
    body, attachment = desk.sql("SELECT part, title, text, fields, url FROM documents ORDER BY 1")
    assert (body[1], attachment[0], attachment[2]) == ("About refunds", "notes.txt", "thirty days")
    assert json.loads(body[3])["folder"] == "INBOX"
    assert json.loads(body[3])["modified"].startswith("2010-01-02T04:00:00")
    assert re.fullmatch(r"imap://\w+@[\d.:]+/INBOX;UIDVALIDITY=\d+/;UID=1", body[4])
    assert desk.sql("SELECT DISTINCT access FROM documents") == [("[]",)]
    mailbox.client.select_folder("INBOX")
    assert mailbox.client.get_flags([1]) == {1: (b"\\Recent",)}


def test_only_news_is_fetched(mailbox, desk):
    mailbox.add("read", "expunged", "struck", "moved")
    desk.sync()
    mailbox.expunge(2)
    mailbox.client.add_flags([1], ["\\Seen"])
    mailbox.client.add_flags([3], ["\\Deleted"])
    mailbox.add("new", folder="Kept")
    mailbox.client.move([4], "Kept")
    mailbox.configure(token=PASSWORD, password=None, timeout=30)
    report = desk.sync()
    assert (report["fetched"], counts(report)) == (2, {"added": 2, "unchanged": 1, "deleted": 3})
    assert mailbox.indexed() == ["moved", "new", "read"]


def test_a_new_uidvalidity_leaves_no_stale_swapped_or_doubled_mail(mailbox, desk):
    mailbox.add("first", "second", *many(40))
    desk.sync()
    mailbox.expunge(1, 2)
    mailbox.add("third")
    mailbox.renumber()
    assert counts(desk.sync()) == {"added": 41, "deleted": 42}
    assert mailbox.indexed() == [*many(40), "third"]
    mailbox.client.select_folder("INBOX")
    texts = {int(id.split("/")[-1]): text for id, text in desk.texts().items()}
    for uid, found in mailbox.client.fetch(list(range(1, 42)), ["RFC822"]).items():
        assert texts[uid].split()[-1] == found[b"RFC822"].split()[-1].decode()


def test_a_uid_that_is_reused_in_mid_sync_is_not_taken_for_the_old(mailbox, tmp_path):
    mailbox.add("first", "second")
    with closing(mailbox.source()) as source:
        source.open(Context("mail", tmp_path))
        first, _ = source.scan(None)
        source.close()
        mailbox.expunge(1)
        mailbox.renumber()
        assert [type(found).__name__ for found in source.fetch_many([first])] == ["Gone"]


def test_threads_do_not_mix_up_folders(mailbox, desk):
    for folder in "ABCD":
        mailbox.add(*many(40, folder), folder=folder)
    mailbox.configure(concurrency=4)
    assert counts(desk.sync()) == {"added": 160}
    assert all(text.split()[-1][0] == id[0] for id, text in desk.texts().items())


def test_a_renamed_folder_is_a_move(mailbox, desk):
    mailbox.add(*many(30), folder="Old")
    desk.sync()
    mailbox.client.rename_folder("Old", "New")
    assert counts(desk.sync()) == {"added": 30, "deleted": 30}


def test_a_lost_mail_store_holds_the_deletions(mailbox, desk):
    mailbox.add(*many(30))
    desk.sync()
    shutil.move(mailbox.files, mailbox.files.with_name("away"))
    assert counts(desk.sync(status=1)) == {"held": 30}
    assert mailbox.indexed() == many(30)


def test_choosing_folders(mailbox, desk):
    names = ["INBOX", "Bin", "Bin.Old", "Work", "Work.2024", "Workshop", '日本 "R&D" 100%', "007"]
    for number, name in enumerate(names):
        mailbox.add(str(number), folder=name)

    def folders(**settings):
        mailbox.configure(**settings)
        desk.sync()
        return {id.split("/")[0] for id in desk.texts()}

    assert folders() == set(names) - {"Bin", "Bin.Old"}
    assert folders(folders=["inbox", "work", "Bin/Old"]) == {
        "INBOX",
        "Work",
        "Work.2024",
        "Bin.Old",
    }
    assert folders(folders="Work", exclude="Work/2024") == {"Work"}
    mailbox.configure(folders=["INBOX", "Wrok"])
    assert "there is no folder 'Wrok'" in desk.run("sync", status=1).err
    assert mailbox.indexed() == ["0", "3"]


def test_a_misspelt_exclusion_is_pointed_out(mailbox, desk):
    mailbox.add("personal", folder="Private")
    mailbox.configure(exclude="Privat")
    assert "no folder 'Privat' to exclude; did you mean 'Private'?" in desk.run("sync").err


def test_a_folder_renamed_in_mid_sync_brings_no_storm_of_logins(mailbox, desk, monkeypatch):
    mailbox.add(*many(60), folder="Old")
    messages, log_in, logins = account.Account.messages, account.Account._log_in, []

    def renaming(self, folder):
        found = messages(self, folder)
        if folder == "Old":
            mailbox.client.rename_folder("Old", "New")
            messages(self, "INBOX")
        return found

    monkeypatch.setattr(account.Account, "messages", renaming)
    monkeypatch.setattr(account.Account, "_log_in", lambda self: logins.append(log_in(self)))
    assert counts(desk.sync(status=1)) == {"failed": 60}
    assert len(logins) == 1
    desk.sync("--confirm-deletes")
    assert mailbox.indexed() == many(60)


def test_a_folder_that_becomes_unreadable_is_closed(mailbox, desk):
    mailbox.add("open")
    mailbox.add("secret", folder="Board")
    mailbox.configure('access = "public"')
    desk.sync()
    (mailbox.files / ".Board/dovecot-acl").write_text("owner l\n")
    assert "could not list 'Board/'" in desk.run("sync", status=1).err
    assert desk.sql("SELECT access FROM documents ORDER BY id") == [("[]",), ('["public"]',)]
    (mailbox.files / ".Board/dovecot-acl").unlink()
    desk.sync()
    assert desk.sql("SELECT DISTINCT access FROM documents") == [('["public"]',)]


def test_one_unreadable_message_harms_only_itself(mailbox, desk):
    mailbox.add(*many(20))
    [broken] = [f for f in mailbox.files.glob("[nc]*/*") if b"note13" in f.read_bytes()]
    broken.chmod(0)
    assert counts(desk.sync(status=1)) == {"added": 19, "failed": 1}
    broken.chmod(0o600)
    assert counts(desk.sync()) == {"added": 1, "unchanged": 19}


def test_a_connection_cut_anywhere_deletes_nothing(mailbox, desk):
    for folder in "ABC":
        mailbox.add(*many(3, folder), folder=folder)
    with Relay(mailbox.server.port) as relay:
        mailbox.configure(port=relay.port, starttls=False)
        desk.sync()
        relay.received = 0
        desk.sync()
        for cut in range(0, relay.received - 150, 150):
            relay.received, relay.cut_after = 0, cut
            assert "no answer from" in desk.run("sync", status=1).err
            assert len(mailbox.indexed()) == 9


def test_a_server_stopped_in_mid_listing_deletes_nothing(desk, monkeypatch):
    with dovecot.serve() as server:
        mailbox = Mailbox(server, desk)
        for folder in "ABC":
            mailbox.add(folder, folder=folder)
        desk.sync()
        scan = Imap.scan

        def interrupted(source, checkpoint):
            for ref in scan(source, checkpoint):
                yield ref
                server.stop(signal.SIGKILL)

        monkeypatch.setattr(Imap, "scan", interrupted)
        assert counts(desk.sync(status=1)) == {"unchanged": 1}
        assert mailbox.indexed() == ["A", "B", "C"]


def test_a_lost_connection_is_made_again(mailbox, desk, monkeypatch):
    mailbox.add(*many(50))
    log_in = account.Account._log_in
    with Relay(mailbox.server.port) as relay:

        def mending(self):
            relay.cut_after = None if relay.received else 8000
            log_in(self)

        monkeypatch.setattr(account.Account, "_log_in", mending)
        mailbox.configure(port=relay.port, starttls=False, patience=30)
        desk.sync()
        assert relay.cut_after is None
    assert mailbox.indexed() == many(50)


def test_an_expunge_between_pages_hides_nothing(mailbox, tmp_path, monkeypatch):
    mailbox.add(*many(10))
    monkeypatch.setattr(account, "SEARCH_PAGE", 3)
    search, doomed = type(mailbox.client).search, [1, 2]

    def hindered(client, criteria):
        if doomed:
            mailbox.expunge(doomed.pop())
        return search(client, criteria)

    monkeypatch.setattr(type(mailbox.client), "search", hindered)
    with closing(mailbox.source()) as source:
        source.open(Context("mail", tmp_path))
        assert [int(ref.id.split("/")[-1]) for ref in source.scan(None)] == list(range(3, 11))


def test_a_large_message_is_streamed(mailbox, tmp_path, monkeypatch):
    monkeypatch.setattr(imap, "PIECE", 100_000)
    large = b"Subject: large\r\n\r\n" + b"".join(b"%098d\r\n" % n for n in range(50_000))
    messages = [large, large[:99_998] + b"\r\n", b"Subject: small\r\n\r\n"]
    mailbox.client.multiappend("INBOX", messages)
    with closing(mailbox.source()) as source:
        source.open(Context("mail", tmp_path))
        tracemalloc.start()
        docs = [source.fetch(ref) for ref in source.scan(None)]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert [doc.read() for doc in docs] == messages
    assert peak < len(large) / 3


def test_many_messages_take_few_commands_and_refused_ones_none(mailbox, desk, monkeypatch):
    mailbox.add(*many(600))
    mailbox.client.append("INBOX", letter("large", b"x" * 50_000))
    mailbox.configure('steps = [{ type = "extract", max_size = 10000 }]')
    fetch, commands = type(mailbox.client).fetch, []

    def counted(client, uids, items):
        commands.append(list(uids) if "BODY" in items[-1] else [])
        return fetch(client, uids, items)

    monkeypatch.setattr(type(mailbox.client), "fetch", counted)
    assert counts(desk.sync()) == {"added": 600, "skipped": 1}
    assert sorted(uid for uids in commands for uid in uids) == list(range(1, 601))
    assert len(commands) < 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"password": "another-one"},
            "refused the login .*AUTHENTICATIONFAILED.*user and password",
        ),
        ({"password": None, "token": "another-one"}, "refused the login .*user and token"),
        ({"ca": None}, "not trusted; set ca"),
        ({"url": "imap://localhost:{port}"}, "for another name"),
        ({"url": "imaps://localhost:{tls_port}"}, "for another name"),
        ({"url": "imaps://127.0.0.1:{port}"}, "try imap://"),
    ],
)
def test_a_failed_login_gives_one_line(mailbox, desk, settings, message):
    mailbox.configure(**{k: v and v.format(**vars(mailbox.server)) for k, v in settings.items()})
    [problem] = desk.sync(status=1)["problems"]
    assert re.search(message, problem)
    assert "another-one" not in problem


def test_the_password_waits_for_tls(desk):
    with dovecot.serve(tls=False) as plain, Relay(plain.port) as relay:
        Mailbox(plain, desk).configure(port=relay.port)
        assert "offers no STARTTLS" in desk.run("sync", status=1).err
        assert relay.sent < 40


def test_a_silent_server_times_out(mailbox, desk):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mailbox.configure(port=silent.getsockname()[1], timeout=0.2)
        assert "timed out" in desk.run("sync", status=1).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "127.0.0.1"}, "such as"),
        ({"url": "imap://127.0.0.1/Sent"}, 'folders = ["Sent"]'),
        ({"password": None}, "give password"),
        ({"password": "line\r\nbreak"}, "line break"),
    ],
    ids=["scheme", "path", "none", "break"],
)
def test_wrong_settings(mailbox, desk, settings, message):
    mailbox.configure(**settings)
    assert message in desk.run("sync", status=2).err


def test_the_pages_example(mailbox, desk, monkeypatch):
    mailbox.add("refunds")
    mailbox.add("refunds", folder="Archive.2024")
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    monkeypatch.setenv("SSL_CERT_FILE", str(mailbox.server.ca))
    [example] = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    example = example.replace("mail.example.com", f"127.0.0.1:{mailbox.server.tls_port}")
    desk.write("headrace.toml", example.replace("support@example.com", mailbox.user))
    desk.run("check")
    desk.run("sync")
    assert len(desk.found("refunds", "--as", "ann")) == 2
    assert desk.found("refunds", "--as", "eve") == []
