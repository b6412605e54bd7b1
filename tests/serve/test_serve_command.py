"""`headrace serve` as a whole process."""

import json
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import pytest
from bulk_helper import TOKEN, notes
from http_helper import Front
from project_helper import COMMAND, wait_for
from server_helper import PLUGINS, configure, has_ended, job, scans, texts

import headrace as hr

BACKUP = Path(__file__).parents[2] / "examples" / "backup.py"
PUSH = 'type = "push"'
TWO_HALVES = """
import os, time
from pathlib import Path
import headrace as hr

class Halves(hr.Source):
    def scan(self, checkpoint):
        Path("pid").write_text(str(os.getpid()))
        for n in range(500):
            yield hr.Document(f"early{n}", text="word", version="1")
        n = 0
        while not os.path.exists("restored"):
            name = "early" if os.path.exists("hold") else "late"
            yield hr.Document(f"{name}{500 + n}", text="word", version="1")
            n += 1
            time.sleep(0.001)
"""


def events(served):
    return [json.loads(line) for line in served.log.split("\n")[:-1]]


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_stopping_leaves_no_process_and_the_next_start_goes_on(desk, served, how, status):
    configure(desk, job("a", 'schedule = "1h"'))
    desk.write("hold", "")
    desk.write("deaf", "")
    served.start()
    wait_for((desk / "holding").exists)
    assert served.stop(how) == status
    wait_for(lambda: has_ended(scans(desk)[0][1]))
    (desk / "hold").unlink()
    served.start()
    wait_for(lambda: any(event.get("ok") for event in events(served)))
    assert len(desk.texts()) == 3


def test_a_killed_server_leaves_no_run_that_is_stuck_in_native_code(desk, served):
    configure(desk, job("a", 'schedule = "1h"'))
    for switch in ("deaf", "spawn", "native"):
        desk.write(switch, "")
    served.start()
    wait_for((desk / "holding").exists)
    served.crash()
    wait_for(lambda: has_ended(scans(desk)[0][1]) and has_ended((desk / "spawn").read_text()))


def test_the_log_is_json_lines_without_secrets(desk, served, monkeypatch):
    monkeypatch.setenv("PASSWORD", "open-sesame")
    steps = '[{ type = "gated:mark", password = "${PASSWORD}" }]'
    configure(desk, job("a", 'schedule = "1h"', steps=steps))
    desk.write("down", "")
    served.start()
    wait_for(lambda: {"run", "output"} <= {event["event"] for event in events(served)})
    by_kind = {event["event"]: event for event in events(served)}
    assert by_kind["output"]["message"] == "a: using ***"
    assert by_kind["run"]["problems"] == ["the listing broke off: it is down for ***"]
    assert by_kind["run"]["level"] == "warning"
    assert "sesame" not in served.log and "login" not in served.log


def test_push_jobs_are_added_edited_and_removed_while_serving(desk, served):
    configure(desk, job("a"))
    assert served.start().url.startswith("http://")  # and no bulk port
    configure(desk, job("a"), job("load", source=PUSH, steps='["gated:mark"]'))
    served.port = json.loads(served.process.stdout.readline())["port"]
    with served.ingester() as ingester:
        ingester.send({"id": "n", "text": "note"})
        ingester.request_status()
        wait_for(served.stored)
        desk.write("gated.py", PLUGINS.replace("first", "later"))
        wait_for(lambda: served.log.count('"reloaded"') == 2)
        ingester.send({"id": "m", "text": "more"})
        assert ingester.end().added == 2
    assert desk.texts() == {"n": "note later", "m": "more later"}
    configure(desk, job("a"))
    wait_for(lambda: served.log.count('"reloaded"') == 3)
    with pytest.raises(hr.ConfigError, match="no push job 'load'"):
        served.push(*notes(1))


def test_a_paused_push_job_stores_records_for_later(desk, served):
    served.configure()
    desk.write(".headrace/serve.json", '{"paused": ["load"]}')
    with pytest.raises(hr.Unavailable, match=r"stored, but not all .* the job is paused"):
        served.start().push(*notes(3))
    served.stop()
    desk.write(".headrace/serve.json", "{")
    assert "serve.json is damaged" in desk.run("serve", "--port", "0", status=2).err
    (desk / ".headrace/serve.json").unlink()
    served.start().push(*notes(1, start=3))
    assert len(desk.texts()) == 4


def test_cancel_stops_the_loading_of_pushed_records(desk, served):
    configure(desk, job("load", source=PUSH, steps='["gated:slow"]'))
    desk.write("hold", "")
    site = json.loads(served.start().process.stdout.readline())["url"]

    def command(name):
        url, headers = f"{site}api/jobs/load/{name}", {"Authorization": f"Bearer {TOKEN}"}
        urllib.request.urlopen(urllib.request.Request(url, b"", headers)).close()

    with served.ingester() as ingester:
        ingester.send({"id": "first", "text": "first"})
        ingester.request_status()
        wait_for((desk / "holding").exists)
        command("cancel")
        (desk / "hold").unlink()
        ingester.send({"id": "second", "text": "second"})
        with pytest.raises(hr.Unavailable, match=r"stored, but not all .* was cancelled"):
            ingester.end()
    assert "second" not in desk.texts()
    command("resume")
    wait_for(lambda: len(desk.texts()) == 2)


