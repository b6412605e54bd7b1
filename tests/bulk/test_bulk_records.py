"""What is pushed arrives whole, and goes through the job like anything else."""

import json
import os
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from bulk_helper import notes
from project_helper import counts, wait_for

import headrace as hr

STEPS = """
    import os
    import headrace as hr

    def picky(doc):
        with open("calls", "a") as calls:
            print(doc.id, file=calls)
        if "poison" in doc.text and not os.path.exists("antidote"):
            raise ValueError("no poison, please")
        return None if "spam" in doc.text else doc

    def shout(doc):
        doc.text = doc.text.upper()
        return doc
"""


def test_records_are_searchable_when_end_returns(served, desk):
    status = served.start().push(*notes(3000), hr.Document("doc", "green tea", title="Tea"))
    assert (status.added, status.queued, status.rejected, status.state) == (3001, 0, 0, "finished")
    assert desk.found("number2999") == ["n2999"] and hr.search("green")[0].title == "Tea"
    assert len(desk.texts()) == len(served.stored()) == 3001


def test_values_keep_their_types(served, desk):
    fields = {
        "text_": "né \U0001f375",
        "whole": 2**70,
        "float": 1.5,
        "yes": True,
        "day": date(2024, 2, 29),
        "moment": datetime(2024, 2, 29, 12, tzinfo=UTC),
        "local": datetime(2024, 2, 29, 12),
        "time": time(23, 59, 1),
        "span": timedelta(days=2, microseconds=1),
        "price": Decimal("4.50"),
        "place": hr.Coordinates(51.5, -0.12),
        "many": [1, "two", date(2020, 1, 1)],
        "type": "a field like any other",
    }
    served.start().push({"id": 7, "text": "typed", "vector": [0.5, 2], "access": "ann"} | fields)
    doc = served.stored()["7"]
    assert doc.fields == fields and (list(doc.vector), doc.access) == ([0.5, 2], ("ann",))
    assert [type(doc.fields[name]) for name in fields] == list(map(type, fields.values()))
    assert desk.found("typed", "--where", "day=2024-02-29", "--as", "ann") == ["7"]
    assert desk.found("typed", "--as", "bob") == []
    [(row,)] = desk.sql("SELECT fields FROM documents")
    assert json.loads(row)["place"] == {"lat": 51.5, "lon": -0.12}


def test_content_is_extracted_and_parts_stay_together(served, desk):
    page = hr.Document("a", content=b"<h1>Kettles</h1>", type="text/html")
    served.start().push(page, hr.Document("a", "spout", part="appendix"))
    assert [hit.part for word in ("kettles", "spout") for hit in hr.search(word)] == [
        "",
        "appendix",
    ]


def test_updates_and_deletes_apply_in_order(served, desk):
    served.start().push({"id": "a", "text": "tea", "price": 4, "tags": ["x"]}, *notes(30))
    with served.ingesting() as ingester:
        ingester.send({"id": "a", "price": 5, "mode": "partial"})
        ingester.send({"id": "a", "tags": ["y", "z"]}, mode="append")
        ingester.send(hr.Document("a", fields={"tags": "x"}, mode="remove"))
        ingester.send({"id": "b", "text": "brief"})
        ingester.delete("b")
        ingester.delete("never there")
        for note in notes(30):  # most of the job, and yet no deletion is held
            ingester.delete(note["id"])
        ingester.send({"id": "n0", "text": "back", "mode": "bus"}, mode="replace")
    assert desk.texts() == {"a": "tea", "n0": "back"} and not served.errors
    assert hr.search("tea")[0].fields == {"price": 5, "tags": ["y", "z"]}
    assert hr.search("back")[0].fields == {"mode": "bus"}


def test_an_unchanged_record_writes_nothing(served, desk):
    desk.write("my_steps.py", STEPS)
    served.configure('steps = ["my_steps:picky"]')
    served.start().push(*notes(5))
    desk.sql("UPDATE documents SET text = 'untouched'")
    served.push(*notes(4), {"id": "n4", "text": "new"})
    assert sorted(desk.texts().values()) == ["new", *["untouched"] * 4]
    assert len((desk / "calls").read_text().split()) == 6


def test_reset_and_new_steps_need_no_second_push(served, desk):
    desk.write("my_steps.py", STEPS)
    served.start().push(*notes(3))
    assert served.stop() == 0
    desk.sql("DELETE FROM documents")
    desk.run("reset", "table")
    assert counts(desk.sync()) == {"updated": 3} and len(desk.texts()) == 3
    served.configure('steps = ["my_steps:shout"]')
    served.start().push()
    assert desk.texts()["n1"] == "NOTE NUMBER1"


def test_the_command_line_works_beside_an_idle_server(served, desk):
    served.start().push(*notes(3))
    hr.Collection("load").delete("n0")
    hr.Collection("load").update([hr.Document("n1", "by hand")])
    wait_for(lambda: "in use" not in str(_synced(desk)))
    assert desk.texts() == {"n1": "by hand", "n2": "note number2"}
    served.push(*notes(1, 5))
    assert sorted(desk.texts()) == ["n1", "n2", "n5"]


def _synced(desk):
    try:
        return hr.Project().job("load").sync()
    except hr.Unavailable as error:
        return error


