"""Watching a folder."""

import json
import os
import shutil
import signal
import struct
import subprocess
import time

import pytest
import watchfiles
from project_helper import COMMAND, wait_for
from watching_helper import Stamp, as_text, job_of, running

import headrace as hr


def watching(desk, source=None, **options):
    (desk / "docs").mkdir(exist_ok=True)
    return running(job_of(source or hr.Files("docs"), desk.path), desk.path, **options)


def on_disk(desk):
    root = desk / "docs"
    return {str(f.relative_to(root)): f.read_text() for f in root.rglob("*") if f.is_file()}


def test_changes_to_files_sync_only_those_files(desk):
    desk.fill("docs", 30)
    with watching(desk) as seen:
        desk.write("docs/new.txt", "new")
        desk.write("docs/n1.txt", "edited")
        (desk / "docs/n2.txt").rename(desk / "docs/renamed.txt")
        (desk / "docs/n3.txt").unlink()
        seen.comes_to(on_disk(desk))
    assert sum(report.deleted for report in seen.reports) == 2
    assert max(report.unchanged for report in seen.reports[1:]) <= 3


def test_folders_that_come_move_and_go_are_followed(desk):
    desk.fill("docs", 9)
    desk.write("docs/ab.txt", "a neighbour")
    with watching(desk) as seen:
        desk.write("docs/a/b/c/deep.txt", "deep")
        seen.comes_to(on_disk(desk))
        (desk / "docs/a").rename(desk / "docs/z")
        seen.comes_to(on_disk(desk))
        desk.write("docs/z/b/c/deep.txt", "heard under the new name")
        seen.comes_to(on_disk(desk))
        shutil.rmtree(desk / "docs/z")
        desk.write("docs/z/b/again.txt", "again")
        seen.comes_to(on_disk(desk))
        desk.write("docs/z/b/again.txt", "heard in the new folder")
        seen.comes_to(on_disk(desk))
        shutil.rmtree(desk / "docs/z")
        desk.write("docs/z", "now a file")
        seen.comes_to(on_disk(desk))
    assert max(report.unchanged for report in seen.reports[1:]) <= 2


def test_a_folder_replaced_by_a_link_is_not_followed(desk):
    desk.fill("docs", 3)
    desk.write("docs/sub/a.txt", "ours")
    desk.write("private/a.txt", "not ours")
    with watching(desk) as seen:
        shutil.rmtree(desk / "docs/sub")
        (desk / "docs/sub").symlink_to(desk / "private")
        seen.until(lambda: "sub/a.txt" not in seen.texts())
        seen.settle()
        assert "not ours" not in seen.texts().values()


@pytest.mark.parametrize("target", ["docs/sub/a.txt", "docs/sub", "docs", "."])
def test_permissions_follow_chmod(desk, target):
    desk.write("docs/sub/a.txt", "text")
    (desk / target).chmod(0o755)
    with watching(desk) as seen:
        before = seen.sql("SELECT access FROM documents")
        (desk / target).chmod(0o705)
        seen.until(lambda: seen.sql("SELECT access FROM documents") != before)
        seen.settle()
    assert job_of(hr.Files("docs"), desk.path).sync(desk / "state").updated == 0


def test_permissions_follow_an_acl_on_a_folder(desk):
    desk.write("docs/sub/a.txt", "text")
    entries = (1, 7, -1), (2, 0, 4321), (4, 5, -1), (16, 5, -1), (32, 5, -1)  # shuts out one user
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    with watching(desk) as seen:
        before = seen.sql("SELECT access FROM documents")
        os.setxattr(desk / "docs/sub", "system.posix_acl_access", acl)
        seen.until(lambda: seen.sql("SELECT access FROM documents") != before)


def test_a_file_written_in_slow_pieces_ends_whole(desk):
    desk.fill("docs", 1)
    with watching(desk) as seen:
        with open(desk / "docs/slow.txt", "w") as file:
            for piece in range(10):
                print(f"piece {piece}", file=file, flush=True)
                time.sleep(0.12)
        seen.comes_to(on_disk(desk))


