"""Nothing of a transaction shows before its commit, and nothing after its failure."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from bulk_helper import notes
from project_helper import wait_for

import headrace as hr
from headrace.ledger import locked

BEFORE = {"a": "old", "b": "doomed"}
CHANGES = [{"id": "a", "text": "new"}, {"id": "b", "mode": "delete"}, *notes(2500)]


@pytest.fixture(autouse=True)
def filled(served):
    served.start().push(*({"id": id, "text": text} for id, text in BEFORE.items()))


def unchanged(served):
    served.push()  # waits for whatever the server might still deliver
    stored = {id: doc.text for id, doc in served.stored().items()}
    return served.desk.texts() == stored == BEFORE and not hr.search("new number1")


def half_way(served, transaction):
    ingester = served.ingester(transaction=transaction)
    ingester.begin()
    for record in CHANGES:
        ingester.send(record)
    wait_for(lambda: ingester.status.queued == len(CHANGES))
    return ingester


def test_one_transaction_spans_ingests_and_restarts(served, desk):
    status = served.push(*CHANGES, transaction="t")
    assert (status.added, status.queued) == (0, len(CHANGES)) and unchanged(served)
    served.crash()
    served.start().push({"id": "a", "n": 1, "mode": "partial"}, transaction="t")
    assert unchanged(served)
    assert served.push(transaction="t", finish="commit").added == len(CHANGES) + 1
    assert len(desk.texts()) == 2501 and hr.search("new")[0].fields == {"n": 1}
    with pytest.raises(hr.ConfigError, match="no transaction 't'; it may have been committed"):
        served.push(transaction="t", finish="commit")


def test_an_unnamed_transaction_commits_at_its_end(served, desk):
    ingester = half_way(served, True)
    assert unchanged(served)
    assert ingester.end().added == len(CHANGES) and desk.texts()["a"] == "new"


def test_a_rollback_discards_every_ingest_and_frees_the_name(served, desk):
    served.push(*CHANGES, transaction="t")
    other = half_way(served, "t")
    assert served.push(*notes(3), transaction="t", finish="rollback").state == "cancelled"
    with pytest.raises(hr.ConfigError, match="has been rolled back"):
        other.commit()
    assert unchanged(served)
    served.push({"id": "c"}, transaction="t", finish="commit")
    assert sorted(desk.texts()) == ["a", "b", "c"]


def cancelled(served, transaction):
    half_way(served, transaction).cancel()


def raised(served, transaction):
    with pytest.raises(KeyError), served.ingester(transaction=transaction) as ingester:
        ingester.send(CHANGES[0])
        raise KeyError


def client_died(served, transaction):
    program = f"""if True:
        import os, headrace as hr
        address = "127.0.0.1", {served.port}
        ingester = hr.BulkIngester(*address, job="load", transaction={transaction!r})
        ingester.begin()
        ingester.send({CHANGES[0]})
        while not ingester.status.queued:
            pass
        os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9


def server_died(served, transaction):
    ingester = half_way(served, transaction)
    served.crash()
    with pytest.raises(hr.Unavailable, match="lost the connection"):
        ingester.commit()
    served.start()


@pytest.mark.parametrize("mishap", [cancelled, raised, client_died, server_died])
def test_a_mishap_leaves_the_data_as_it_was(served, desk, mishap):
    mishap(served, True)
    served.push(*notes(5), transaction="t")
    mishap(served, "t")
    assert unchanged(served)
    with pytest.raises(hr.ConfigError, match="'t' is broken"):  # or half of it would go in
        served.push(transaction="t", finish="commit")
    assert unchanged(served)
    served.push(transaction="t", finish="rollback")
    served.push(*CHANGES, transaction="t", finish="commit")
    assert len(desk.texts()) == 2501


def test_a_commit_does_not_cut_off_another_ingest(served, desk):
    other = half_way(served, "t")
    with pytest.raises(hr.ConfigError, match="still open"):
        served.push({"id": "c"}, transaction="t", finish="commit")
    assert unchanged(served)
    other.commit()
    assert len(desk.texts()) == 2502


def test_a_client_that_loses_the_server_after_its_commit_is_told_so(served, desk):
    with locked(desk / ".headrace", "collection 'load'", wait=True):  # so that nothing is delivered
        crash = lambda status: status.state == "finishing" and served.crash()  # noqa: E731
        with pytest.raises(hr.Unavailable, match="the transaction is committed"):
            served.push({"id": "c"}, transaction=True, on_status=crash)
    served.start().push()
    assert "c" in desk.texts()


def test_a_commit_without_an_answer_is_not_called_a_failure(served):
    ingester = served.ingester(transaction=True, timeout=1)
    ingester.begin()
    served.process.send_signal(signal.SIGSTOP)
    with pytest.raises(hr.Unavailable, match="may have been committed"):
        ingester.end()


def test_a_rollback_says_whether_there_was_anything_to_discard(served):
    served.push({"id": "c"}, transaction="t", finish="commit")
    assert served.push(transaction="t", finish="rollback").state == "finished"


def test_a_forgotten_transaction_gives_its_space_back(served, desk):
    served.push({"id": "big", "noise": os.urandom(4 << 20)}, transaction="t")
    served.stop()
    with closing(sqlite3.connect(store := desk / ".headrace/store.db")) as database, database:
        database.execute("UPDATE transactions SET used = used - 8 * 24 * 3600")
    served.start()
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("SELECT total(length(data)) FROM batches").fetchone()[0] < 1000
