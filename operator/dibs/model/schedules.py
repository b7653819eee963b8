"""The windows of a set."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from dibs.api import durations
from dibs.api.names import Json
from dibs.api.reservation_set import CRON_MACROS
from dibs.model import pods
from dibs.model.reported import LATEST


class Window(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    duration: float
    lead: float
    starts_at: float = 0
    cron: str = ""
    zone: ZoneInfo | None = None

    def starting_after(self, moment: float) -> Window | None:
        """As in cron, a start that a change of the clocks skips comes at the change, and none comes twice."""
        start: float = self.starts_at
        if self.cron:
            # Within a repeated hour, the library may answer with a time in that hour's first pass.
            times = CronSim(self.cron, datetime.fromtimestamp(max(moment, 86400), self.zone))
            start = next((each.timestamp() for each in times if each.timestamp() > moment), 0)
        return Window(start, min(start + self.duration, LATEST)) if start > max(moment, 0) else None

    def pending(self, now: float) -> Window | None:
        """The earliest window that has not ended."""
        return self.starting_after(now - self.duration)

    def current(self, now: float) -> Window | None:
        window = self.pending(now)
        return window if window and now >= window.start - self.lead else None


def parse(raw: Json) -> Schedule:
    times = durations.parse(raw["duration"]), durations.parse(raw.get("leadTime", "5m"))
    if "cron" not in raw:
        return Schedule(*times, starts_at=min(pods.timestamp(raw["startsAt"].upper()), LATEST))
    cron = CRON_MACROS.get(raw["cron"].strip().lower()) or str(raw["cron"])
    try:
        CronSim(cron, datetime(2000, 1, 1))
        return Schedule(*times, cron=cron, zone=ZoneInfo(raw["timeZone"]))
    except CronSimError as error:
        raise ValueError(f"spec.schedule.cron: {error}") from None
    except ZoneInfoNotFoundError:
        raise ValueError(f"spec.schedule.timeZone: {raw['timeZone']} is not known") from None
