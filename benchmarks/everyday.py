"""Owners as users create them: with the default scheduler, through the webhook."""

from statistics import median

from benchmarks import cluster, contestants, timing
from benchmarks.cluster import Invalid
from benchmarks.contestants import PODS, SIMULATED, BareScript, Dibs, Slot, pod
from benchmarks.figures import Figure, Result

NODES = 10
MILLICORES = 100


class Routed(Dibs):
    name = "through the webhook"
    app = ""  # of all its pods, unless each has a reservation of its own

    async def submit(self, slot: Slot) -> None:
        labels = {"labels": {"app": self.app or slot.name}}
        made = await self.cluster.call("POST", PODS, pod(slot.name, slot.cpu, labels, **SIMULATED))
        if made["spec"]["schedulerName"] != "dibs":
            raise Invalid(f"the webhook did not route {slot.name}")


class Reusing(Routed):
    name = "into a reusable reservation"
    app = "reusable"

    async def _reserve(self, slots: list[Slot]) -> None:
        whole = Slot(self.app, f"{(len(slots) + 1) * MILLICORES}m")
        await contestants.reserve(self.cluster, [whole], "timed", once=False, **SIMULATED)

    async def settle(self, slot: Slot) -> None:
        await self.joins(slot.name)


class InSet(Reusing):
    name = "into a set"
    app = "set"

    async def _reserve(self, slots: list[Slot]) -> None:
        await contestants.create_set(self.cluster, self.app, len(slots), slots[0].cpu)
        await contestants.available(self.cluster, self.app)


TARGETS = {Routed.name: ("at most", 1.4), Reusing.name: ("at most", 1.7)}


async def run(quick: bool, runs: int) -> list[Result]:
    samples = 2 if quick else 20
    shape = (timing.WARM_UP + samples, NODES, MILLICORES)
    async with cluster.start(NODES, webhook=True) as live, live.watching():
        ways = [kind(live) for kind in (BareScript, Routed, Reusing, InSet)]
        return [result(await timing.one_at_a_time(ways, [n], samples, shape)) for n in range(runs)]


def result(times: dict[str, list[float]]) -> Result:
    medians = {name: median(each) for name, each in times.items()}
    figures = [Figure(f"Median, {name}", each, "ms") for name, each in medians.items()]
    bare = medians.pop(BareScript.name)
    figures += [
        Figure(f"Median, {name} / bare script", each / bare, "x", *TARGETS.get(name, ()))
        for name, each in medians.items()
    ]
    return Result(figures, {"milliseconds": times})
