"""What users, administrators and machines do in a week. Each step returns a line for the story."""

import asyncio

from tests import builders
from tests.fake.api_server import merged, plural_of, stamp
from tests.weeks import chains, manifests, room, rules, windows, workloads
from tests.weeks.conditions import has_place
from tests.weeks.manifests import BIG_CLASS, DRIVER, GPU, TEAMS, thing
from tests.weeks.oracle import REPLACES
from tests.weeks.room import ENDED, OF_CLASS, title
from tests.weeks.rules import HOSTNAME, ZONE, labels_of, name_of
from tests.weeks.windows import DAY, HOUR

NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
BACKED_UP = ("reservationqueues", "bookings", "reservationsets", "reservations", "maintenancewindows")


def pick(random, objects):
    """By a lot for each name, so that leaving out another step seldom changes the choice."""
    salt = random.random()
    return min(objects, key=lambda raw: type(random)(f"{salt} {title(raw)}").random(), default=None)


def _live(week, plural):
    return [raw for raw in week.server.all(plural) if raw.get("status", {}).get("phase") not in ENDED]


def _task(week, random, app):
    requests, spec = {"cpu": random.choice([1, 2, 4])}, {}
    if week.server.all("resourceslices") and random.random() < 0.4:
        device_class, count = random.choice([DRIVER, DRIVER, BIG_CLASS]), random.choice([2, 4])
        if random.random() < 0.2 and week.has("class-names"):
            requests[device_class + OF_CLASS], words = count, [f"{count} of the class {device_class}"]
        else:
            spec, words = (
                builders.claiming(f"{device_class}-{count}"),
                [f"a claim for {count} {device_class}"],
            )
    else:
        requests[GPU] = random.choice([1, 2, 4, 4, 8, 8])
        words = [f"{requests[GPU]} GPUs"]
    known = manifests.template_rules(random, app)
    chosen = random.sample(sorted(known), random.choice([0, 0, 1, 1, 1, 2]))
    if random.random() < 0.05:
        known |= (wrong := manifests.mistakes(app))
        chosen = [random.choice(sorted(wrong))] if week.has("mistakes") else []
    for name in filter(week.has, chosen):
        spec = merged(spec, known[name])
        words.append(name)
    task = builders.task("work", random.choice([1, 1, 1, 2, 2, 3, 4]), requests, template=spec)
    task["template"]["metadata"] = {"labels": {"app": app}}
    if "port" in words:
        task["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return task, f"{task['replicas']} x ({requests['cpu']} CPUs, {', '.join(words)})"


def _book(week, random, name, **spec):
    task, words = _task(week, random, name)
    owners, tasks = chains.owners(week, name), [task]
    if random.random() < 0.1:
        launcher = builders.task("launcher", 1, {"cpu": 8}, app=f"{name}-launcher")
        launcher["template"]["metadata"] = {"labels": {"app": f"{name}-launcher"}}
        tasks, words = [task, launcher], f"{words} and a launcher of 8 CPUs"
    team = random.choice(TEAMS)
    week.server.apply(
        builders.booking(name, *tasks, namespace=team, owners=owners, allocateOnce=False, **spec)
    )
    return f"{team}/{name} asks for {words}: {spec}"


async def book(week, random, name):
    return _book(week, random, name, schedule=manifests.schedule(random, week.now))


async def book_now(week, random, name):
    return _book(week, random, name, ttl=f"{random.choice([1, 6, 30])}h")


async def book_far(week, random, name):
    schedule = manifests.schedule(random, week.now + 58 * DAY)
    return _book(week, random, name, schedule=schedule | random.choice([{}, {}, {"duration": "9600h"}]))


async def book_recurring(week, random, name):
    schedule, today = (
        manifests.schedule(random, week.now) | manifests.recurrence(random),
        week.now // DAY * DAY,
    )
    first, skipped = schedule.pop("startsAt"), stamp(today + random.randint(1, 4) * DAY)[:10]
    more = random.choice([{}, {}, {"startsAt": first}, {"skip": [skipped]}])
    days = random.choice([None, 3, 3, 4, 4, 8])
    end = {"expires": stamp(today + days * DAY + HOUR)} if days else {}
    return _book(week, random, name, schedule=schedule | (more if week.has("term-dates") else {}), **end)


async def book_next(week, random, name):
    """The same team asks for the same again, from the moment that its window ends."""
    single = [raw for raw in _live(week, "bookings") if "schedule" in raw["spec"] and not windows.recurs(raw)]
    if before := pick(random, single):
        ((_, end),) = windows.windows(before, ())
        spec = merged(before["spec"], {"schedule": {"startsAt": stamp(end), "duration": "2h"}})
        week.server.apply(thing("Booking", name, before["metadata"]["namespace"], spec=spec))
        return f"{name} asks for 2h more after {title(before)}"
    return None


async def book_instead(week, random, name):
    """An urgent request for the room of a confirmed booking, as `dibs book --replace` makes it."""
    single = [raw for raw in _live(week, "bookings") if has_place(raw) and "schedule" in raw["spec"]]
    if not (replaced := pick(random, single)):
        return None
    schedule, annotations = replaced["spec"]["schedule"], {REPLACES: title(replaced)}
    return _book(week, random, name, schedule=schedule, annotations=annotations)


async def edit(week, random, name):
    if not (booking := pick(random, [raw for raw in _live(week, "bookings") if "schedule" in raw["spec"]])):
        return None
    first, *others = booking["spec"]["tasks"]
    replicas, (task, words) = random.randint(1, 3), _task(week, random, labels_of(first["template"])["app"])
    other = manifests.schedule(random, week.now)
    hours = f"{random.choice([2, 4, 8, 10])}h"
    changes = {
        f"{replicas} replicas": {"tasks": [first | {"replicas": replicas}, *others]},
        f"a duration of {hours}": {"schedule": {"duration": hours}},
        words: {"tasks": [task, *others]},
    }
    if not windows.recurs(booking):
        changes[f"the start {other['startsAt']}"] = {"schedule": {"startsAt": other["startsAt"]}}
    words = random.choice(sorted(changes))
    week.server.patch("bookings", booking, spec=changes[words])
    return f"{title(booking)} is edited to {words}"


async def cancel(week, random, name):
    plain = [raw for raw in _live(week, "reservations") if "dibs.dev/set" not in labels_of(raw)]
    if raw := pick(random, _live(week, "bookings") + plain + _live(week, "maintenancewindows")):
        week.server.delete(plural_of(raw["kind"]), raw)
        return f"{title(raw)} is deleted"
    return None


async def reserve(week, random, name):
    gpus, ttl, team = (
        random.choice([1, 2, 4]),
        random.choice(["3h", "30h", "0s"]),
        random.choice([None, *TEAMS]),
    )
    labels = team and {"dibs.dev/queue": team}
    week.server.apply(builders.reservation(name, {GPU: gpus}, labels=labels, ttl=ttl, allocateOnce=False))
    return f"the Reservation {name} asks for {gpus} GPUs with ttl {ttl} in the queue {team}"


async def extend_reservation(week, random, name):
    if raw := pick(
        random, [raw for raw in _live(week, "reservations") if "dibs.dev/set" not in labels_of(raw)]
    ):
        week.server.patch("reservations", raw, spec={"ttl": "72h"})
        return f"the Reservation {title(raw)} gets the ttl 72h"
    return None


async def change_limit(week, random, name):
    queue, limit = week.server.find("reservationqueues", random.choice(TEAMS)), random.choice([4, 8, 16, 32])
    if GPU not in queue["spec"].get("limit", {}):
        return None
    shows = not week.server.find("reservationqueues", "all")["spec"].get("showHolders")
    week.server.patch("reservationqueues", queue, spec={"limit": {GPU: str(limit)}, "showHolders": shows})
    return f"the queue {title(queue)} gets a limit of {limit} GPUs, and showHolders: {shows}"


async def maintain(week, random, name):
    schedule = {key: manifests.schedule(random, week.now)[key] for key in ("startsAt", "duration")}
    node = pick(random, week.server.all("nodes"))
    by_zone = {"nodeSelector": {"matchLabels": {ZONE: labels_of(node)[ZONE]}}}
    spec = random.choice([{"nodeNames": [name_of(node)]}] * 3 + [by_zone])
    spec["schedule"] = random.choice([schedule] * 4 + [manifests.recurrence(random)])
    week.server.apply(thing("MaintenanceWindow", name, spec=spec))
    return f"the maintenance {name} is planned: {spec}"


def set_health(week, node, cordoned=False, ready=True):
    taints = [taint for taint in node["spec"]["taints"] if taint != NOT_READY] + [NOT_READY] * (not ready)
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    week.server.patch(
        "nodes", node, spec={"unschedulable": cordoned or None, "taints": taints}, status=status
    )


async def trouble_node(week, random, name):
    if not (node := pick(random, [node for node in week.server.all("nodes") if not room.is_troubled(node)])):
        return None
    cordoned, lasts = random.random() < 0.6, random.choice([1, 1, 10 * 60, 3 * HOUR, DAY])
    set_health(week, node, cordoned, ready=cordoned)

    async def recover():
        set_health(week, node)
        return f"{name_of(node)} is well again"

    week.plan(week.now + lasts, recover)
    return f"{name_of(node)} is {'cordoned' if cordoned else 'not Ready'}"


def _add_twin(week, node, name):
    labels, gpus = labels_of(node), node["status"]["allocatable"].get(GPU)
    week.server.apply(
        manifests.node(name, labels[ZONE], labels["model"], gpus, manifests.RESERVED in rules.taints(node))
    )
    for raw in () if gpus else manifests.slices(name, labels["model"]):
        week.server.apply(raw)


def _remove(week, node):
    week.server.delete("nodes", node)
    for raw in week.server.all("resourceslices"):
        if raw["spec"]["nodeName"] == labels_of(node)[HOSTNAME]:
            week.server.delete("resourceslices", raw)


async def add_node(week, random, name):
    _add_twin(week, node := pick(random, week.server.all("nodes")), name)
    return f"the node {name} comes, like {name_of(node)}"


async def delete_node(week, random, name):
    if len(week.server.all("nodes")) < 3:
        return None
    _remove(week, node := pick(random, week.server.all("nodes")))
    return f"{name_of(node)} is deleted"


async def replace_node(week, random, name):
    """As in a rolling upgrade with a surge node."""
    _add_twin(week, node := pick(random, week.server.all("nodes")), name)
    await asyncio.sleep(10)
    set_health(week, node, cordoned=True)
    await asyncio.sleep(10)
    _remove(week, node)
    return f"{name_of(node)} has been replaced by {name}"


async def restart(week, random, name):
    await week.restart(random.choice([0, 20]))
    return "dibs has restarted"


async def kill_in_mid_work(week, random, name):
    week.replica.client.writes_left = writes = random.randint(1, 6)
    line = await random.choice([book, book_now, edit, trouble_node])(week, random, name)
    await asyncio.sleep(2)
    await week.restart(0)
    return f"{line}; dibs was killed after {writes} writes"


async def restore(week, random, name):
    """The cluster loses all pods and all objects of dibs's kinds, and gets a backup in any order."""
    server, like_velero = week.server, random.random() < 0.5
    backup = [raw for plural in BACKED_UP for raw in server.all(plural)]
    week.oracle.expect_restore()
    await week.replica.kill()
    for plural in (*BACKED_UP, "pods", "resourceclaims"):
        for raw in server.all(plural):
            server.patch(plural, raw, metadata={"finalizers": None})
            server.delete(plural, raw, 0)
    await week.restart(1)
    random.shuffle(backup)
    for raw in backup:
        server.apply(
            merged(raw, {"status": None, "metadata": {"ownerReferences": None} if like_velero else {}})
        )
        await asyncio.sleep(random.choice([0, 0.05, 0.5]))
    return f"a backup has been restored {'as by Velero' if like_velero else 'by kubectl apply'}"


# How often each step is taken.
WEIGHTS = {
    book: 30,
    book_now: 4,
    book_far: 4,
    book_recurring: 7,
    book_next: 4,
    book_instead: 3,
    edit: 9,
    cancel: 5,
    reserve: 4,
    extend_reservation: 1,
    change_limit: 2,
    workloads.run_strangers: 4,
    maintain: 5,
    trouble_node: 8,
    add_node: 1,
    delete_node: 2,
    replace_node: 2,
    restart: 2,
    kill_in_mid_work: 3,
    restore: 2,
}
WHEN_CROWDED = {book: 20, edit: 2, cancel: 1, maintain: 1, trouble_node: 1}
