"""Which QoS level a pod should have at a time of day.

A policy's window follows its zone's wall clock, UTC by default, and includes its start but not its end. If
several policies match at once, the first wins.
"""

from datetime import datetime

from dibs.api import names, selectors
from dibs.api.colocation import TimePolicy
from dibs.model import Pod


def open_at(policies: list[TimePolicy], now: float) -> list[TimePolicy]:
    """By the wall clock of each one's zone. The start is included, and the end is not."""
    found = []
    for policy in policies:
        local, start, end = datetime.fromtimestamp(now, policy.time_zone), policy.start_time, policy.end_time
        if (60 * local.hour + local.minute - start) % 1440 < (end - start) % 1440:
            found.append(policy)
    return found


def winner(opened: list[TimePolicy], pod: Pod) -> TimePolicy | None:
    if pod.role or pod.finished:
        return None
    return next((each for each in opened if selectors.matches(each.selector.parsed, pod.labels)), None)


def change(opened: list[TimePolicy], pod: Pod) -> dict[str, str | None]:
    """The annotations to patch. A pod that had no level keeps an empty original."""
    policy, original = winner(opened, pod), pod.original_level
    if policy and pod.level != policy.target:
        return {names.LEVEL: policy.target, names.ORIGINAL_LEVEL: pod.level if original is None else original}
    if policy is None and original is not None:
        return {names.LEVEL: original or None, names.ORIGINAL_LEVEL: None}
    return {}
