"""Dates on pages agree with Unicode's locale data, which Babel carries."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest
from babel import Locale, dates

from crystal_mcp.interfaces.dashboard.pages.dates import DATE_STYLES
from crystal_mcp.interfaces.dashboard.pages.rendering import LANGUAGES


@pytest.mark.parametrize("language", LANGUAGES)
def test_dates_are_written_as_the_language_has_them(language):
    style, locale, chance = DATE_STYLES[language], Locale.parse(language, sep="-"), random.Random(1)
    for _ in range(200):
        age = timedelta(minutes=int(10 ** chance.uniform(-1, 6.3)), seconds=10)
        then = (datetime.now(UTC) - age).replace(microsecond=0)
        stored, then = f"{then:%Y-%m-%d %H:%M:%S}", then.astimezone()
        assert style.moment(stored) == dates.format_datetime(then, "medium", locale=locale)
        assert style.day(then.date()) == dates.format_date(then, locale=locale)
        assert style.month(then.date()) == dates.format_date(then, "MMM", locale=locale)
        if age < timedelta(days=6):
            ago = dates.format_timedelta(-age, "minute", 1, add_direction=True, locale=locale)
        else:
            skeleton = "MMMd" if then.year == date.today().year else "yMMMd"
            ago = dates.format_skeleton(skeleton, then, locale=locale)
        assert style.ago(stored) == ago