def test_a_rescan_catches_up_with_a_flood_that_lost_events(desk, monkeypatch):
    real = watchfiles.watch

    def lossy(*paths, **options):
        for events in real(*paths, **options):
            yield {(change, path) for change, path in events if not path.endswith("7.txt")}

    monkeypatch.setattr(watchfiles, "watch", lossy)
    desk.fill("docs", 1)
    with watching(desk) as seen:
        for number in range(3000):
            (desk / f"docs/f{number}.txt").write_text("flood")
        seen.comes_to(on_disk(desk))


def test_the_periodic_rescan_finds_what_no_event_told(desk):
    os.link(desk.write("docs/a.txt", "old"), desk / "other-name")
    with watching(desk, rescan=0.6) as seen:
        desk.write("other-name", "written through a hard link")
        seen.comes_to(on_disk(desk))


def test_a_name_that_is_not_utf8_does_not_end_the_watch(desk):
    desk.fill("docs", 1)
    with watching(desk) as seen:
        desk.write(os.fsdecode(b"docs/caf\xe9/caf\xe9.txt"), "odd")
        seen.until(lambda: "odd" in seen.texts().values())
        desk.write("docs/later.txt", "later")
        seen.until(lambda: "later.txt" in seen.texts())


def test_a_replaced_root_is_listed_and_watched(desk):
    desk.write("one/a.txt", "one")
    desk.write("two/b.txt", "two")
    (desk / "docs").symlink_to("one")
    with watching(desk) as seen:
        (desk / "next").symlink_to("two")
        (desk / "next").rename(desk / "docs")
        seen.comes_to({"b.txt": "two"})
        desk.write("two/b.txt", "edited")
        seen.comes_to({"b.txt": "edited"})


def test_a_root_that_goes_deletes_nothing_and_is_awaited(desk):
    desk.fill("docs", 3)
    with watching(desk) as seen:
        (desk / "docs").rename(desk / "away")
        seen.until(lambda: seen.reports[-1].problems)
        assert len(seen.texts()) == 3
        desk.write("away/new.txt", "new")
        (desk / "away").rename(desk / "docs")
        seen.comes_to(on_disk(desk))


def test_the_watch_limit_brings_polling_and_says_so(desk, monkeypatch):
    def refusing(*paths, **options):
        raise OSError("OS file watch limit reached. about [...]")
        yield

    monkeypatch.setattr(watchfiles, "watch", refusing)
    desk.fill("docs", 1)
    with watching(desk, poll=0.2) as seen:
        desk.write("docs/new.txt", "new")
        seen.comes_to(on_disk(desk))
    [note] = [note for report in seen.reports for note in report.notes]
    assert "polled every 0.2 s" in note and "max_user_watches" in note


def test_what_is_excluded_or_our_own_causes_no_run(desk):
    desk.write("a.txt", "a")
    desk.write("drafts/b.txt", "b")
    source = hr.Files(".", exclude=["drafts/**", "*.tmp"])
    with running(job_of(source, desk.path), desk.path) as seen:
        desk.write("a.txt", "so that the state and the output are written")
        seen.until(lambda: seen.texts()["a.txt"] != "a")
        seen.settle()
        runs = len(seen.reports)
        for name in ("drafts/b.txt", "drafts/new/c.txt", "x.tmp", ".hidden", ".git/index"):
            desk.write(name, "unwanted")
        (desk / "x.tmp").unlink()
        seen.settle()
        assert len(seen.reports) == runs


