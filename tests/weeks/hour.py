"""A short story about starting on time: a few nodes, and an hour of windows, ordinary pods and faults."""

from tests import builders
from tests.fake.api_server import merged, stamp
from tests.weeks import chains, manifests, steps, windows, workloads
from tests.weeks.conditions import has_place
from tests.weeks.manifests import DRIVER, GPU, TEAMS
from tests.weeks.room import title
from tests.weeks.rules import name_of
from tests.weeks.week import MONDAY, Week
from tests.weeks.windows import HOUR, MINUTE

LEAD_TIMES = (0, MINUTE, MINUTE, 5 * MINUTE, 5 * MINUTE)


def _book(week, random, name, start, lead, task=None):
    if task is None and week.server.all("resourceslices"):
        task = builders.task("work", 1, template=builders.claiming(f"{DRIVER}-{random.choice([2, 4])}"))
    task = task or builders.task("work", random.choice([1, 1, 2, 2]), {GPU: random.choice([2, 4, 8, 8])})
    task = merged(task, {"template": {"metadata": {"labels": {"app": name}}}})
    schedule = {
        "startsAt": stamp(start),
        "duration": f"{random.choice([5, 10, 20])}m",
        "leadTime": f"{lead}s",
        "atEnd": random.choice(["Keep", "Evict"]),
    }
    owners, team = chains.owners(week, name), random.choice(TEAMS)
    week.server.apply(
        builders.booking(name, task, namespace=team, owners=owners, allocateOnce=False, schedule=schedule)
    )
    spec = task["template"]["spec"]
    needs = spec.get("resourceClaims") or spec["containers"][0]["resources"]["requests"]
    return f"{team}/{name} asks for {task['replicas']} x {needs}: {schedule}"


def _pick_booking(week, random):
    return steps.pick(random, [raw for raw in week.server.all("bookings") if has_place(raw)])


async def book(week, random, name):
    start = (week.now // MINUTE + random.choice([1, 4, 12, 12, 20, 20])) * MINUTE
    return _book(week, random, name, start, random.choice(LEAD_TIMES))


async def book_after(week, random, name):
    """Some team asks for the same room, with a lead time that begins as a window ends."""
    if not (before := _pick_booking(week, random)):
        return await book(week, random, name)
    ((_, end),), lead = windows.windows(before, ()), random.choice(LEAD_TIMES)
    return _book(week, random, name, end + lead, lead, before["spec"]["tasks"][0])


async def postpone(week, random, name):
    if booking := _pick_booking(week, random):
        ((start, _),) = windows.windows(booking, ())
        week.server.patch("bookings", booking, spec={"schedule": {"startsAt": stamp(start + 7 * MINUTE)}})
        return f"{title(booking)} is put off by 7 minutes"
    return None


async def upset_an_edge(week, random, name):
    """dibs, kube-scheduler or both are away as a lead time or a window begins, or as a window ends."""
    if not (booking := _pick_booking(week, random)):
        return
    ((start, end),) = windows.windows(booking, ())
    edge = random.choice([start - windows.lead_time(booking), start, end]) + random.choice([-2.5, -0.5, 0.03])
    who, seconds = random.choice(["dibs", "kube-scheduler", "dibs and kube-scheduler"]), random.choice([1, 8])

    async def upset():
        week.tell(f"{who}: away for {seconds} s")
        if "kube-scheduler" in who:
            week.pause_scheduler(seconds)
        if "dibs" in who:
            await week.restart(seconds)
        return f"{who}: back"

    if edge > week.now:
        week.plan(edge, upset)
    return


async def trouble_node(week, random, name):
    node, cordoned = steps.pick(random, week.server.all("nodes")), random.random() < 0.5
    steps.set_health(week, node, cordoned, ready=cordoned)

    async def recover():
        steps.set_health(week, node)
        return f"{name_of(node)} is well again"

    week.plan(week.now + random.choice([1, 3, 15]) * MINUTE, recover)
    return f"{name_of(node)} is {'cordoned' if cordoned else 'not Ready'}"


# For each step: the minutes in which it may come, and what it may be.
PLOT = (
    ((0, 1), [workloads.run_strangers, None]),
    ((1, 3), [book]),
    ((3, 10), [workloads.run_strangers]),
    ((2, 12), [book, book_after, book_after]),
    ((4, 25), [workloads.run_strangers, book_after, None]),
    ((4, 25), [upset_an_edge, upset_an_edge, trouble_node, postpone, steps.cancel, None]),
)


class Hour(Week):
    LENGTH, UNIT, STEPS = HOUR, 5 * MINUTE, len(PLOT)

    def _cluster(self, random):
        for raw in manifests.cluster(random, self.values["hold_host_ports"]):
            if raw["kind"] == "ReservationQueue":
                yield merged(raw, {"spec": {"limit": None}})
            elif raw["kind"] in (
                "Namespace",
                "PriorityClass",
                "DeviceClass",
                "DeviceTaintRule",
                "ResourceClaimTemplate",
            ):
                yield raw
        with_devices = random.random() < 0.15 and self.has("devices")
        for number in range(random.choice([1, 2, 2, 3])):
            yield manifests.node(f"n{number}", "east", "big", 0 if with_devices else 8)
            yield from manifests.slices(f"n{number}", "big") if with_devices else ()

    def _step(self, number, random):
        minutes, choices = PLOT[number]
        at = MONDAY + random.randrange(*minutes) * MINUTE + 10 + 5 * number
        return at, random.choice(choices)
