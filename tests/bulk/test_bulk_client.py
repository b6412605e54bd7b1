"""The client's calls and callbacks, and how it and the server meet."""

import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import trustme
from bulk_helper import TOKEN, notes
from project_helper import wait_for

import headrace as hr


def test_callbacks_run_in_the_response_thread(served):
    heard = []

    def hear(name):
        return lambda *what: heard.append((name, what[-1], threading.current_thread()))

    callbacks = {f"on_{name}": hear(name) for name in ("error", "status", "finished", "abort")}
    with served.start().ingesting(**callbacks) as ingester:
        wait_for(lambda: len(heard) > 1)  # unasked
        for record in ({}, *notes(3)):
            ingester.send(record)
        ingester.request_status()
        wait_for(lambda: ingester.status.added + ingester.status.queued == 3)
        assert (ingester.status.rejected, ingester.status.state) == (1, "loading")
    assert [name for name, *_ in heard if name != "status"] == ["error", "finished"]
    assert heard[-1][:2] == ("finished", ingester.status)
    assert threading.current_thread() not in {thread for *_, thread in heard}


def test_a_record_is_searchable_before_the_end(served):
    with served.start().ingesting() as ingester:
        ingester.send({"id": "a", "text": "early"})
        wait_for(lambda: ingester.status.added and hr.search("early"))


def test_a_callback_that_raises_does_not_hang_the_client(served, desk, caplog):
    def fail(*_):
        raise SystemExit("from a callback")

    callbacks = dict.fromkeys(["on_error", "on_status", "on_finished"], fail)
    status = served.start().push(*[{}] * 1500, *notes(5), **callbacks)
    assert (status.added, status.rejected) == (5, 1500) and "from a callback" in caplog.text


def test_a_callback_may_send_but_not_end(served, desk):
    outcomes = []

    def mend(record, reason):
        ingester.send({"id": "mended"} | record)
        with pytest.raises(hr.ConfigError, match="would wait for the callback") as refusal:
            ingester.end()
        outcomes.append(refusal)

    with served.start().ingesting(on_error=mend) as ingester:
        ingester.send({"text": "no id"})
        wait_for(lambda: outcomes)
    assert desk.texts() == {"mended": "no id"}


def test_calls_out_of_order_are_explained(served, desk):
    ingester = served.start().ingester()
    for call in (ingester.end, ingester.cancel, ingester.request_status):
        with pytest.raises(hr.ConfigError, match=r"call begin\(\) first"):
            call()
    with pytest.raises(hr.ConfigError, match=r"call begin\(\) first"):
        ingester.send({"id": "a"})
    ingester.begin()
    with pytest.raises(hr.ConfigError, match="called already"):
        ingester.begin()
    with pytest.raises(hr.ConfigError, match="a Document or a dict, not str"):
        ingester.send("a")
    with pytest.raises(hr.ConfigError, match="needs a transaction"):
        ingester.commit()
    ingester.end()
    for call in (ingester.end, lambda: ingester.send({"id": "a"})):
        with pytest.raises(hr.ConfigError, match="after the ingest had ended"):
            call()
    with ingester:
        ingester.send({"id": "again"})
    assert list(desk.texts()) == ["again"]


def test_a_wrong_token_job_or_port_is_named(served):
    served.start()
    with pytest.raises(hr.ConfigError, match="the token is wrong"):
        served.push(token="a-guess", job="no such job")
    with pytest.raises(hr.ConfigError, match="did you mean 'load'"):
        served.push(job="laod")
    served.stop()
    with pytest.raises(hr.Unavailable, match="is `headrace serve` there"):
        served.push()


def test_without_a_token_the_server_makes_a_private_one(served, desk, monkeypatch):
    monkeypatch.delenv("HEADRACE_TOKEN")
    served.start().stop()
    token = (file := desk / ".headrace/token").read_text()
    assert file.stat().st_mode & 0o077 == 0 and len(token) > 32
    with pytest.raises(hr.ConfigError, match="set HEADRACE_TOKEN"):
        served.start().push()
    with pytest.raises(hr.ConfigError, match="the token is wrong"):
        served.push(token=TOKEN)
    assert served.push({"id": "a"}, token=token).added == 1
    assert token.strip() not in served.log


def test_tls(served, desk):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(desk / "pem")
    authority.configure_trust(trusting := ssl.create_default_context())
    served.start("--tls-cert", "pem")
    assert served.url.startswith("headraces://")
    with pytest.raises(hr.Unavailable, match="certificate verify failed"):
        served.push(tls=True)
    with pytest.raises(hr.Unavailable, match="without TLS"):
        served.push()
    records = [*notes(3000, text="x " * 1000), *[{"id": "x" * 5000}] * 500]  # both ways at once
    assert served.push(*records, tls=trusting).added == 3000 and len(served.errors) == 500


def test_serve_refuses_what_is_unsafe_or_useless(served, desk):
    assert "no job to serve" in desk.run("serve", status=2).err
    served.start()
    port = ("--bulk-port", "0")
    assert "unencrypted" in desk.run("serve", "--host", "0.0.0.0", *port, status=2).err
    assert "in PEM" in desk.run("serve", "--tls-cert", "headrace.toml", *port, status=2).err
    assert "another host or port" in desk.run("serve", "--bulk-port", served.port, status=1).err
    assert "another server is using" in desk.run("serve", *port, status=1).err


def test_a_silent_server_times_out(served):
    aborts = []
    ingester = served.start().ingester(timeout=1, on_abort=aborts.append)
    ingester.begin()
    served.process.send_signal(signal.SIGSTOP)
    with pytest.raises(hr.Unavailable, match="no word from it for 1 s"):
        while True:
            ingester.send({"id": "a", "text": "x" * 100_000})
    wait_for(lambda: len(aborts) == 1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        served.port = mute.getsockname()[1]
        with pytest.raises(hr.Unavailable, match=r"no answer within 0\.2 s"):
            served.push(timeout=0.2)


def test_the_manuals_examples_run(served, desk):
    page = (Path(__file__).parents[2] / "docs/bulk.md").read_text()
    desk.write("headrace.toml", re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    served.start()
    code = code.replace("7391", str(served.port)).replace("(job=", f"(port={served.port}, job=")
    subprocess.run([sys.executable, "-c", code], check=True)
