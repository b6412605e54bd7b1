import os
import signal
import time
from pathlib import Path

import pytest
from http_helper import Front
from project_helper import wait_for
from server_helper import configure, folder_job, has_ended, job, scans, texts

import headrace as hr
from headrace.server.supervisor import UnknownJob


def held_up(desk, supervisor, name="a"):
    """Start a run that stays in its listing for as long as the file `hold` exists."""
    desk.write("hold", "")
    answer = supervisor.run(name)
    wait_for((desk / "holding").exists)
    return answer


def test_run_and_verify_on_request(desk, supervise):
    supervisor = supervise(job("a"))
    assert (supervisor.job("a").state, supervisor.job("a").next_run) == ("idle", None)
    assert supervisor.run("a").result(30).added == 3
    desk.sql("DELETE FROM documents WHERE id = 'd1'")
    [drift] = supervisor.verify("a", repair=True).result(30)
    assert (drift.missing, drift.repaired, len(desk.texts())) == (1, True, 3)
    view = supervisor.job("a")
    assert (view.drifts, view.counters.runs, view.counters.documents["added"]) == ([drift], 1, 3)
    with pytest.raises(UnknownJob, match="did you mean 'a'"):
        supervisor.run("aa")


def test_scheduled_runs_repeat_and_never_overlap(desk, supervise):
    supervisor = supervise(job("a", 'schedule = "0.01s"'))
    held_up(desk, supervisor)
    waiting = [supervisor.run("a"), supervisor.run("a"), supervisor.run("a", full=True)]
    assert waiting[0] is waiting[1] and supervisor.job("a").state == "running"
    (desk / "hold").unlink()
    assert all(answer.result(30).ok for answer in waiting)
    wait_for(lambda: supervisor.job("a").counters.runs >= 5)
    assert [word for word, _ in scans(desk)[:10]] == ["begin", "end"] * 5


def test_a_restart_keeps_the_schedule_and_makes_up_for_a_missed_time(desk, supervise):
    supervisor = supervise(job("a", 'schedule = "1h"'), job("b", 'schedule = "@yearly"'))
    wait_for(lambda: supervisor.job("a").report)
    assert supervisor.job("b").report is None
    supervisor = supervise()
    assert supervisor.job("a").next_run.timestamp() == pytest.approx(time.time() + 3600, abs=60)
    supervisor.run("b").result(30)
    with hr.Ledger().open(hr.Project().job("b")) as session:
        session.book.add_run(hr.Report("b", started=time.time() - 2 * 366 * 86400))
    supervisor = supervise()
    wait_for(lambda: supervisor.job("b").counters.runs)
    assert supervisor.job("b").next_run.timestamp() > time.time()
    assert supervisor.job("a").counters.runs == 0


def test_a_small_job_does_not_wait_for_large_ones(desk, supervise):
    desk.fill("small", 2)
    large = [f"large{n}" for n in range(min(os.cpu_count(), 4) + 1)]
    supervisor = supervise(*map(job, large), folder_job("small"))
    desk.write("hold", "")
    running = list(map(supervisor.run, large))
    assert supervisor.run("small").result(30).added == 2
    assert not any(answer.done() for answer in running)


def test_many_runs_share_the_workers_and_the_last_gets_all_again(desk, supervise):
    for name in "abcd":
        for number in range(2000):
            desk.write(f"{name}/{name}{number}.txt", "text")
    supervisor = supervise(
        *(folder_job(n, "workers = 2", steps='["gated:dawdle"]') for n in "abcd")
    )

    def workers(name):
        file = desk / f"workers-{name}"
        return (
            sum(not has_ended(pid) for pid in {*file.read_text().split()}) if file.exists() else 0
        )

    for name in "abcd":
        supervisor.run(name)
    wait_for(lambda: [workers(name) for name in "abcd"] == [1] * 4)
    for name in "abc":
        supervisor.cancel(name)
    wait_for(lambda: workers("d") == 2)


