"""A full calendar for the fake API server, as dibs itself would have left it."""

import math
import random
import time
from collections import defaultdict
from itertools import islice

from benchmarks import fake_objects
from benchmarks.fake_objects import GPU, GPUS_PER_NODE
from dibs.api import names
from dibs.api.names import Json
from dibs.cluster import kinds
from dibs.control.settings import Settings
from dibs.model import Cache
from dibs.model.bookings import places
from dibs.model.bookings.outlook import KEY
from dibs.model.custom_resource import instant
from dibs.scheduling.admission import admit
from dibs.scheduling.bookings import booking_plan, place_plan
from dibs.scheduling.calendar import calendar_plan, horizon
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.context import Context, ReconcileMemory
from dibs.scheduling.plans import set_plan

HOUR, WEEK_HOURS, TEAMS = 3600, 7 * 24, 50
WEEKLY_SHARE = 0.03


def request(namespace: str, name: str, members: int, schedule: Json) -> Json:
    limits = {GPU: GPUS_PER_NODE, "cpu": 64, "memory": "256Gi"}
    template = {"spec": {"containers": [{"name": "main", "resources": {"limits": limits}}]}}
    return {
        "apiVersion": names.OWN_API_VERSION,
        "kind": "Booking",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "tasks": [{"name": "work", "replicas": members, "template": template}],
            "schedule": {**schedule, "leadTime": "0s", "timeZone": "UTC"},
        },
    }


def _stored(manifest: Json) -> Json:
    metadata = manifest["metadata"]
    return {**manifest, "metadata": {**metadata, **fake_objects.identity(metadata["name"]), "generation": 1}}


def _revised(raw: Json) -> Json:
    raw["metadata"]["resourceVersion"] = str(int(raw["metadata"]["resourceVersion"]) + 1)
    return raw


class FullCalendar:
    """Bookings of 1 to 16 nodes for 4 to 24 hours of the coming week. Some of them recur every week."""

    def __init__(self, bookings: int, nodes: int) -> None:
        self.objects: dict[str, list[Json]] = defaultdict(list)  # by the path of their list
        self._cache = Cache(Settings(preemption_enabled=True).config)  # as the rig runs the operator
        self._random, self._now = random.Random(1), time.time()
        for number in range(nodes):
            self._cache.nodes.take(fake_objects.node(number, gpus=True))
        self._hours = dict.fromkeys(sorted(self._cache.nodes), 0)  # a bit for each hour that is booked
        self._add_queues({GPU: 2 * GPUS_PER_NODE * nodes})
        pairs = [self._confirmed(number) for number in range(bookings)]
        for booking, rsvset in pairs:
            self._settle(booking, rsvset)
        published = {"metadata": {"name": names.CALENDAR, "namespace": names.PUBLIC_NAMESPACE}}
        self.objects[kinds.CONFIG_MAPS.path()].append(_stored({**published, "data": {KEY: ""}}))

    def start(self, hour: int) -> float:
        return (math.ceil(self._now / HOUR) + hour) * HOUR

    def _add_queues(self, limit: Json) -> None:
        cache, head = self._cache, {"apiVersion": names.OWN_API_VERSION, "kind": "ReservationQueue"}
        specs: dict[str, Json] = {"all": {"limit": limit}}
        for team in (f"team-{number}" for number in range(TEAMS)):
            specs[team] = {"parent": "all", "namespaces": [team], "limit": limit}
        for name, spec in specs.items():
            cache.queues.take(raw := _stored({**head, "metadata": {"name": name}, "spec": spec}))
            cycle = admit.decide(cache, [], self._now)
            raw["status"] = admit.queue_status(cache, cache.queues[name], cycle, {GPU}, self._now).as_json()
            self.objects[kinds.QUEUES.path()].append(raw)

    def _book_nodes(self, weekly: bool) -> tuple[int, int, list[str]]:
        """A first hour, a length and the first nodes that are free then, as dibs would choose, but sooner."""
        while True:
            members, length = self._random.choice([1, 1, 2, 2, 4, 8, 16]), self._random.choice([4, 8, 8, 24])
            first = self._random.randrange(1, WEEK_HOURS)
            wanted = (2**length - 1) << first
            if weekly:
                wanted |= wanted << WEEK_HOURS
            free = [*islice((name for name, hours in self._hours.items() if not hours & wanted), members)]
            if len(free) == members:
                for name in free:
                    self._hours[name] |= wanted
                return first, length, free

    def _confirmed(self, number: int) -> tuple[Json, Json]:
        """A Booking and its set, as they are right after the calendar's yes."""
        cache, weekly = self._cache, self._random.random() < WEEKLY_SHARE
        first, length, nodes = self._book_nodes(weekly)
        schedule = {"startsAt": instant(self.start(first)), "duration": f"{length}h"}
        if weekly:
            schedule["cron"] = time.strftime("0 %H * * %w", time.gmtime(self.start(first)))
        team = f"team-{self._random.randrange(TEAMS)}"
        cache.bookings.take(raw := _stored(request(team, f"booking-{number}", len(nodes), schedule)))
        booking = cache.bookings[raw["metadata"]["uid"]]
        wanted, rsvset = booking.wanted(team), _stored(booking.manifest_in(team))
        checked = horizon.spans_of(wanted.times, self._now)[-1][1] if weekly else None
        yes = Yes([(0, {"work": dict.fromkeys(nodes, 1)})], checked)
        asked = {"generation": booking.generation, "revision": booking.revision, "size": booking.size}
        stored = calendar_plan.confirmation(cache, wanted, yes, booking.created + number / 1000)
        text = stored.model_copy(update=asked | {"asked_at": stored.since}).model_dump_json(
            by_alias=True, exclude_none=True
        )
        rsvset["metadata"]["annotations"][names.CONFIRMATION] = text
        cache.sets.take(rsvset)
        return raw, rsvset

    def _settle(self, booking: Json, rsvset: Json) -> None:
        """Give both their status, and the Booking its place in line."""
        cache, now, uid = self._cache, self._now, booking["metadata"]["uid"]
        context = Context(now, ReconcileMemory())
        rsvset["status"] = set_plan.next_action(cache, rsvset["metadata"]["uid"], context).status.as_json()
        cache.sets.take(_revised(rsvset))
        booking["status"] = booking_plan.next_action(cache, uid, now, math.inf).status.as_json()
        cache.bookings.take(_revised(booking))
        note = place_plan.next_action(cache, uid, now)
        booking["metadata"]["annotations"] = {names.PLACE_IN_LINE: places.text(note.request, note.place)}
        self.objects[kinds.BOOKINGS.path()].append(fake_objects.managed(booking, "kubectl"))
        self.objects[kinds.SETS.path()].append(fake_objects.managed(rsvset, "dibs"))
