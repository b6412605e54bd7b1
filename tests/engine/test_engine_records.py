from array import array

from engine.fakes import Memory, Notes, job

import headrace as hr


def test_members_that_a_step_left_out_are_reported(tmp_path):
    source = Notes()
    source.write("box.zip", "list", fields={"skipped": ["a.7z: unsupported", "b.7z: unsupported"]})
    [group] = job(source, Memory()).sync(tmp_path).omissions
    assert (group.reason, group.ids) == ("unsupported", ["box.zip"])
    [story] = hr.Ledger(tmp_path).lookup("box.zip")
    assert story.outputs[0].reason == "members left out: unsupported"


def test_arrays_reach_outputs_as_lists(tmp_path):
    source, output = Notes(), Memory()
    source.write("a", "text", fields={"scores": array("d", [0.5])}, vector=array("f", [1, 2]))
    assert job(source, output).sync(tmp_path).ok
    [record] = output.held.values()
    assert (record.fields, record.vector) == ({"scores": [0.5]}, [1.0, 2.0])