@pytest.mark.parametrize("deaf", [False, True])
def test_cancel_stops_a_stuck_source_and_loses_nothing(desk, supervise, deaf):
    supervisor = supervise(job("a", source='type = "gated:Gated", count = 2000'))
    if deaf:
        desk.write("deaf", "")
    running = held_up(desk, supervisor)
    waiting = supervisor.verify("a")
    supervisor.cancel("a")
    for answer in (running, waiting):
        with pytest.raises(hr.Unavailable, match="was cancelled"):
            answer.result(0)
    wait_for(lambda: supervisor.job("a").state == "idle")
    assert not Path(f"/proc/{scans(desk)[0][1]}").exists()
    (desk / "hold").unlink()
    assert supervisor.run("a").result(30).ok and len(desk.texts()) == 2000
    assert all(drift.ok for drift in supervisor.verify("a").result(30))


def test_a_pause_stops_the_run_and_survives_a_restart(desk, supervise):
    supervisor = supervise(job("a"))
    held_up(desk, supervisor)
    supervisor.pause("a")
    wait_for(lambda: supervisor.job("a").state == "paused")
    (desk / "hold").unlink()
    supervisor.resume("a")
    wait_for(lambda: supervisor.job("a").counters.runs)  # the run that was cut short
    supervisor.pause("a")
    supervisor = supervise(job("a", 'schedule = "0.01s"'), job("b", 'schedule = "0.01s"'))
    wait_for(lambda: supervisor.job("b").counters.runs >= 2)
    view = supervisor.job("a")
    assert (view.state, view.next_run, view.counters.runs) == ("paused", None, 0)
    supervisor.resume("a")
    wait_for(lambda: supervisor.job("a").counters.runs)
    assert not supervise().job("a").paused


def test_a_crash_or_a_missing_secret_stops_no_other_job(desk, supervise):
    desk.fill("docs", 1)
    desk.write("crash", "")
    desk.write("fatal.py", "import os; os._exit(7)")
    supervisor = supervise(
        job("fatal", steps='["fatal:step"]'),
        job("secret", source='type = "files", path = "${NO_SUCH_VARIABLE}"'),
        job("a"),
        folder_job("docs"),
    )
    assert "exit status 7" in supervisor.job("fatal").problem
    assert supervisor.job("secret").state == "broken"
    with pytest.raises(hr.ConfigError, match="NO_SUCH_VARIABLE"):
        supervisor.run("secret")
    assert supervisor.run("a").result(30).problems == ["the job's process died (Killed)"]
    assert supervisor.run("docs").result(30).ok
    (desk / "crash").unlink()
    assert supervisor.run("a").result(30).ok


def test_a_second_server_is_told_of_the_first(desk, supervise):
    supervise(job("a"))
    assert "another server is using" in desk.run("serve", "--port", "0", status=1).err


def test_the_command_line_works_meanwhile(desk, supervise):
    supervisor = supervise(job("a"))
    assert desk.sync()["added"] == 3
    wait_for(lambda: supervisor.job("a").report)
    with hr.Ledger().open(hr.Project().job("a")):  # as a long sync does
        answer = supervisor.run("a")
        with pytest.raises(TimeoutError):
            answer.result(1)
    assert answer.result(30).unchanged == 3


def test_a_watched_job_follows_its_folder_whatever_happens(desk, supervise):
    desk.fill("docs", 1)
    supervisor = supervise(folder_job("docs", "watch = true"))

    def appears(name):
        desk.write(f"docs/{name}", "text")
        wait_for(lambda: name in texts(desk) and supervisor.job("docs").state == "watching")

    appears("first.txt")
    appears("second.txt")
    assert supervisor.run("docs").result(30).unchanged == 3
    assert supervisor.verify("docs").result(30)[0].ok
    appears("third.txt")
    children = Path("/proc/self/task").glob("*/children")
    pids = [pid for file in children for pid in file.read_text().split()]
    [pid] = [pid for pid in pids if "server.child" in Path(f"/proc/{pid}/cmdline").read_text()]
    os.kill(int(pid), signal.SIGKILL)
    appears("fourth.txt")
    supervisor.pause("docs")
    desk.write("docs/fifth.txt", "text")
    supervisor.resume("docs")
    wait_for(lambda: "fifth.txt" in texts(desk))


