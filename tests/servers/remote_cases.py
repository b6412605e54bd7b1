"""What every remote source of files must do, through the command line."""

import json
import os
import re
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
from project_helper import TABLE, counts

import headrace as hr
from headrace.config.plugins import make_source
from headrace.testing import SourceSuite
from servers.relay import Relay

LONG_AGO = 1_262_304_000


class Disk:
    """The folder that a server serves, changed behind its back."""

    def __init__(self, server, name):
        self.server, self.folder = server, server.files / name
        self.folder.mkdir()

    def write(self, id, text, dated=None):
        file = self.folder / id
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        if dated:
            os.utime(file, (dated, dated))
        return file

    def remove(self, id):
        (self.folder / id).unlink()


def configure(desk, settings, *lines, outputs='["table"]'):
    source = ", ".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
    job = f"[jobs.docs]\nsource = {{ {source} }}\noutputs = {outputs}\n"
    desk.write("headrace.toml", TABLE + job + "\n".join(["retries = { patience = 1 }", *lines]))


def follow_page(desk, name, replacements):
    """Save the configurations of a source's page, with our server in place of the example's."""
    page = (Path(__file__).parents[2] / "docs" / "sources" / f"{name}.md").read_text()
    for code in re.findall(r"(?ms)^```(?:toml|ini)\n(.*?)^```$", page):
        for pattern, replacement in replacements.items():
            code = re.sub(pattern, replacement, code)
        named = re.match(r"# (\w+\.toml)\n", code)
        desk.write(named[1] if named else "headrace.toml", code)


def fill(remote, count, folders=1):
    for n in range(count):
        remote.write(f"d{n % folders}/n{n}.txt", f"note number{n}", LONG_AGO)


def one_line(desk, *words):
    """The only problem of a sync that could do nothing, which does not keep the user waiting."""
    started = time.monotonic()
    [problem] = desk.sync(*words, status=1)["problems"]
    assert "\n" not in problem and len(problem) < 300
    assert time.monotonic() - started < 20
    return problem


