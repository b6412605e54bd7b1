import pickle
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from headrace.model import ConfigError, Document, Ref, Skip
from headrace.steps.filter import Filter

NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
EAST = timezone(timedelta(hours=2))


def refusal(judge, subject):
    try:
        judge(subject)
    except Skip as skip:
        return str(skip)
    return None


@pytest.mark.parametrize(
    ("settings", "attribute", "passes", "refused"),
    [
        ({"types": ["text/*"]}, "type", ["text/html", ""], ["image/png", "font/ttf"]),
        ({"types": "text/HTML"}, "type", ["Text/html; charset=utf-8"], ["text/plain"]),
        ({"types": "text/*", "exclude_types": "*/csv"}, "type", ["text/html"], ["text/csv"]),
        ({"urls": "https://a.test/*"}, "url", ["https://a.test/x/y", ""], ["https://b.test/"]),
        ({"exclude_urls": "*/login*"}, "url", ["https://a.test/"], ["https://a.test/x/login?y"]),
        ({"ids": "*.{md,txt}"}, "id", ["a.md", "x/.y/A.TXT"], ["a.pdf", "md/b"]),
        ({"ids": "docs/*.md"}, "id", ["docs/a.md"], ["docs/x/a.md", "x/docs/a.md"]),
        ({"exclude_ids": "drafts"}, "id", ["drafts.md"], ["drafts/a", "x/drafts/y/a"]),
        ({"exclude_ids": "**/old/**"}, "id", ["older/a"], ["old/a", "x/old/y/a"]),
        ({"min_size": 10}, "size", [10, None], [0, 9]),
        ({"max_size": 0}, "size", [0, None], [1, 2]),
        ({"modified_after": date(2024, 1, 1)}, "modified", [NEW_YEAR, None], [NEW_YEAR - SECOND]),
        ({"modified_before": "2024-01-01"}, "modified", [NEW_YEAR - SECOND, None], [NEW_YEAR]),
        (
            {"modified_after": datetime(2024, 1, 1, 2, tzinfo=EAST)},
            "modified",
            [datetime(2024, 1, 1)],
            [datetime(2023, 12, 31, 23), datetime(2024, 1, 1, 1, tzinfo=EAST)],
        ),
    ],
)
def test_judges_refs_with_one_reason_for_each_rule(settings, attribute, passes, refused):
    step = pickle.loads(pickle.dumps(Filter(**settings)))

    def reasons(values):
        return {refusal(step.admit, Ref(**{"id": "a", attribute: value})) for value in values}

    assert reasons(passes) == {None}
    (reason,) = reasons(refused)
    assert reason.startswith("filtered: ")
    assert not step.applies(Document("a"))


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"lang": "en", "team": "eu"}, True),
        ({"lang": ["fr", "de"], "team": "eu", "draft": False}, True),
        ({"lang": "fr", "team": "eu"}, False),
        ({"lang": "en"}, False),
        ({"lang": "en", "team": "eu", "draft": True}, False),
    ],
)
def test_judges_fields(fields, kept):
    step = Filter(where={"lang": ["en", "de"], "team": "eu"}, where_not={"draft": True})
    doc = Document("a", fields=fields)
    assert step.applies(doc)
    assert (refusal(step, doc) is None) == kept
    assert step.reads == ["fields.lang", "fields.team", "fields.draft"]


def test_surrounding_space_does_not_count_as_text():
    step = Filter(min_length=3)
    assert step(Document("a", text="abc")).text == "abc"
    assert "shorter than 3" in refusal(step, Document("a", text=" ab \n"))
    assert step.reads == ["text"]


@pytest.mark.parametrize(
    "settings",
    [
        {"types": []},
        {"min_size": -1},
        {"min_size": 2, "max_size": 1},
        {"modified_after": "01/02/2024"},
        {"modified_before": 2024},
        {"modified_after": date(2024, 1, 2), "modified_before": date(2024, 1, 1)},
        {"where": {"dc": {"title": "x"}}},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Filter(**settings)
