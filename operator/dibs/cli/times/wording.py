"""Reads a day and a time of day in words, such as "next Tuesday 9am".

dateutil makes a date of nearly anything, and takes what is missing from today. So it gets only the parts
that have a known form, and each of them whole.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil import parser
from dateutil.relativedelta import relativedelta

DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
CLOCKS = {"noon": "12:00", "midnight": "0:00"}
_NAMES = parser.parserinfo()
_WEEKDAY = "|".join(name for names in _NAMES.WEEKDAYS for name in names).lower() + "|tues|thur|thurs"
_MONTH = "({})".format("|".join(name for names in _NAMES.MONTHS for name in names).lower())
_NUMBER = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"[1-9]\d{3}"
_CLOCK = r"(0?[1-9]|1[0-2])(:\d\d){0,2} ?[ap]m|([01]?\d|2[0-3])(:\d\d){1,2}|noon|midnight"
YEAR_FIRST = re.compile(rf"{_YEAR}([-./])(0?[1-9]|1[0-2])\1{_NUMBER}")
# "9.30" and "9-17" are more likely times of day.
NUMBERS = re.compile(rf"{_NUMBER}([-./]){_NUMBER}\2{_YEAR}|{_NUMBER}/{_NUMBER}|{_NUMBER}\.{_NUMBER}\.")
NAMED = re.compile(rf"({_NUMBER}[ -]{_MONTH}|{_MONTH} {_NUMBER})([ -]{_YEAR})?")
BARE_HOUR = re.compile(rf"((?:.+ )?at|{'|'.join(DAYS)}) ([01]?\d|2[0-3])((?: .+)?)", re.IGNORECASE)
LEAP_YEARS_APART = 8


class Unclear(Exception):
    """Its message goes on from the text that it is about."""


def read(text: str, now: datetime, past: bool) -> datetime | None:
    """What the text leaves open is the nearest after `now`, or with `past` before it. Neither has a zone."""
    return _read(text, now, past) or _with_bare_hour(text, now, past)


def _with_bare_hour(text: str, now: datetime, past: bool) -> datetime | None:
    """Such as "tomorrow at 9", which is certain only for an hour that no 12-hour clock has."""
    if not (parts := BARE_HOUR.fullmatch(text)):
        return None
    before, hour, after = parts[1], int(parts[2]), parts[3]
    found = _read(f"{before} {hour}:00{after}", now, past)
    if found and 1 <= hour <= 12:
        raise Unclear(f"is ambiguous: write {hour % 12:02}:00 or {hour % 12 + 12}:00")
    return found


def _read(text: str, now: datetime, past: bool) -> datetime | None:
    day, clock = _split(text)
    if clock == "midnight" and day:
        raise Unclear(f'is ambiguous: write "{day} 00:00" for the start of that day, or name the next day')
    try:
        hour = parser.parse(CLOCKS.get(clock, clock)).time() if clock else time()
    except ValueError:
        return None
    if not (day or clock):
        return None
    if day in DAYS:
        return datetime.combine(now.date() + timedelta(DAYS[day]), hour)
    step = -1 if past else 1
    # The minute that is under way counts as not yet gone.
    gone = hour > now.time() if past else hour < time(now.hour, now.minute)
    nearest = now.date() + timedelta(step if gone else 0)
    if parts := re.fullmatch(rf"(?:(next|this|last) )?({_WEEKDAY})", day):
        if parts[1] in ("next", "last"):
            step = 1 if parts[1] == "next" else -1
            nearest = now.date() + timedelta(step)
        found: date | None = _on_weekday(parts[2], now.date() if parts[1] == "this" else nearest, step)
    else:
        # A weekday tells the year, so with one the date may be today's even if its time has gone.
        start = now.date() if re.match(rf"({_WEEKDAY}) ", day) else nearest
        found = _dated(day, start, step) if day else nearest
    return datetime.combine(found, hour) if found else None


def _split(text: str) -> tuple[str, str]:
    """The day and the time of day, in either order. One may be empty."""
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", "", text.lower().replace(", ", " "))
    plain = re.sub(r"([ap])\.m\.", r"\1m", plain)
    clock, day = rf"(?:at )?(?P<clock>{_CLOCK})", r"(?:on )?(?:the )?(?P<day>.+?)"
    for form in (rf"(?P<day>){clock}", f"{day} {clock}", f"{clock} {day}", rf"{day}(?P<clock>)"):
        if parts := re.fullmatch(form, plain):
            return parts["day"], parts["clock"]
    return "", ""


def _on_weekday(name: str, start: date, step: int) -> date:
    number = _NAMES.weekday(name[:3])
    return start + relativedelta(days=0 if step > 0 else -6, weekday=number)


def _dated(text: str, today: date, step: int) -> date | None:
    weekday, _, rest = text.partition(" ")
    if not re.fullmatch(_WEEKDAY, weekday):
        weekday, rest = "", text
    if not any(form.fullmatch(rest) for form in (YEAR_FIRST, NUMBERS, NAMED)):
        return None
    orders = (True, False) if NUMBERS.fullmatch(rest) else (False,)
    readings = sorted({day for order in orders if (day := _nearest(rest, order, today, step))})
    fitting = [day for day in readings if not weekday or day.weekday() == _NAMES.weekday(weekday[:3])]
    if readings and not fitting:
        raise Unclear(f"has the wrong weekday: {' and '.join(f'{day} is a {day:%A}' for day in readings)}")
    if len(fitting) > 1:
        raise Unclear(
            f"is ambiguous: write {' or '.join(f'{day} for {day.day} {day:%B}' for day in fitting)}"
        )
    return fitting[0] if fitting else None


def _nearest(text: str, day_first: bool, today: date, step: int) -> date | None:
    """The date in the year that it states, or else in the nearest one that has it."""
    has_year = re.search(_YEAR, text)
    for year in range(today.year, today.year + step * (LEAP_YEARS_APART + 1), step):
        with suppress(ValueError):
            whole = text if has_year else f"{text} {year}"
            day = parser.parse(re.sub(r"[-./ ]+", " ", whole), dayfirst=day_first).date()
            if has_year or (day - today).days * step >= 0:
                return day
    return None