def state_holds(folder, secret):
    return any(secret.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


class RemoteCases(SourceSuite):
    """Needs a fixture `remote`, with `write`, `remove`, `server` and `settings(port=None)`."""

    many = 120
    """Enough files, in 40 folders, for a listing of several answers."""

    @pytest.fixture
    def make_source(self, remote):
        return lambda: make_source(remote.settings())

    @pytest.fixture
    def write(self, remote):
        return remote.write

    @pytest.fixture
    def remove(self, remote):
        return remote.remove

    def test_only_what_changed_is_fetched(self, desk, remote):
        fill(remote, 6, folders=3)
        configure(desk, remote.settings())
        assert counts(desk.sync()) == {"added": 6}
        assert desk.sync()["fetched"] == 0
        remote.write("d0/n0.txt", "an older copy", LONG_AGO - 99)
        remote.write("d1/empty.txt", "", LONG_AGO)
        remote.remove("d2/n2.txt")
        report = desk.sync()
        assert (report["fetched"], report["updated"], report["deleted"]) == (2, 1, 1)
        assert desk.texts()["d0/n0.txt"] == "an older copy"
        [(url, title, fields)] = desk.sql(
            "SELECT url, title, fields FROM documents WHERE id LIKE '%n3%'"
        )
        assert url.endswith("/d0/n3.txt") and "@" not in url and title == "n3.txt"
        assert json.loads(fields)["size"] == 12

    def test_edits_of_one_size_in_quick_succession_are_each_found(self, desk, remote):
        configure(desk, remote.settings())
        for n in range(4):
            remote.write("a.txt", f"edit {n}")
            desk.sync()
            assert desk.texts() == {"a.txt": f"edit {n}"}
        assert desk.sync()["fetched"] == 0

    def test_a_file_that_changes_after_the_listing_keeps_its_own_version(self, remote, place):
        remote.write("a.txt", "old", LONG_AGO)
        with place.opened() as source:
            [ref] = source.scan(None)
            remote.write("a.txt", "newer and longer", LONG_AGO + 5)
            doc = source.fetch(ref)
        assert doc.read() == b"newer and longer"
        assert doc.version == place.listing()["a.txt"].version != ref.version

    def test_a_read_that_overlaps_a_write_is_thrown_away(self, remote, tmp_path):
        size = 10 << 20
        remote.write("big.txt", b"a" * size, LONG_AGO)

        class Overwriting(Relay):
            """Passes nothing on while the file is written, so the read cannot finish first."""

            def __setattr__(self, name, value):
                if name == "received" and value and self.received < 1 << 20 <= value:
                    remote.write("big.txt", b"b" * size, LONG_AGO + 5)
                super().__setattr__(name, value)

        with Overwriting(remote.server.port) as relay:
            source = make_source(remote.settings(relay.port))
            source.open(hr.Context("job", tmp_path))
            [ref] = source.scan(None)
            doc = source.fetch(ref)
            source.close()
        assert set(doc.read()) == {ord("b")} and doc.size == size

    def test_selection(self, desk, remote):
        for id in "a.txt", "a.csv", ".dot.txt", ".git/b.txt", "drafts/c.txt", "team/D.TXT":
            remote.write(id, "text", LONG_AGO)
        configure(desk, remote.settings() | {"include": "*.txt", "exclude": ["drafts/**"]})
        desk.sync()
        assert sorted(desk.texts()) == ["a.txt", "team/D.TXT"]
        configure(desk, remote.settings() | {"include": "/*.txt", "hidden": True})
        assert desk.sync()["fetched"] == 1
        assert sorted(desk.texts()) == [".dot.txt", "a.txt"]

    def test_large_files_go_by_way_of_the_disk_or_are_not_fetched(self, desk, remote):
        lines = "".join(f"line {n}\n" for n in range(900_000))
        remote.write("large.txt", lines, LONG_AGO)
        remote.write("larger.txt", lines * 2, LONG_AGO)
        configure(desk, remote.settings(), 'steps = [{ type = "extract", max_size = 15_000_000 }]')
        report = desk.sync()
        assert (counts(report), report["fetched"]) == ({"added": 1, "skipped": 1}, 1)
        assert desk.texts()["large.txt"].split() == lines.split()
        assert not list((desk / ".headrace" / "downloads").glob("*/*"))

    def test_an_emptied_source_deletes_nothing(self, desk, remote):
        fill(remote, 3)
        configure(desk, remote.settings())
        desk.sync()
        for n in range(3):
            remote.remove(f"d0/n{n}.txt")
        assert desk.sync(status=1)["held"] == len(desk.texts()) == 3

    def test_a_server_lost_in_mid_listing_deletes_nothing(self, desk, remote):
        fill(remote, self.many, folders=40)
        with Relay(remote.server.port) as relay:
            configure(desk, remote.settings(relay.port))
            desk.sync()
            before = relay.received
            assert desk.sync()["fetched"] == 0
            remote.remove("d0/n0.txt")
            relay.cut_after = relay.received + (relay.received - before) * 0.9
            report = desk.sync(status=1)
            assert report["unchanged"] and "broke off" in report["problems"][0]
            assert len(desk.texts()) == self.many
            relay.cut_after = None
            assert counts(desk.sync()) == {"unchanged": self.many - 1, "deleted": 1}

    def test_a_connection_that_drops_in_mid_run_is_made_again(self, desk, remote):
        for n in range(40):
            remote.write(f"n{n}.txt", f"word{n} " * 10_000, LONG_AGO)
        with Relay(remote.server.port) as relay:
            relay.cut_after = 500_000

            def mend():
                while relay.received <= relay.cut_after:
                    time.sleep(0.01)
                time.sleep(0.5)
                relay.cut_after = None

            threading.Thread(target=mend, daemon=True).start()
            job = hr.Job("docs", remote.settings(relay.port), outputs=[hr.SQLite("out.db")])
            report = job.sync("state")
        assert report.ok and report.added == 40 and relay.cut_after is None

    def test_a_stopped_server_gives_one_line(self, desk, remote):
        fill(remote, 3)
        configure(desk, remote.settings())
        desk.sync()
        with remote.server.stopped(signal.SIGKILL):
            assert "cannot reach" in one_line(desk)
        assert len(desk.texts()) == 3

    def test_a_silent_server_is_given_up_on(self, desk, remote):
        with Relay(remote.server.port, 3600) as relay:
            configure(desk, remote.settings(relay.port) | {"timeout": 0.5})
            assert "reach" in (line := one_line(desk)) or "no answer" in line


class TreeCases(RemoteCases):
    """For servers of real folders, where `remote` is a `Disk`."""

    def test_an_unreadable_folder_keeps_its_records_closed(self, desk, remote):
        fill(remote, 4, folders=2)
        configure(desk, remote.settings() | self.without_access, 'access = "public"')
        desk.sync()
        (remote.folder / "d1").chmod(0o744)
        remote.write("new.txt", "new", LONG_AGO)
        report = desk.sync(status=1)
        assert report["problems"] == ["could not list 'd1/': permission denied"]
        closed = desk.sql("SELECT id FROM documents WHERE access = '[]' ORDER BY id")
        assert closed == [("d1/n1.txt",), ("d1/n3.txt",)] and len(desk.texts()) == 5
        (remote.folder / "d1").chmod(0o755)
        desk.sync()
        assert not desk.sql("SELECT id FROM documents WHERE access = '[]'")

    def test_a_slow_line_is_no_time_out(self, desk, remote):
        """Together the answers take longer than the time limit, but some always arrive."""
        for n in range(16):
            remote.write(f"n{n}.bin", bytes(2 << 20), LONG_AGO)
        with Relay(remote.server.port, 0.15) as relay:
            configure(desk, remote.settings(relay.port) | {"timeout": 2}, "steps = []")
            assert counts(desk.sync()) == {"added": 16}
            assert relay.received < 34 << 20

    def test_a_missing_root_deletes_nothing(self, desk, remote):
        fill(remote, 3)
        configure(desk, remote.settings())
        desk.sync()
        shutil.rmtree(remote.folder)
        assert "folder" in one_line(desk)
        assert len(desk.texts()) == 3

    def test_a_renamed_folder_goes_through_as_a_move(self, desk, remote):
        fill(remote, 30)
        configure(desk, remote.settings())
        desk.sync()
        (remote.folder / "d0").rename(remote.folder / "D0")
        assert counts(desk.sync()) == {"added": 30, "deleted": 30}

    def test_links_and_pipes_lead_nowhere(self, desk, remote):
        remote.write("sub/a.txt", "inside", LONG_AGO)
        outside = remote.server.data / "outside.txt"
        outside.write_text("outside")
        (remote.folder / "sub" / "parent").symlink_to("..")
        (remote.folder / "sub" / "itself").symlink_to(".")
        beside = remote.folder.with_suffix(".beside") / "deeper"
        beside.mkdir(parents=True)
        (beside / "b.txt").write_text("outside")
        (remote.folder / "beside").symlink_to(beside)
        (remote.folder / "nothing.txt").symlink_to("missing")
        (remote.folder / "out.txt").symlink_to(outside)
        os.mkfifo(remote.folder / "pipe.txt")
        configure(desk, remote.settings())
        desk.sync()
        assert {id: text for id, text in desk.texts().items() if text} == {"sub/a.txt": "inside"}