def first_log(*command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        lines = []
        while (line := process.stderr.readline()) and "Serving 1 job" not in line:
            lines.append(line)
        process.terminate()
        return "".join(lines), process.wait(30)


def test_a_taken_port_is_passed_over_unless_it_was_asked_for(desk):
    configure(desk, job("a"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        program = (
            f"import sys, headrace.cli.serve as serve; serve.HTTP_PORT = {port}; "
            "sys.exit(sys.modules['headrace.cli'].main(['serve']))"
        )
        log, status = first_log(sys.executable, "-c", program)
        assert f"Port {port} is taken" in log and "#login=" in log and status == 0
        log, status = first_log(*COMMAND, "serve", "--port", str(port))
        assert "another host or port" in log and status == 1


@pytest.mark.parametrize(("options", "expected"), [([], 0), (["--port", "0"], 2)])
def test_without_the_extra(desk, options, expected):
    configure(desk, job("a"))
    program = (
        "import sys, headrace.cli.serve as serve; serve.HTTP_PORT = 0; "
        "sys.modules['litestar'] = None; sys.exit(sys.modules['headrace.cli'].main())"
    )
    log, status = first_log(sys.executable, "-c", program, "serve", *options)
    assert "pip install 'headrace[serve]'" in log and status == expected


@pytest.mark.parametrize("outputs_survive", [True, False])
def test_a_backup_taken_while_records_arrive_restores_exactly(desk, served, outputs_survive):
    desk.fill("docs", 5)
    folder = '[jobs.docs]\nsource = { type = "files", path = "docs" }\noutputs = ["table"]\n'
    served.configure(above=folder.replace('"table"', '"index"'))
    desk.sync("docs")
    served.start().push(*notes(200, start=100, text="early"))
    enough = threading.Event()

    def keep_pushing():
        for start in range(1000, 1_000_000, 20):
            served.push(*notes(20, start=start))
            if enough.is_set():
                return

    (pusher := threading.Thread(target=keep_pushing)).start()
    wait_for(lambda: len(desk.texts()) > 200)
    subprocess.run([sys.executable, BACKUP, ".headrace", "copy"], check=True)
    enough.set()
    pusher.join()
    served.push({"id": "late", "text": "late"}, {"id": "n100", "text": "overwritten"})
    assert served.stop() == 0
    (desk / "docs/n0.txt").unlink()

    (desk / ".headrace").rename(desk / "lost")
    (desk / "copy").rename(desk / ".headrace")
    for file in () if outputs_survive else desk.path.glob("out.db*"):
        file.unlink()
    desk.run("sync", "--full")
    desk.run("verify")
    kept = {id: doc.text for id, doc in served.stored().items()}
    assert desk.texts() == kept and len(kept) > 200
    assert kept["n100"] == "early number100" and "late" not in kept
    assert len(desk.found("early", "--limit", "500")) == 200
    assert desk.found("note", "--job", "docs") == [f"n{n}.txt" for n in range(1, 5)]
    assert served.start().push({"id": "after", "text": "after"}).added == 1
    assert "after" in desk.texts()


def test_a_backup_taken_in_a_sync_that_never_ended_restores_exactly(desk, served):
    configure(desk, job("a", 'schedule = "1h"', source='type = "two:Halves"'))
    desk.write("two.py", TWO_HALVES)
    desk.write("hold", "")
    served.start()
    wait_for(lambda: texts(desk))
    subprocess.run([sys.executable, BACKUP, ".headrace", "copy"], check=True)
    (desk / "hold").unlink()
    wait_for(lambda: any(id.startswith("late") for id in texts(desk)))
    served.crash()
    wait_for(lambda: has_ended((desk / "pid").read_text()))
    desk.write("restored", "")
    (desk / ".headrace").rename(desk / "lost")
    (desk / "copy").rename(desk / ".headrace")
    desk.run("sync", "--full", "--confirm-deletes")
    subprocess.run([*COMMAND, "verify", "--repair"])  # its status is 1 if there was work to do
    desk.run("verify")
    assert not any(id.startswith("late") for id in desk.texts())


def test_a_backup_keeps_what_a_crawl_remembers(desk):
    def site(request):
        return (
            (200, b"<p>page", {"Content-Type": "text/html"}) if request.path == "/" else (404, b"")
        )

    with Front(site) as front:
        desk.sync(front.url, "--state", "state")
    subprocess.run([sys.executable, BACKUP, "state", "copy"], check=True)
    [memory] = (desk / "state").rglob("web.db")
    assert (desk / "copy" / memory.relative_to(desk / "state")).exists()


def test_a_backup_keeps_archived_products(desk):
    desk.write("drop/a.txt", "apricot")
    places = 'path = "drop", archive = ".headrace/archive"'
    source = f'type = "staging", {places}, metadata = [], success = ["delete"]'
    configure(desk, job("drop", source=source, steps='["extract"]'))
    wait_for(lambda: desk.sync()["added"])
    subprocess.run([sys.executable, BACKUP, ".headrace", "copy"], check=True)
    (desk / ".headrace").rename(desk / "lost")
    (desk / "copy").rename(desk / ".headrace")
    desk.sql("DROP TABLE documents")
    desk.run("sync", "--full")
    desk.run("verify")
    assert list(desk.texts().values()) == ["apricot"] and not (desk / "drop/a.txt").exists()
