"""The words of a date, for the wordings that a task accepts."""

from datetime import date

# Not strftime's, which follow the locale.
_MONTHS = "January February March April May June July August September October November December".split()
_SUFFIXES = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


def month_name(when: date) -> str:
    return _MONTHS[when.month - 1]


def ordinal_day(when: date) -> str:
    """Return the day of the month, as in "22nd"."""
    return f"{when.day}{_SUFFIXES.get(when.day, 'th')}"
