import pytest

from headrace.model import ConfigError, Document
from headrace.steps.fields import Fields


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"set": {"a": 0, "c": [3]}}, {"a": 0, "b": 2, "c": [3]}),
        ({"rename": {"a": "c", "absent": "b"}}, {"b": 2, "c": 1}),
        ({"rename": {"a": "b"}}, {"b": 1}),
        ({"rename": {"a": "b", "b": "a"}}, {"a": 2, "b": 1}),
        ({"drop": ["a", "absent"]}, {"b": 2}),
        ({"rename": {"a": "x_a"}, "drop": "x_*", "set": {"x_b": 3}}, {"b": 2, "x_b": 3}),
    ],
)
def test_renames_then_drops_then_sets(settings, expected):
    assert Fields(**settings)(Document("a", fields={"a": 1, "b": 2})).fields == expected


def test_documents_do_not_share_a_list():
    step = Fields(set={"tags": ["x"]})
    step(Document("a")).fields["tags"].append("y")
    assert step(Document("b")).fields == {"tags": ["x"]}


@pytest.mark.parametrize(
    "settings", [{"set": {"dc": {"title": "x"}}}, {"rename": {"a": "c", "b": "c"}}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Fields(**settings)
