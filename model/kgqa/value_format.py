"""Spells the intervals of queries as numbers, dates and times of day."""

import calendar
import math
from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, datetime, timedelta

from ...bundle.literals import YEARLESS_YEAR, format_number
from ...bundle.node_kind import NodeKind
from .query import Interval

_SECONDS_PER_HOUR = 3600


def format_bounds(kind: NodeKind, interval: Interval) -> tuple[str, str]:
    """Return the first and last value of `interval`. Dates are in the largest unit that fits: year, month or day."""
    low, high = interval
    if kind == NodeKind.TIME:
        return _format_time(low), _format_time(high)
    if kind != NodeKind.DATE or not MINYEAR <= low <= high < MAXYEAR:
        return format_number(low), format_number(high)
    start, end = _convert_to_datetime(low), _convert_to_datetime(high)  # `end` is rounded up to an exclusive bound
    is_whole_days = start < end and start.time() == end.time() == datetime.min.time()
    if not is_whole_days:
        return _format_instant(start), _format_instant(end)
    last = end - timedelta(days=1)
    if start.day == end.day == 1 and start.month == end.month == 1:
        return str(start.year), str(last.year)
    has_day = not start.day == end.day == 1
    return _format_date(start, has_day), _format_date(last, has_day)


def format_distinct_bounds(kind: NodeKind, intervals: Sequence[Interval]) -> list[tuple[str, str]]:
    """As `format_bounds`. Dates that differ only in their year, as those of "in March" do, become one without it."""
    bounds = [format_bounds(kind, interval) for interval in intervals]
    if kind == NodeKind.DATE and len(bounds) > 2:
        yearless_bounds = {(low.rpartition(" ")[0], high.rpartition(" ")[0]) for low, high in bounds}
        if len(yearless_bounds) == 1 and all(next(iter(yearless_bounds))):
            return list(yearless_bounds)
    return list(dict.fromkeys(bounds))


def _convert_to_datetime(value: float) -> datetime:
    year = math.floor(value)
    seconds_in_year = (365 + calendar.isleap(year)) * 24 * _SECONDS_PER_HOUR
    return datetime(year, 1, 1) + timedelta(seconds=round((value - year) * seconds_in_year))


def _format_date(date: datetime, has_day: bool) -> str:
    parts = (str(date.day) * has_day, calendar.month_name[date.month], str(date.year) * (date.year != YEARLESS_YEAR))
    return " ".join(filter(None, parts))


def _format_instant(instant: datetime) -> str:
    clock = "" if instant.time() == datetime.min.time() else f" {instant:%H:%M}"
    return _format_date(instant, has_day=True) + clock


def _format_time(hours: float) -> str:
    minutes, seconds = divmod(round(hours * _SECONDS_PER_HOUR), 60)
    return f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * (seconds > 0)