def test_removing_most_files_one_by_one_holds_every_deletion(desk):
    desk.fill("docs", 60)
    with watching(desk) as seen:
        for number in range(50):
            (desk / f"docs/n{number}.txt").unlink()
            time.sleep(0.01)
        seen.until(lambda: seen.reports[-1].held == 50)
        desk.write("docs/new.txt", "still synced")
        seen.until(lambda: seen.reports[-1].added)
        assert (len(seen.texts()), seen.reports[-1].held) == (61, 50)
        seen.settle()
        job_of(hr.Files("docs"), desk.path).sync(desk / "state", confirm_deletes=True)
        (desk / "docs/new.txt").unlink()
        seen.comes_to(on_disk(desk))


def test_deletions_in_separate_runs_count_together(desk):
    desk.fill("docs", 60)
    with watching(desk) as seen:
        for first in (0, 15, 30):
            for number in range(first, first + 15):
                (desk / f"docs/n{number}.txt").unlink()
            seen.until(lambda: len(seen.texts()) == len(on_disk(desk)) or seen.reports[-1].held)
        assert (len(seen.texts()), seen.reports[-1].held) == (30, 15)


def test_moving_everything_is_no_mass_deletion(desk):
    desk.fill("docs/old", 40)
    with watching(desk) as seen:
        (desk / "docs/old").rename(desk / "docs/new")
        seen.comes_to(on_disk(desk))
        (desk / "docs/new/n0.txt").unlink()
        seen.comes_to(on_disk(desk))
    assert not any(report.held for report in seen.reports)


def test_a_version_too_recent_to_trust_is_looked_at_again(desk, monkeypatch):
    monkeypatch.setattr("headrace.sources.files.reading._FINE_TICK", 1_500_000_000)
    monkeypatch.setattr("headrace.sources.files.reading.wait_out_tick", lambda changed: None)
    desk.fill("docs", 1)
    ledger = hr.Ledger(desk / "state")
    with watching(desk) as seen:
        desk.write("docs/new.txt", "new")
        seen.until(lambda: any(story.version for story in ledger.lookup("new.txt")))
    assert sum(report.fetched for report in seen.reports[1:]) >= 2


