"""How much of the cluster is free to book over time. It has no names in it, so every team may read it."""

import math
from bisect import bisect_right
from itertools import groupby
from operator import itemgetter
from typing import Self

from pydantic import BaseModel, ConfigDict

from dibs.api import names
from dibs.model.amounts import Amounts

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
    hourly_from: int | None = None  # from then on, a step is the least that is free in its hour
    down: "Outlook | None" = None  # its steps have what maintenance takes, in place of what is free
    firm: "Outlook | None" = (
        None  # what is free beside the pods that a request could not evict, if that is less
    )
    model_label: str = names.GPU_MODEL_LABEL  # the node label whose values are the keys of `models`
    models: "dict[str, Outlook]" = {}  # the same for the nodes of each GPU model, and only of devices

    def between(self, start: int, end: float) -> list[Step]:
        """The steps of that time. The first begins at `start`."""
        first = max(bisect_right(self.steps, start, key=itemgetter(0)) - 1, 0)
        end = min(end, self.until or math.inf)
        return [(max(time, start), free) for time, free in self.steps[first:] if max(time, start) < end]

    def named(self, free: tuple[int, ...]) -> Amounts:
        return dict(zip(self.capacity, free, strict=True))

    def by_the_hour(self, since: int | None) -> Self:
        """With one step an hour at most, from that time on. It never has more free than there is."""
        if since is None:
            return self
        found = [step for step in self.steps if step[0] < since]
        before = found[-1][1] if found else self.steps[0][1]
        for hour, group in groupby(self.steps[len(found) :], lambda step: step[0] // HOUR * HOUR):
            within = list(group)
            seen = [free for _, free in within] + ([before] if within[0][0] > hour else [])
            if found and found[-1][0] == hour:
                found.pop()
            before = within[-1][1]
            found += [(hour, tuple(map(min, zip(*seen, strict=True)))), (hour + HOUR, before)]
        return self.model_copy(update={"steps": distinct(found), "hourly_from": since})


def distinct(steps: list[Step]) -> list[Step]:
    """Without the steps that change nothing."""
    return [next(same) for _, same in groupby(steps, itemgetter(1))]
