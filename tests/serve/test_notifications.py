import socketserver
import time

from http_helper import Front
from project_helper import wait_for
from server_helper import configure, folder_job, job
from staging_helper import running

import headrace as hr
from headrace.server.supervisor import Supervisor


def webhook(front):
    return f'[notify.chat]\ntype = "webhook"\nurl = "{front.url}/hook"\ntoken = "the-hook-token"\n'


def heard(front):
    return [(told["job"], told["failing"], told["held"]) for told in map(_body, front.requests)]


def _body(request):
    assert request.headers["authorization"] == "Bearer the-hook-token"
    return request.json()


def test_each_change_is_told_once_even_across_a_restart(desk, supervise):
    desk.write("down", "")
    desk.fill("docs", 30)
    with Front(lambda request: (200, {})) as front:
        supervisor = supervise(webhook(front), job("a", 'schedule = "0.01s"'), folder_job("docs"))
        wait_for(lambda: front.requests and supervisor.job("a").counters.runs >= 5)
        assert "it is down" in front.requests[0].json()["text"]
        supervisor = supervise()
        supervisor.run("docs").result(30)
        for file in (desk / "docs").iterdir():
            file.unlink()
        supervisor.run("docs").result(30)
        wait_for(lambda: len(front.requests) == 2)
        (desk / "down").unlink()
        wait_for(lambda: len(front.requests) == 3)
    assert heard(front) == [("a", True, False), ("docs", False, True), ("a", False, False)]


def test_a_webhook_that_is_down_hears_later_and_delays_no_mail(desk, supervise):
    lines, statuses = [], [200, 503]

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            answers, in_body = {"data": b"354", "quit": b"221"}, False
            for line in (line.decode().rstrip() for line in self.rfile):
                lines.append(line)
                if not in_body or line == ".":
                    in_body = line == "data"
                    self.wfile.write(answers.get(line.lower(), b"250") + b"\r\n")

    desk.write("down", "")
    with (
        Front(lambda request: (statuses.pop(), {})) as front,
        running(socketserver.TCPServer(("127.0.0.1", 0), Smtp)) as url,
    ):
        mail = f'type = "mail"\nhost = "{url.split("/")[2]}"\nsender = "a@b.org"\nto = "c@b.org"\n'
        supervise(webhook(front), f"[notify.ops]\n{mail}", job("a", 'schedule = "1h"'))
        wait_for(lambda: len(front.requests) == 2 and "." in lines)
    assert heard(front) == [("a", True, False)] * 2
    assert lines.count("data") == 1 and "a is failing" in " ".join(lines)


def test_a_recovery_while_the_server_was_down_is_told(desk, supervise):
    desk.write("down", "")
    with Front(lambda request: (200, {})) as front:
        configure(desk, webhook(front), job("a"))
        with Supervisor(hr.Project()) as supervisor:
            supervisor.run("a")
            wait_for((desk / ".headrace/serve.json").exists)
        (desk / "down").unlink()
        desk.sync()
        supervise()
        wait_for(lambda: len(front.requests) == 2)
    assert heard(front) == [("a", True, False), ("a", False, False)]


def test_a_restart_is_no_recovery(desk, supervise):
    with Front(lambda request: (200, {})) as front:
        supervisor = supervise(webhook(front), job("a"))
        supervisor.run("a").result(30)
        desk.write("crash", "")  # which leaves no report in the ledger
        supervisor.run("a")
        wait_for((desk / ".headrace/serve.json").exists)
        supervise()
        time.sleep(1.5)
    assert heard(front) == [("a", True, False)]


def test_a_job_that_fails_for_a_damaged_ledger_is_told_of(desk, supervise):
    with Front(lambda request: (200, {})) as front:
        supervisor = supervise(webhook(front), job("a"))
        desk.write(".headrace/ledger.db", "rubbish" * 1000)
        assert not supervisor.run("a").result(30).ok
        wait_for(lambda: front.requests)
    assert heard(front) == [("a", True, False)]


def test_a_token_with_a_line_break_stays_out_of_the_log(desk, supervise, monkeypatch, caplog):
    monkeypatch.setenv("HOOK", "the-hook-token\n")
    desk.write("down", "")
    with Front(lambda request: (200, {})) as front:
        supervise(webhook(front).replace("the-hook-token", "${HOOK}"), job("a", 'schedule = "1h"'))
        wait_for(lambda: front.requests or "Cannot tell" in caplog.text)
    assert "the-hook-token" not in caplog.text and heard(front) == [("a", True, False)]
