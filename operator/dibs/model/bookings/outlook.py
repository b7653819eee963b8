"""How much of the cluster is free to book over time. Every team may read it."""

import math
from bisect import bisect_left, bisect_right
from itertools import groupby
from operator import itemgetter
from typing import Self

from pydantic import BaseModel, ConfigDict

from dibs.api import names
from dibs.model.amounts import Amounts
from dibs.model.bookings.holders import Holders

HOUR = 3600
# In the ConfigMap that the chart makes, and the leader fills.
KEY = "free.json"

Step = tuple[int, tuple[int, ...]]  # from this time on, so much of each resource is free


class Outlook(BaseModel):
    """Times are seconds since 1970, and amounts are thousandths."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    capacity: dict[str, int]  # its order is that of each step's amounts
    steps: list[Step]
    until: int | None = None  # nothing is known from then on; None if the last step lasts
    hourly_from: int | None = None  # from then on, a step is the least that is free in its `grain`
    grain: int = HOUR
    down: "Outlook | None" = None  # its steps have what maintenance takes, in place of what is free
    firm: "Outlook | None" = (
        None  # what is free beside the pods that a request could not evict, if that is less
    )
    model_label: str = names.GPU_MODEL_LABEL  # the node label whose values are the keys of `models`
    models: "dict[str, Outlook]" = {}  # the same for the nodes of each GPU model, and only of devices
    holders: Holders | None = None  # the only part that has names of teams

    def between(self, start: int, end: float) -> list[Step]:
        """The steps of that time. The first begins at `start`."""
        first = max(bisect_right(self.steps, start, key=itemgetter(0)) - 1, 0)
        end = min(end, self.until or math.inf)
        last = bisect_left(self.steps, end, key=itemgetter(0)) if start < end else 0
        return [(max(time, start), free) for time, free in self.steps[first:last]]

    def named(self, free: tuple[int, ...]) -> Amounts:
        return dict(zip(self.capacity, free, strict=True))

    def coarsened(self, since: int | None, grain: int) -> Self:
        """With at most one step in each `grain`, from that time on. It never has more free than there is."""
        if since is None:
            return self.model_copy(update={"grain": grain})
        found = [step for step in self.steps if step[0] < since]
        before = found[-1][1] if found else self.steps[0][1]
        for start, group in groupby(self.steps[len(found) :], lambda step: step[0] // grain * grain):
            within = list(group)
            seen = [free for _, free in within] + ([before] if within[0][0] > start else [])
            if found and found[-1][0] == start:
                found.pop()
            before = within[-1][1]
            found += [(start, tuple(map(min, zip(*seen, strict=True)))), (start + grain, before)]
        return self.model_copy(update={"steps": distinct(found), "hourly_from": since, "grain": grain})

    def as_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


def distinct(steps: list[Step]) -> list[Step]:
    """Without the steps that change nothing."""
    return [next(same) for _, same in groupby(steps, itemgetter(1))]