def test_a_continuous_job_finds_changes(desk, supervise):
    desk.fill("docs", 1)
    bounds = "recheck = { least = 0.1, greatest = 0.5 }"
    supervisor = supervise(folder_job("docs", 'schedule = "continuous"', bounds))
    wait_for(lambda: texts(desk))
    assert supervisor.run("docs").result(30).ok
    desk.write("docs/n0.txt", "edited")
    wait_for(lambda: texts(desk) == {"n0.txt": "edited"})


def test_remembered_folders_are_watched_from_when_they_are_synced(desk, supervise):
    desk.fill("one", 1)
    desk.write("two/b.txt", "banana")
    desk.sync("one")
    supervisor = supervise()
    desk.sync("two")
    wait_for(lambda: [job.state for job in supervisor.jobs()] == ["watching"] * 2)
    desk.write("two/c.txt", "cherry")
    wait_for(lambda: desk.found("cherry") and supervisor.job("two").state == "watching")
    desk.run("forget", "two", "--purge")
    wait_for(lambda: len(supervisor.jobs()) == 1)
    assert list(hr.Ledger().jobs()) == ["one"]


def test_an_edit_is_picked_up_and_a_broken_one_refused(desk, supervise):
    supervisor = supervise(job("a"), job("old"))
    faults = {
        "not valid TOML": ["[jobs"],
        "unknown key 'shedule'": [job("a", 'shedule = "1h"')],
        "has no jobs": [],
        "notify.ops": [job("a"), '[notify.ops]\ntype = "pigeon"\n'],
    }
    for words, tables in faults.items():
        configure(desk, *tables)
        wait_for(lambda words=words: words in (supervisor.problem or ""))
    assert supervisor.run("a").result(30).added == 3
    configure(desk, job("a", source='type = "gated:Gated", count = 4'), job("b", 'schedule = "1h"'))
    wait_for(lambda: supervisor.problem is None and supervisor.job("b").report)
    assert [view.name for view in supervisor.jobs()] == ["a", "b"]
    assert supervisor.run("a").result(30).ok and "d3" in desk.texts()


def test_an_edited_module_is_picked_up(desk, supervise):
    desk.write("docs/a.txt", "text")
    supervisor = supervise(folder_job("docs", "watch = true", steps='["extract", "gated:mark"]'))
    wait_for(lambda: texts(desk) == {"a.txt": "text first"})
    code = (desk / "gated.py").read_text()
    desk.write("gated.py", code + "def (")
    wait_for(lambda: "cannot import 'gated'" in (supervisor.problem or ""))
    desk.write("gated.py", code.replace("first", "later"))
    wait_for(lambda: texts(desk) == {"a.txt": "text later"})
    assert supervisor.problem is None


def test_held_deletions_can_be_confirmed(desk, supervise):
    desk.fill("docs", 30)
    supervisor = supervise(folder_job("docs"))
    supervisor.run("docs").result(30)
    for file in (desk / "docs").iterdir():
        file.unlink()
    assert supervisor.run("docs").result(30).held == supervisor.job("docs").held == 30
    assert supervisor.run("docs", confirm_deletes=True).result(30).deleted == 30
    assert supervisor.job("docs").held == 0