def test_a_dropped_output_is_filled_again_by_the_next_event(desk):
    desk.fill("docs", 3)
    with watching(desk) as seen:
        for file in desk.path.glob("out.db*"):
            file.unlink()
        desk.write("docs/new.txt", "new")
        seen.comes_to(on_disk(desk))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_watches_several_folders_and_stops_cleanly(desk, ending):
    desk.write("one/a.txt", "apple")
    desk.write("two/b.txt", "pear")
    command = [*COMMAND, "sync", "one", "two", "--watch", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            first = [json.loads(process.stdout.readline()) for _ in range(2)]
            assert {report["job"]: report["added"] for report in first} == {"one": 1, "two": 1}
            desk.write("two/c.txt", "quince")
            assert json.loads(process.stdout.readline())["added"] == 1
            wait_for(lambda: desk.found("quince") == ["c.txt"])
        finally:
            process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 0
    assert [line["added"] for line in desk.run("sync", "--json").lines] == [0, 0]


def test_a_dry_run_cannot_be_watched(desk):
    desk.fill("docs", 1)
    assert "--dry-run" in desk.run("sync", "docs", "--watch", "--dry-run", status=2).err


def remove(desk, seen, folder, numbers):
    for number in numbers:
        (desk / f"docs/{folder}n{number}.txt").unlink()
    seen.until(lambda: len(seen.texts()) == len(on_disk(desk)) or seen.reports[-1].held)


def test_earlier_additions_do_not_excuse_a_slow_removal(desk):
    desk.fill("docs", 1)
    with watching(desk) as seen:
        desk.fill("docs/new", 59)
        seen.comes_to(on_disk(desk))
        for first in (0, 15, 30):
            remove(desk, seen, "new/", range(first, first + 15))
        assert (len(seen.texts()), seen.reports[-1].held) == (30, 15)


def test_a_small_share_of_what_came_under_the_watch_may_go(desk):
    desk.fill("docs", 5)
    with watching(desk) as seen:
        desk.fill("docs/new", 100)
        seen.comes_to(on_disk(desk))
        remove(desk, seen, "new/", range(25))
        assert len(seen.texts()) == 80


def test_strays_that_come_just_before_a_loss_do_not_outweigh_it(desk):
    desk.fill("docs", 30)
    with watching(desk) as seen:
        for number in range(90):
            desk.write(f"docs/stray{number}.txt", f"stray {number}")
        seen.comes_to(on_disk(desk))
        remove(desk, seen, "", range(30))
        assert seen.reports[-1].held == 30


def test_skipped_files_that_come_and_go_are_no_loss(desk):
    def only_text(doc):
        if doc.id.endswith(".part"):
            raise hr.Skip("unfinished")
        return as_text(doc)

    desk.fill("docs", 10)
    job = hr.Job("docs", hr.Files("docs"), [only_text], [hr.SQLite("out.db")])
    ledger = hr.Ledger(desk / "state")
    with running(job, desk.path) as seen:
        for _ in range(3):
            files = [desk.write(f"docs/{number}.part", "half") for number in range(9)]
            seen.until(lambda: ledger.status()[0].skipped == 9)
            for file in files:
                file.unlink()
            seen.until(lambda: not ledger.status()[0].skipped or seen.reports[-1].held)
    assert not any(report.held for report in seen.reports)


def test_what_a_watch_has_held_stays_held_until_it_is_confirmed(desk):
    desk.fill("docs", 60)
    with watching(desk) as seen:
        for first in (0, 15, 30):
            remove(desk, seen, "", range(first, first + 15))
    job = job_of(hr.Files("docs"), desk.path)
    assert job.sync(desk / "state").held == 15
    with hr.Ledger(desk / "state").books() as [book]:
        review = book.state.review
    (desk / "docs/n59.txt").unlink()  # after the review
    report = job.sync(desk / "state", confirm_deletes=review)
    assert (report.deleted, report.held) == (15, 1)
    assert job.sync(desk / "state", confirm_deletes=True).deleted == 1
    (desk / "docs/n58.txt").unlink()
    assert job.sync(desk / "state").deleted == 1


def test_a_change_reaches_every_name_of_a_file(desk):
    (desk / "docs/sub").mkdir(parents=True)
    os.link(desk.write("docs/a.txt", "old"), desk / "docs/sub/b.txt")
    with watching(desk) as seen:
        desk.write("docs/a.txt", "new")
        seen.comes_to(on_disk(desk))


def test_a_file_that_is_written_all_the_time_is_synced_less_and_less(desk):
    log = desk.write("docs/log.txt", "")
    log.chmod(0o644)
    looks = []

    class Counting(hr.Files):
        def scan_at(self, hints):
            looks.append(time.monotonic())
            return super().scan_at(hints)

    def write_for(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            with log.open("a") as file:
                file.write("line\n")
            time.sleep(0.15)

    with watching(desk, Counting("docs")) as seen:
        write_for(5)
        assert len(looks) <= 14
        before = seen.sql("SELECT access FROM documents")
        log.chmod(0o640)
        write_for(0.1)
        seen.until(lambda: seen.sql("SELECT access FROM documents") != before)
        seen.comes_to(on_disk(desk))


def test_one_worker_serves_run_after_run_and_ends_with_the_watch(desk):
    def worker_of(name):
        runs = sum(report.added for report in seen.reports)
        desk.write(f"docs/{name}", "text")
        seen.until(lambda: sum(report.added for report in seen.reports) > runs)
        return int(seen.texts()[name])

    desk.fill("docs", 1)
    job = hr.Job("docs", hr.Files("docs"), [Stamp()], [hr.SQLite("out.db")])
    with running(job, desk.path) as seen:
        first = worker_of("a")
        assert worker_of("b") == first != os.getpid()
        seen.settle()
        os.kill(first, signal.SIGKILL)  # as when memory runs short
        second = worker_of("c")
    assert not any(report.failed for report in seen.reports)
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)
