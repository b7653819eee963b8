"""Many owners at once into a few reusable reservations, beside a script that only creates and binds pods."""

import asyncio
import time

from benchmarks import cluster, contestants, timing, writes
from benchmarks.cluster import PATIENCE_SECONDS, Cluster, Invalid, in_lanes
from benchmarks.contestants import PODS, RESERVATIONS, SIMULATED, Dibs, Scheduler, Slot, pod
from benchmarks.figures import Figure, Result
from dibs.api import names

NODES, OWNERS = 4, 96
MILLICORES, REMAINDER = 100, 500


class Binding(Scheduler):
    """The least that gets a pod onto a node. It keeps no room for it."""

    name = "create and bind"

    async def submit(self, slot: Slot) -> None:
        await self.cluster.call("POST", PODS, pod(slot.name, slot.cpu, schedulerName="script", **SIMULATED))
        binding = {"metadata": {"name": slot.name}, "target": {"name": slot.node}}
        await self.cluster.call("POST", f"{PODS}/{slot.name}/binding", binding)

    async def settle(self, slot: Slot) -> None:
        await self._runs_on(slot.name, slot.node)


class Owners(Dibs):
    """Each node has one reservation, which has the node's name."""

    async def _reserve(self, slots: list[Slot]) -> None:
        self._owners: dict[str, set[str]] = {}
        for slot in slots:
            self._owners.setdefault(slot.node, set()).add(slot.name)

        async def reserve(node: str) -> None:
            whole = Slot(node, f"{len(self._owners[node]) * MILLICORES + REMAINDER}m")
            place = {names.HOSTNAME: node}
            await contestants.reserve(self.cluster, [whole], "timed", once=False, nodeSelector=place)

        await in_lanes(reserve, self._owners)
        found = (await self.cluster.call("GET", RESERVATIONS))["items"]
        self._uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in found}

    async def submit(self, slot: Slot) -> None:
        owner = pod(slot.name, slot.cpu, {"labels": {"app": slot.node}}, schedulerName="dibs", **SIMULATED)
        await self.cluster.call("POST", PODS, owner)

    async def settle(self, slot: Slot) -> None:
        await self._runs_on(slot.name, slot.node)
        if await self.joins(slot.name) != self._uids[slot.node]:
            raise Invalid(f"{slot.name} is not in the reservation on {slot.node}")

    async def at_rest(self) -> None:
        """Wait until each status counts all owners, and dibs has no pod left but holds of the remainders."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for node, owners in self._owners.items():
            while True:
                status = (await self.cluster.call("GET", f"{RESERVATIONS}/{node}"))["status"]
                listed = {each["name"] for each in status.get("currentOwners", ())}
                if (status["phase"], listed) == ("Available", owners):
                    break
                if time.monotonic() > deadline:
                    raise Invalid(f"reservation {node} does not list its {len(owners)} owners: {status}")
                await asyncio.sleep(0.05)
        wanted = sorted((node, names.Role.HOLD, f"{REMAINDER}m") for node in self._owners)
        await self.cluster.until(lambda: self._placeholders() == wanted, "a hold of each remainder alone")

    def _placeholders(self) -> list[tuple[str, str, str]]:
        return sorted(
            (
                each["spec"].get("nodeName", ""),
                role,
                each["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", ""),
            )
            for each in self.cluster.pods.values()
            if (role := each["metadata"]["labels"].get(names.ROLE))
        )

    async def clear(self) -> None:
        await self.at_rest()
        await super().clear()


async def measure(live: Cluster, count: int, number: int) -> Result:
    seconds = {}
    for each in [Binding(live), Owners(live)][:: -1 if number % 2 else 1]:
        seconds[each.name] = count / await timing.burst(each, timing.slots(count, NODES, MILLICORES))
    figures = [Figure(f"{count} pods, {name}", each, "s") for name, each in seconds.items()]
    ratio = seconds[Owners.name] / seconds[Binding.name]
    return Result([*figures, Figure("dibs / create and bind", ratio, "x", "at most", 2.5)])


async def count_writes(live: Cluster, count: int) -> list[str]:
    """In a scale-up of its own, as the proxy would slow a timed one."""
    seen: list[str] = []
    async with writes.proxy(live, seen) as url:
        dibs, room = Owners(live, url), timing.slots(count, NODES, MILLICORES)
        await dibs.prepare(room)
        await asyncio.sleep(writes.QUIET_SECONDS)
        seen.clear()
        await in_lanes(dibs.submit, room)
        await in_lanes(dibs.settle, room)
        await dibs.at_rest()
        before = -1
        while len(writes.to("events", seen)) > before:  # Events come last.
            before = len(writes.to("events", seen))
            await asyncio.sleep(timing.REFILL_SECONDS)
        made = seen.copy()
        await dibs.clear()
    return made


async def run(quick: bool, runs: int) -> list[Result]:
    count = 2 * NODES if quick else OWNERS
    async with cluster.start(NODES) as live, live.watching():
        made = await count_writes(live, count)  # It also warms the control plane up.
        results = [await measure(live, count, number) for number in range(runs)]
    results[0].figures += [
        Figure(f"Writes for {count} owners", writes.of_handovers(made)),
        Figure(f"Events for {count} owners", len(writes.to("events", made))),
    ]
    results[0].samples["writes"] = made
    return results
