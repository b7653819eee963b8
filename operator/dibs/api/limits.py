"""What dibs takes on, well above real use. The chart's policy dibs-mistakes has the same figures."""

import re
from collections.abc import Mapping
from typing import Any

from dibs.api import quantities

DEPTH = 64  # of a spec
SPEC_BYTES = 512 * 2**10  # of a Reservation's spec, as JSON
MEMBERS = 10_000  # of a set
MEMBERS_BYTES = 256 * 2**20  # of their specs together
# The sizes of Bookings are their bytes as JSON, and so many more for each value, as a value costs memory.
VALUE_BYTES = 16
BOOKING_BYTES = 64 * 2**10  # of a Booking's spec
WINDOWS_A_DAY = 96  # of a Booking's schedule
NAMESPACE_BOOKINGS = 500  # that are live
NAMESPACE_BYTES = 2**20  # of the specs of a namespace's Bookings together
NAMESPACE_WINDOWS_A_DAY = 2400  # of a namespace's confirmed schedules together
NAMESPACE_MEMBERS = 2000  # that a namespace's Bookings have at one time
NAMESPACE_MEMBERS_BYTES = 3 * 2**20  # of those members' specs together
# kube-scheduler counts in 64 bits, and takes an amount that overflows for one that fits.
MOST_CPU, MOST_OF_OTHERS = "1M", "1Pi"

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
RESOURCE_NAME = rf"^({_LABEL}(\.{_LABEL})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"
# `format: date-time` also lets through the year 0, an offset of +99:99, and any text after a second T.
TIME = r"^[0-9]{4}-[0-9-]{5}[Tt][0-9:]{8}([.,][0-9]+)?([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$"


def shallow(value: Any, depth: int = DEPTH) -> Any:
    """A copy of the JSON value, with null in place of each list or object that lies too deep."""
    if isinstance(value, dict):
        return {key: shallow(each, depth - 1) for key, each in value.items()} if depth else None
    if isinstance(value, list):
        return [shallow(each, depth - 1) for each in value] if depth else None
    return value


def bad_time(field: str, text: str) -> str:
    if re.fullmatch(TIME, text) and not text.startswith("0000"):
        return ""
    return f'{field} must be a time such as 2030-01-31T18:00:00+01:00, not "{text[:64]}"'


def bad_name(resource: str) -> str:
    if len(resource.rpartition("/")[0]) <= 253 and re.fullmatch(RESOURCE_NAME, resource):
        return ""
    return f"{resource[:100]} is not a resource name such as cpu or example.com/gpu"


def excess(amounts: Mapping[str, int]) -> str:
    """The first amount that is too large, with its limit."""
    for name, value in amounts.items():
        most = MOST_CPU if name == "cpu" else MOST_OF_OTHERS
        if value > quantities.parse(most):
            return f"{name} {quantities.show(name, value)}, and the limit is {most}"
    return ""