def test_a_lost_store_does_not_empty_the_outputs(served, desk):
    served.start().push(*notes(30))
    served.stop()
    for file in (desk / ".headrace").glob("store.db*"):
        file.unlink()
    served.start().push({"id": "new"})
    assert len(desk.texts()) == 31 and "held" in served.log


def test_deleted_records_leave_the_state_folder(served, desk):
    noise = os.urandom(2 << 20).hex()
    served.configure(outputs='["table"]')
    served.start().push({"id": "a", "text": noise}, {"id": "a", "mode": "delete"})
    wait_for(lambda: "in use" not in str(_synced(desk)))
    served.stop()
    assert sum(file.stat().st_size for file in (desk / ".headrace").glob("store.db*")) < 1 << 20


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"text": "no id"}, "it has no id"),
        ({"id": ""}, "its id is empty"),
        ({"id": 1.5}, "its id must be text or an integer"),
        ({"id": "x" * 5000}, "length <= 4096 - at `id`"),
        ({"id": "x", "mode": "patial"}, "did you mean 'partial'?"),
        ({"id": "x", "text": ["a"]}, "must be text, not list"),
        ({"id": "x", "field": object()}, "a field holds a object"),
        ({"id": "x", "vector": [float("inf")]}, "NaN or infinity"),
        ({"id": "x", "vector": "1, 2"}, "its vector must be a list of numbers"),
        ({"id": "x", "access": {"ann": False}}, "a list of principals"),
        ({"id": "x" * 5000, "fields": {"id": 1, "url": "a field"}}, "length <= 4096"),
        ({"id": "x", "deep": json.loads("[" * 40 + "]" * 40)}, "nested more than 32 deep"),
    ],
)
def test_a_bad_record_is_named_and_the_rest_load(served, desk, record, reason):
    with served.start().ingesting() as ingester:
        ingester.send({"id": "before"})
        ingester.send(record, origin="line 2")
        ingester.send({"id": "after"})
    [(returned, said)] = served.errors
    assert returned == record and said.startswith("line 2: ") and reason in said
    assert (ingester.status.added, ingester.status.rejected) == (2, 1)
    assert sorted(desk.texts()) == ["after", "before"]


def test_an_oversized_record_is_refused_and_odd_text_is_kept(served, desk):
    odd = {"id": "a\0b", "text": "half \ud83d an emoji", "name": "\udc80"}
    served.start().push({"id": "big", "text": "x" * (65 << 20)}, odd)
    assert [reason for _, reason in served.errors] == ["it is larger than 64 MiB"]
    assert served.stored()["a\0b"].fields == {"name": "\udc80"} and len(hr.search("emoji")) == 1


def test_without_on_error_a_rejection_is_raised_at_the_end(served, desk):
    with pytest.raises(hr.HeadraceError, match=r"1 of its records were rejected.*it has no id"):
        served.start().push({}, {"id": "good"}, on_error=None)
    assert list(desk.texts()) == ["good"]


def test_a_record_that_fails_in_a_step_is_reported_kept_and_tried_again(served, desk):
    desk.write("my_steps.py", STEPS)
    served.configure('steps = ["my_steps:picky"]')
    bad = hr.Document("bad", "poison", fields={"n": 1})
    status = served.start().push(bad, {"id": "junk", "text": "spam"}, {"id": "good"})
    assert served.errors == [(bad, "picky: ValueError: no poison, please")]
    assert (status.added, status.rejected, status.skipped) == (2, 1, 1)
    for note in notes(5):
        served.push(note)
    assert (desk / "calls").read_text().split().count("bad") <= 2 and len(served.errors) == 1
    served.stop()
    desk.write("antidote", "")
    served.start().push()
    assert desk.texts()["bad"] == "poison"


def test_several_clients_load_several_jobs_at_once(served, desk):
    served.configure(above='[jobs.other]\nsource = { type = "push", collection = "kept" }\n')
    served.start()
    added = []

    def load(number):
        job = "other" if number == 5 else "load"
        added.append(served.push(*notes(1500, number * 1500), job=job).added)
        added.append(len(hr.search(f"number{number * 1500 + 1499}")))

    clients = [threading.Thread(target=load, args=[number]) for number in range(6)]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    assert sorted(added) == [1] * 6 + [1500] * 6
    assert len(desk.texts()) == 7500 and hr.Collection("kept").count() == (1500, 1500)


def test_the_last_touches_reach_the_outputs_that_have_them(served, desk):
    desk.write(
        "my_outputs.py",
        """
        import headrace as hr

        class Polished(hr.Output):
            def put(self, records): pass
            def delete(self, keys): pass
            def optimise(self): print("merged", file=open("touches", "a"))
            def update_spelling(self): print("spelled", file=open("touches", "a"))
        """,
    )
    above = '[outputs.mine]\ntype = "my_outputs:Polished"\n'
    served.configure(outputs='["index", "table", "mine"]', above=above)
    served.start().push(*notes(2))
    assert not (desk / "touches").exists()
    served.push({"id": "a", "text": "kettle"}, final_merge=True, update_spelling=True)
    assert (desk / "touches").read_text().split() == ["merged", "spelled"]
    assert hr.search("ketle").suggestion == "kettle"
