"""The same weeks and hours, in which every queue lends and borrowers wait all the time."""

from functools import partial

from tests import builders
from tests.fake.api_server import merged
from tests.weeks.hour import Hour
from tests.weeks.kubelet import RUN_SECONDS, STOP_SECONDS
from tests.weeks.loans import WITHIN
from tests.weeks.manifests import DRIVER, GPU, thing
from tests.weeks.week import MONDAY, Week
from tests.weeks.workloads import WORKLOAD, Workload

BORROWING_WORKLOADS = 2


async def run_borrowers(week, random, name):
    """They take free room too, so they are also in the way of windows."""
    grace, gpus = random.choice([0, 10, WITHIN - 3]), random.choice([1, 1, 2, 4])
    notes = {STOP_SECONDS: str(random.choice([1, grace]))}
    notes[RUN_SECONDS] = str(work := random.choice([0.9, 2.1, 4.3]) * week.UNIT)
    by_claim = week.server.all("resourceslices") and random.random() < 0.7
    shape = builders.claiming(f"{DRIVER}-2") if by_claim else {"requests": {GPU: gpus}}
    template = builders.room_borrower(name, grace=grace, namespace="batch", annotations=notes, **shape)
    if is_shielded := random.random() < 0.3:
        template = merged(
            template, {"metadata": {"labels": {"quota.scheduling.koordinator.sh/preemptible": "false"}}}
        )
        spec = {"selector": {"matchLabels": {WORKLOAD: name}}, "minAvailable": 100}
        week.server.apply(thing("PodDisruptionBudget", name, "batch", spec=spec))
    await (workload := Workload(week, template, 1, "Job")).start()
    week.plan(week.now + 24 * week.UNIT, workload.stop)
    needs = "a claim for 2 devices" if by_claim else f"{gpus} GPUs"
    return f"batch/{name} borrows: {needs} for {work:.0f} s, grace {grace} s{', shielded' * is_shielded}"


class Lending:
    MOST_WRITES_A_MINUTE = 2000  # Each small borrower that comes costs about 20.

    def _set_up(self):
        self._policy["reclaimWithin"] = f"{WITHIN}s"
        super()._set_up()
        for number in range(BORROWING_WORKLOADS):
            random = self.random(f"borrowers {number}")
            at = MONDAY + random.uniform(0.05, 0.3) * self.LENGTH
            if self.has(f"borrowers-{number}"):
                self.plan(at, partial(run_borrowers, self, random, f"loan{number}"))


class LendingWeek(Lending, Week):
    pass


class LendingHour(Lending, Hour):
    pass
