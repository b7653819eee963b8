"""How often `dibs book` can repeat a window. It is apart from `repeating`, which is slow to load."""

from enum import StrEnum


class Every(StrEnum):
    DAILY = "daily"
    WEEKDAYS = "weekdays"
    WEEKLY = "weekly"