def test_a_job_that_reads_a_collection_follows_the_job_that_stores_it(desk, supervise):
    desk.fill("docs", 1)
    storing = folder_job("docs", steps='["extract", { type = "store", collection = "kept" }]')
    source = 'type = "collection", name = "kept"'
    copies = job("copy", source=source), job("nightly", 'schedule = "@yearly"', source=source)
    supervisor = supervise(storing, *copies)
    supervisor.run("docs")
    wait_for(lambda: supervisor.job("copy").report)
    assert supervisor.job("copy").report.added == 1
    (desk / "docs/n0.txt").rename(desk / "docs/moved.txt")
    supervisor.run("docs")
    wait_for(lambda: desk.sql("SELECT id FROM documents WHERE job = 'copy'") == [("moved.txt",)])
    assert supervisor.job("nightly").report is None


def test_a_remembered_url_runs_on_request(desk, supervise):
    page = [b"<p>before"]

    def site(request):
        return (200, page[0], {"Content-Type": "text/html"}) if request.path == "/" else (404, b"")

    with Front(site) as front:
        name = desk.sync(front.url)["job"]
        supervisor, page[0] = supervise(), b"<p>afterwards"
        assert (supervisor.job(name).state, supervisor.job(name).next_run) == ("idle", None)
        assert supervisor.run(name).result(30).updated == 1
    assert desk.found("afterwards")


def test_a_resume_after_a_restart_begins_with_the_run_that_was_cut_short(desk, supervise):
    supervisor = supervise(job("a"))
    held_up(desk, supervisor)
    supervisor.pause("a")
    supervisor = supervise()
    (desk / "hold").unlink()
    supervisor.resume("a")
    wait_for(lambda: supervisor.job("a").counters.runs)


@pytest.mark.parametrize("away", ["paused", "down"])
def test_a_reader_of_a_collection_makes_up_for_changes_that_it_missed(desk, supervise, away):
    desk.fill("docs", 1)
    storing = folder_job("docs", steps='["extract", { type = "store", collection = "kept" }]')
    configure(desk, storing, job("copy", source='type = "collection", name = "kept"'))
    if away == "down":
        desk.sync("docs")
    supervisor = supervise()
    if away == "paused":
        supervisor.pause("copy")
        supervisor.run("docs").result(30)
        time.sleep(1)  # for the supervisor to see the change during the pause
        supervisor.resume("copy")
    wait_for(lambda: supervisor.job("copy").report)
    assert supervise().job("copy").state == "idle"


def set_clock(monkeypatch, seconds):
    """Only the supervisor's process is affected."""
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 + seconds)


def test_a_clock_that_was_far_ahead_holds_no_job_back(desk, supervise, monkeypatch):
    set_clock(monkeypatch, 365 * 86400)
    supervisor = supervise(job("a", 'schedule = "1h"'), job("b", 'schedule = "@daily"'))
    wait_for(lambda: supervisor.job("a").report)
    set_clock(monkeypatch, 0)
    waits = [view.next_run.timestamp() - time.time() for view in supervisor.jobs()]
    assert waits[0] == pytest.approx(3600, abs=60) and waits[1] <= 25 * 3600


def test_a_clock_that_is_set_back_a_little_repeats_no_run(desk, supervise, monkeypatch):
    to_midnight = -time.time() % 86400
    set_clock(monkeypatch, to_midnight - 600)
    desk.write("hold", "")
    supervisor = supervise(job("a", 'schedule = "@daily"', 'timezone = "UTC"'))
    set_clock(monkeypatch, to_midnight)
    wait_for((desk / "holding").exists)
    set_clock(monkeypatch, to_midnight - 600)
    (desk / "hold").unlink()
    wait_for(lambda: supervisor.job("a").report)
    assert supervisor.job("a").next_run.timestamp() - time.time() > 86400


def test_cancel_ends_the_programs_that_a_source_started(desk, supervise):
    desk.write("spawn", "")
    supervisor = supervise(job("a"))
    held_up(desk, supervisor)
    supervisor.cancel("a")
    wait_for(lambda: has_ended((desk / "spawn").read_text()))
