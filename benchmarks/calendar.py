"""The time for one decision of the calendar, beside many bookings on many nodes, and a tenth of both."""

import gc
import random
import time
from collections.abc import Callable, Iterator
from itertools import islice
from statistics import median
from unittest.mock import patch

from benchmarks.figures import Figure, Result, progress
from dibs.api import names
from dibs.api.booking import Waiting
from dibs.model import Cache, Config
from dibs.model.bookings import records
from dibs.model.custom_resource import instant
from dibs.scheduling.calendar import calendar_plan, firmness
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.capacity.excesses import MEMBERS

NOW, HOUR, GPU = 1_800_000_000, 3600, "nvidia.com/gpu"
BOOKINGS, NODES, TEAMS, DAYS = 10_000, 5_000, 50, 7
PODS_A_NODE, SAMPLES = 10, 30
IN_USE = {"gpus": "in-use"}  # the label of the nodes on which bare pods have one or two GPUs


class Booked:
    """Nodes of 8 GPUs with pods, and bookings of 1 to 16 nodes for 4 to 24 hours of the coming week."""

    def __init__(self, bookings: int, nodes: int) -> None:
        self.cache, self.nodes, self._random, self._version = Cache(Config()), nodes, random.Random(1), 0
        room = {"allocatable": {"cpu": "96", "memory": "1Ti", GPU: "8", "pods": "110"}}
        for number in range(nodes):
            status = {**room, "conditions": [{"type": "Ready", "status": "True"}]}
            node = self._object(f"node-{number}", status=status)
            node["metadata"]["labels"] = IN_USE if number % 3 else {}
            self.cache.nodes.take(node)
            for place in range(PODS_A_NODE):
                requests = {"cpu": "2", "memory": "8Gi", **({GPU: "1"} if place < number % 3 else {})}
                spec = {"nodeName": f"node-{number}", "containers": [{"resources": {"requests": requests}}]}
                pod = self._object(f"pod-{number}-{place}", "batch", spec=spec, status={"phase": "Running"})
                self.cache.pods.take(pod)
        self.cache.queues.take(self._object("all", spec={"limit": {GPU: 16 * nodes}}))
        for team in range(TEAMS):
            spec = {"parent": "all", "namespaces": [f"team-{team}"], "limit": {GPU: 16 * nodes}}
            self.cache.queues.take(self._object(f"team-{team}", spec=spec))
        self._hours = dict.fromkeys(sorted(self.cache.nodes), 0)  # a bit for each hour that is booked
        self._fill(bookings)

    def _object(self, name: str, namespace: str = "", **parts: dict) -> dict:
        self._version += 1
        metadata = {"name": name, "uid": name, "resourceVersion": str(self._version), "generation": 1}
        return {"metadata": {**metadata, **({"namespace": namespace} if namespace else {})}, **parts}

    def request(self, members: int, start: float, hours: int, **pod: dict) -> dict:
        container = {"name": "main", "resources": {"limits": {GPU: 8, "cpu": 64, "memory": "512Gi"}}}
        task = {"name": "work", "replicas": members, "template": {"spec": {"containers": [container], **pod}}}
        schedule = {"startsAt": instant(start), "duration": f"{hours}h", "leadTime": "0s"}
        team = f"team-{self._random.randrange(TEAMS)}"
        return self._object(f"booking-{self._version}", team, spec={"tasks": [task], "schedule": schedule})

    def _fill(self, count: int) -> None:
        """Each goes to the first nodes that are free then, as dibs would put it, but sooner."""
        while len(self.cache.bookings) < count:
            members, length = self._random.choice([1, 1, 2, 2, 4, 8, 16]), self._random.choice([4, 8, 8, 24])
            first = self._random.randrange(1, DAYS * 24)
            if len(free := [*islice(self._free(first, length), members)]) == members:
                for each in free:
                    self._hours[each] |= (2**length - 1) << first
                self._confirm(self.request(members, NOW + first * HOUR, length), free)

    def _free(self, first: int, length: int) -> Iterator[str]:
        wanted = (2**length - 1) << first
        return (name for name, hours in self._hours.items() if not hours & wanted)

    def _confirm(self, raw: dict, nodes: list[str]) -> None:
        self.cache.bookings.take(raw)
        booking = records.parse(raw)
        wanted, manifest = booking.wanted(booking.namespace), booking.manifest_in(booking.namespace)
        stored = calendar_plan.confirmation(
            self.cache, wanted, Yes([(0, {"work": dict.fromkeys(nodes, 1)})], None), NOW
        )
        in_use = [name for name in nodes if self.cache.nodes[name].labels]
        waiting = Waiting(count=len(in_use), nodes=in_use) if in_use else None
        text = stored.model_copy(update={"revision": booking.revision, "waiting": waiting}).model_dump_json()
        metadata = {**manifest["metadata"], **self._object(booking.set_name)["metadata"]}
        self.cache.sets.take(
            {**manifest, "metadata": {**metadata, "annotations": {names.CONFIRMATION: text}}}
        )

    def decide(self, members: Callable[[int], int], outcome: str, **pod: object) -> float:
        """In ms, from the Booking's record to the action. `members` gets the first hour of the request."""
        first = self._start()
        return self._timed(self.request(members(first), NOW + first * HOUR, 8, **pod), outcome)

    def _start(self) -> int:
        """An hour of the week from which some nodes are free for 8 hours, and some are not."""
        while True:
            first = self._random.randrange(24, (DAYS - 1) * 24)
            if 8 <= len([*self._free(first, 8)]) <= self.nodes - 4:
                return first

    def _timed(self, raw: dict, outcome: str) -> float:
        # With a template of its own, no window moves only so that pods can carry over into the request.
        raw["spec"]["tasks"][0]["template"]["metadata"] = {"labels": {"app": "new"}}
        self.cache.bookings.take(raw)
        began = time.perf_counter()
        uid = raw["metadata"]["uid"]
        action = firmness.settle(self.cache, uid, calendar_plan.next_action(self.cache, uid, NOW), NOW).action
        spent = time.perf_counter() - began
        got = ("moves" if action.before else "yes") if isinstance(action, Confirm) else "no"
        if outcome == "tentative" and isinstance(action, Confirm) and action.confirmation.waiting:
            got = outcome
        if (outcome, got) == ("yes", "moves"):  # Others have left it the nodes that have no pods in its way.
            got = outcome
        self.cache.bookings.observe(raw, gone=True)
        if (outcome, got) == ("moves", "no"):  # The windows on these nodes have nowhere to go.
            return self.moving()
        assert got == outcome and (isinstance(action, Confirm) or action.refusal.first_free), action
        return spent * 1000

    def _fewest_free(self, first: int) -> int:
        """How many nodes are free in the fullest of 8 hours. No move can make room for more."""
        return min(len([*self._free(hour, 1)]) for hour in range(first, first + 8))

    def yes(self) -> float:
        return self.decide(lambda _: 2, "yes")

    def new_shape(self) -> float:
        tolerations = [{"key": f"new-{self._version}", "operator": "Exists"}]
        return self.decide(lambda _: 2, "yes", tolerations=tolerations)

    def tentative(self) -> float:
        return self.decide(lambda _: 2, "tentative", nodeSelector=IN_USE)

    def no(self) -> float:
        return self.decide(lambda first: self._fewest_free(first) + 1, "no")

    def no_all_week(self) -> float:
        return self.decide(lambda _: self.nodes, "no")

    def moving(self) -> float:
        """For four nodes, by their names, that are booked then."""
        first = self._start()
        booked = self._random.sample(sorted(self._hours.keys() - set(self._free(first, 8))), 4)
        raw = self.request(4, NOW + first * HOUR, 8)
        raw["spec"]["tasks"][0]["nodeNames"] = booked
        return self._timed(raw, "moves")


# Each with its target in ms.
CASES = {
    "a yes": (Booked.yes, 50),
    "a yes to a shape that is new": (Booked.new_shape, 50),
    "a tentative answer": (Booked.tentative, 50),
    "a no to one node more than is free": (Booked.no, 50),
    "a no to the whole cluster": (Booked.no_all_week, 50),
    "a yes that moves others": (Booked.moving, 500),
}


@patch.dict(MEMBERS.limit, clear=True)  # The largest requests here are more than one namespace may have.
def run(quick: bool, runs: int) -> list[Result]:
    scale = 10 if quick else 1
    progress("filling the calendars")
    large, small = (Booked(BOOKINGS // scale // part, NODES // scale // part) for part in (1, 10))
    gc.freeze()  # as the operator does once it is in step with the cluster
    results = []
    for _ in range(runs):
        figures = []
        for name, (decide, target) in CASES.items():
            pairs = [(decide(large), decide(small)) for _ in range(3 if quick else SAMPLES)]
            whole, tenth = map(median, zip(*pairs, strict=True))
            figures.append(Figure(name, whole, "ms", "under", target))
            figures.append(Figure(f"{name} / with a tenth of both", whole / tenth, "", "at most", 12))
        results.append(Result(figures))
    return results
