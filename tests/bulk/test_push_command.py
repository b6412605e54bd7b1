"""`headrace push`, against a real server."""

import json
import os
import pty
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
import trustme
from project_helper import COMMAND, wait_for

import headrace as hr


@pytest.fixture
def push(served, desk):
    served.start()
    return lambda *words, **expected: desk.run("push", *words, "--to", served.url, **expected)


def test_a_spreadsheet_loads(push, served, desk):
    table = 'Menu;;;\r\n;;;\r\nSKU;ID;Title;Unit Price\r\n007;x;"Café; crème";3,50\r\n8;;Thé;\r\n'
    (desk / "menu.csv").write_bytes(table.encode("cp1252"))
    assert push("menu.csv", "--id", "Sku").out == "load: 2 added\n"
    assert {id: (doc.title, doc.fields) for id, doc in served.stored().items()} == {
        "007": ("Café; crème", {"sku": "007", "id": "x", "unit_price": "3,50"}),
        "8": ("Thé", {"sku": "8"}),
    }
    assert desk.found("creme") == ["007"]
    assert desk.run("search", "--json", "crmee").err.endswith("Did you mean: crème\n")


def test_json_lines_come_from_standard_input_with_their_types(served, desk):
    row = {"productId": 7, "text": "tea", "price": 4.5, "tags": ["a"], "size": {"grams": 50}}
    command = [*COMMAND, "push", "-", "--to", served.start().url, "--id", "productId", "--json"]
    done = subprocess.run(command, input=json.dumps(row), capture_output=True, text=True)
    counts = {"job": "load", "added": 1, "queued": 0, "rejected": 0, "skipped": 0}
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (0, counts, "")
    doc = served.stored()["7"]
    assert doc.fields | {"text": doc.text} == row


def test_bad_rows_are_named_and_the_rest_load(served, desk):
    desk.write("picky.py", "def step(doc):\n    assert doc.id != 'f', 'not f'\n    return doc")
    served.configure('steps = ["picky:step"]')
    rows = ["id,text,mode", "a,fine", ",no id", 'b,"open', "c,too,many,cells", "x" * 5000]
    desk.write("rows.csv", "\n".join([*rows, "d,x,shuffle", "f,fails", "z,fine"]))
    outcome = desk.run("push", "rows.csv", "--to", served.start().url, "--json", status=1)
    named = sorted(line.split()[1].rstrip(":") for line in outcome.err.splitlines())
    assert (named, outcome.line["rejected"]) == (list("345678"), 6)
    assert desk.texts() == {"a": "fine", "z": "fine"}


def test_modes(push, served, desk):
    desk.write("all.csv", "id,text,price\na,tea,1\nb,coffee,2\n")
    desk.write("some", "id,text,price\na,,5\n")
    desk.write("gone.txt", "id\nb\n")
    push("all.csv")
    push("some", "--mode", "partial")
    assert push("gone.txt", "--mode", "delete", "--format", "csv").out == "load: 1 deleted\n"
    assert (desk.texts(), served.stored()["a"].fields) == ({"a": "tea"}, {"price": "5"})


def test_transactions(push, desk):
    for name in "abc":
        desk.write(name, f"id,text\n{name},word\n")
    desk.write("wrong", "sku,text\n1,word\n")
    assert "--transaction spring --commit" in push("a", "--transaction", "spring").err
    assert "no column 'id'" in push("wrong", "--transaction", "spring", status=1).err
    push("b", "--transaction", "autumn")
    push("c", "--transaction")
    assert desk.found("word") == ["c"]
    assert push("--transaction", "autumn", "--rollback").out == "load: rolled back\n"
    push("--transaction", "autumn", "--commit", status=2)
    push("--transaction", "spring", "--commit")
    assert "nothing to roll back" in push("--transaction", "spring", "--rollback").out
    assert desk.found("word") == ["a", "c"]


def test_the_index_is_merged_and_its_words_written_out(push, desk):
    for name in "ab":
        push(desk.write(name, f"id,text\n{name},word\n"))
    push("--final-merge", "--update-spelling")
    index = desk / ".headrace/index"
    assert len(list(index.glob("*.term"))) == 1
    assert "word" in [path.read_text() for path in index.glob("spelling/*")]


def test_tls_and_the_state_folders_token(served, desk, monkeypatch):
    monkeypatch.delenv("HEADRACE_TOKEN")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(desk / "pem")
    authority.cert_pem.write_to_path(desk / "ca")
    words = "push", desk.write("a.csv", "id\na"), "--to", served.start("--tls-cert", "pem").url
    assert "certificate verify failed" in desk.run(*words, status=1).err
    assert "HEADRACE_TOKEN" in desk.run(*words, "--state", "elsewhere", status=2).err
    assert desk.run(*words, "--ca", "ca").out == "load: 1 added\n"


def test_the_token_does_not_leave_the_machine_by_accident(served, desk, monkeypatch):
    monkeypatch.delenv("HEADRACE_TOKEN")
    port, connect = served.start().port, socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *_: connect(("127.0.0.1", port)))
    words = "push", desk.write("a.csv", "id\na"), "--to", "headrace://elsewhere.invalid/load"
    assert "set HEADRACE_TOKEN" in desk.run(*words, status=2).err
    monkeypatch.setenv("HEADRACE_TOKEN", (desk / ".headrace/token").read_text())
    assert "with TLS?" in desk.run(*words, status=1).err
    with pytest.raises(hr.Unavailable, match="with TLS"):
        hr.BulkIngester("elsewhere.invalid", job="load").begin()
    assert desk.run(*words, "--plaintext").out == "load: 1 added\n"


def test_a_terminal_shows_progress_and_a_push_can_be_stopped(served, desk):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(OSError):
            shown.extend(os.read(screen, 1 << 16))
        return text in shown

    command = [*COMMAND, "push", "-", "--transaction", "--to", served.start().url]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal, env=environment) as push:
        push.stdin.write(b'{"id": 1}\n{"id": 2}\n')
        push.stdin.flush()
        wait_for(lambda: shows(b"2 of 2"))
        push.terminate()
        wait_for(lambda: shows(b"Stopped"))
        assert push.wait(30) == 128 + signal.SIGINT
    os.close(screen)
    os.close(terminal)
    assert not served.push().added and not served.stored()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a --to localhost/load", "headrace://HOST:PORT/JOB"),
        ("a --to headrace://localhost:port/load", "headrace://HOST:PORT/JOB"),
        ("a --to headrace://localhost", "headrace://HOST:PORT/JOB"),
        ("a --to headrace://secret@localhost/load", "HEADRACE_TOKEN"),
        ("a --to headrace://localhost/load --ca a", "write headraces://"),
        ("a --to headraces://localhost/load --ca a", "in PEM"),
        ("missing --to headrace://localhost/load", "cannot read missing"),
        ("--to headrace://localhost/load", "name a FILE"),
        ("a --to headrace://localhost/load --commit", "need --transaction"),
        ("--to headrace://localhost/load --transaction --commit", "need --transaction NAME"),
        ("--transaction a --to headrace://localhost/load", "put FILE before --transaction"),
        ("a --to headrace://localhost/load --transaction t --final-merge", "with --commit"),
        ("a --to headrace://localhost/load --transaction t --rollback", "takes neither"),
    ],
)
def test_wrong_usage_is_named(desk, words, message, monkeypatch):
    monkeypatch.delenv("HEADRACE_TOKEN", raising=False)  # so that nothing ever connects
    desk.write("a", "id\n1")
    assert message in desk.run("push", *words.split(), status=2).err
