from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import headrace as hr


def schedule(text, zone=None):
    return hr.Job("job", schedule=text, timezone=zone).schedule


def times(text, zone, start, count):
    moment, plan, found = datetime.fromisoformat(start).timestamp(), schedule(text, zone), []
    for _ in range(count):
        found.append(moment := plan.due(moment, moment + 5))
    return found


def at(*moments):
    return [datetime.fromisoformat(moment).timestamp() for moment in moments]


def test_a_time_that_the_clocks_skip_runs_right_after_the_gap():
    assert times("30 2 * * *", "Europe/Berlin", "2027-03-27T12:00+01:00", 2) == at(
        "2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"
    )


def test_a_time_that_comes_twice_runs_once():
    after = at("2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00")
    assert times("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00+02:00", 2) == after
    assert times("30 2 * * *", "Europe/Berlin", "2027-10-31T02:10+01:00", 1) == after[1:]


@pytest.mark.parametrize("start", ["2027-03-14T00:00-05:00", "2027-11-07T00:00-04:00"])
def test_a_frequent_job_keeps_its_pace_across_a_change(start):
    found = times("*/15 * * * *", "America/New_York", start, 20)
    assert {later - earlier for earlier, later in pairwise(found)} == {900}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("Every 15 minutes", 900), ("1h30m", 5400), ("every day", 86400), ("0.5 s", 0.5)],
)
def test_an_interval_counts_from_the_end_of_a_run(text, seconds):
    assert schedule(text).due(100, 200) == 200 + seconds


def test_named_schedules():
    assert times("@daily", "Asia/Tokyo", "2027-01-01T12:00+09:00", 1) == at("2027-01-01T15:00Z")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (['schedule = "often"'], "schedule: 'often' is not a schedule; write a cron line"),
        (['schedule = "61 * * * *"'], "bad minute"),
        (['schedule = "0 0 31 2 *"'], "bad day-of-month"),
        (['schedule = "0m"'], "more than 0"),
        (["schedule = 15"], "expected str"),
        (['schedule = "@daily"', 'timezone = "Europe/Berln"'], "did you mean 'Europe/Berlin'"),
        (['schedule = "@daily"', 'timezone = "../etc"'], "no timezone"),
        (['schedule = "1h"', 'timezone = "UTC"'], "only with a cron line"),
        (['timezone = "UTC"'], "only with a schedule"),
        (["recheck = { least = 5 }"], 'only with schedule = "continuous"'),
        (['schedule = "continuous"', "recheck = { least = 9000 }"], "no more than greatest"),
        (['schedule = "continuous"', "watch = true"], "choose either"),
    ],
)
def test_a_wrong_schedule_is_named(desk, lines, words):
    desk.configure(*lines)
    assert words in desk.run("check", status=2).err


_FIELD = st.sampled_from(["*", "*/7", "0", "3-5", "L", "5#2", "mon", "99", "1,2", "-", "/0", "²"])


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.lists(_FIELD, min_size=4, max_size=7).map(" ".join) | st.text("0159.smhd e@", max_size=12)
)
def test_any_text_is_refused_or_gives_a_later_time(text):
    try:
        plan = schedule(text)
    except hr.ConfigError:
        return
    assert plan.due(1.8e9, 1.8e9) > 1.8e9
