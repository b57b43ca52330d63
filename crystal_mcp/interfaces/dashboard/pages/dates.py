"""Dates as each of the dashboard's languages writes them, in local time."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
RECENT = timedelta(days=6)
UNITS = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)


@dataclass(frozen=True)
class DateStyle:
    """Each pattern is filled by `_written`. Times are given as the store has them, in UTC."""

    month_alone: str
    without_year: str
    with_year: str
    time_of_day: str
    one_ago: tuple[str, ...]
    """For each of `UNITS`, as is `many_ago`."""
    many_ago: tuple[str, ...]

    def month(self, day: date) -> str:
        return _written(self.month_alone, day)

    def day(self, day: date) -> str:
        return _written(self.with_year, day)

    def moment(self, time: str) -> str:
        return _written(self.with_year + self.time_of_day, _local(time))

    def clock(self, time: str) -> str:
        return f"{_local(time):%H:%M}"

    def ago(self, time: str) -> str:
        """An age if it is recent, and otherwise a date."""
        then = _local(time)
        age = datetime.now(UTC) - then
        if not timedelta() <= age < RECENT:
            is_this_year = then.year == date.today().year
            return _written(self.without_year if is_this_year else self.with_year, then)
        unit = next((unit for unit in UNITS if age >= unit), UNITS[-1])
        count = max(round(age / unit), 1)
        patterns = self.one_ago if count == 1 else self.many_ago
        return patterns[UNITS.index(unit)].format(count)


DATE_STYLES = {
    "en": DateStyle(
        month_alone="{month}",
        without_year="{month} {at.day}",
        with_year="{month} {at.day}, {at.year}",
        time_of_day=", {hour}:{at:%M:%S}\N{NARROW NO-BREAK SPACE}{half}",
        one_ago=("1 day ago", "1 hour ago", "1 minute ago"),
        many_ago=("{} days ago", "{} hours ago", "{} minutes ago"),
    ),
    "zh-Hans": DateStyle(
        month_alone="{at.month}月",
        without_year="{at.month}月{at.day}日",
        with_year="{at.year}年{at.month}月{at.day}日",
        time_of_day=" {at:%H:%M:%S}",
        one_ago=("1天前", "1小时前", "1分钟前"),
        many_ago=("{}天前", "{}小时前", "{}分钟前"),
    ),
}


def _written(pattern: str, at: date) -> str:
    hour = at.hour if isinstance(at, datetime) else 0
    half = "AM" if hour < 12 else "PM"
    return pattern.format(at=at, month=MONTHS[at.month - 1], hour=hour % 12 or 12, half=half)


def _local(time: str) -> datetime:
    return datetime.fromisoformat(time).replace(tzinfo=UTC).astimezone()
