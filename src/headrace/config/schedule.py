"""When `headrace serve` runs a job."""

import re
from datetime import datetime, tzinfo
from math import inf

from msgspec import Struct

from headrace.model import ConfigError
from headrace.model.errors import describe, suggest

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit[0], unit[:3], f"{unit[:3]}s", unit, f"{unit}s")
}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([a-z]+) ?"
_LONGEST = 3660 * 86400
_NAMED = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
}
_FORMS = 'write a cron line such as "30 2 * * *", an interval such as "15m", or "continuous"'


class Recheck(Struct, frozen=True, forbid_unknown_fields=True):
    """The bounds, in seconds, on how long a continuous job leaves a document unchecked."""

    least: float = 60
    greatest: float = 3600

    def __post_init__(self) -> None:
        if not 0 < self.least <= self.greatest:
            raise ConfigError("least must be more than 0, and no more than greatest")


class Schedule:
    """A cron line, an interval, or `continuous`. By default, cron goes by the machine's zone."""

    def __init__(self, text: str, timezone: str | None = None) -> None:
        self.text = " ".join(text.split())
        words = self.text.lower()
        self.continuous = words == "continuous"
        self.interval = _interval(words.removeprefix("every "))
        """Seconds from the end of one run to the start of the next."""
        self._cron = _NAMED.get(words.removeprefix("@"), words)
        if self.continuous or self.interval:
            if timezone is not None:
                raise ConfigError("a timezone goes only with a cron line; remove it")
            return
        if len(self._cron.split()) not in (5, 6):
            raise ConfigError(f"'{self.text}' is not a schedule; {_FORMS}")
        self._zone = _zone(timezone)
        self.text += f" ({self._zone})"
        if self._next_tick(0) is None:
            raise ConfigError(f"the time '{text}' never comes")

    def due(self, started: float, ended: float, now: float = inf) -> float | None:
        """When the next run is due, after one at these times. A clock set back makes `now` less."""
        if self.continuous:
            return None
        if self.interval:
            return min(ended, now) + self.interval
        tick = self._next_tick(min(started, now))
        following = tick and self._next_tick(tick)
        has_run = tick and following and tick <= started < following
        return following if has_run else tick

    def _next_tick(self, after: float) -> float | None:
        from cronsim import CronSim, CronSimError

        try:
            ticks = CronSim(self._cron, datetime.fromtimestamp(after, self._zone))
        except (CronSimError, ValueError) as error:
            raise ConfigError(f"{str(error).lower()} in '{self._cron}'; {_FORMS}") from None
        # In the hour that is repeated in autumn, it offers the first pass's times again.
        return next((moment for tick in ticks if (moment := tick.timestamp()) > after), None)


def _interval(words: str) -> float | None:
    words = f"1 {words}" if words in _UNITS else words
    amounts = re.findall(_AMOUNT, words) if re.fullmatch(f"(?:{_AMOUNT})+", words) else []
    if not (amounts and all(unit in _SPELLINGS for _, unit in amounts)):
        return None
    seconds = sum(float(number) * _SPELLINGS[unit] for number, unit in amounts)
    if not 0 < seconds <= _LONGEST:
        raise ConfigError("an interval must be more than 0, and at most ten years")
    return seconds


def _zone(name: str | None) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    from tzlocal import get_localzone

    try:
        return get_localzone() if name is None else ZoneInfo(name)
    except (LookupError, ValueError, OSError) as error:
        if name is None:
            reason = describe(error)
            raise ConfigError(f"this machine's zone is unclear ({reason}); set timezone") from None
        hint = suggest(name, available_timezones())
        hint = hint if hint.endswith("?") else 'write one such as "Europe/Berlin"'
        raise ConfigError(f"there is no timezone '{name}'; {hint}") from None
