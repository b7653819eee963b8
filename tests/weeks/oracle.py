"""Judges dibs by the API objects alone. It imports nothing from dibs."""

import contextlib
import math
from collections import Counter
from typing import NamedTuple

from tests.fake.api_server import stamp
from tests.weeks import room, rules, search, windows
from tests.weeks.conditions import (
    condition,
    confirmed_until,
    has_place,
    holder_of,
    is_confirmed,
    is_lost,
    is_tentative,
)
from tests.weeks.evictions import Evictions
from tests.weeks.gangs import Gangs
from tests.weeks.loans import Loans
from tests.weeks.punctuality import Punctuality
from tests.weeks.room import ENDED, OF_CLASS, Room, title
from tests.weeks.rules import is_placeholder, labels_of, name_of
from tests.weeks.windows import DAY, HOUR, MINUTE, moment

# dibs has this long to answer a change, and to assemble a window that has no lead time.
PATIENCE = 90
# For so long dibs may still act on a node's trouble that has passed.
LAG = 1
SHORTAGES = ("NoRoom", "OverLimit", "OverQuota")
REPLACES = "dibs.dev/replaces-booking"
OUTSIDE = ("nodes", "resourceslices", "maintenancewindows")


class Fault(NamedTuple):
    at: float
    kind: str
    message: str


class Oracle:
    def __init__(self, server, preemption_enabled):
        self.faults, self.missed, self.counts = [], [], Counter()
        self._server = server
        self._versions = {}  # by uid and generation: each Booking as it was written
        self._seen = set()  # what is counted only once
        self._highest = Counter()  # by limit: the highest value that it has had
        self._newcomers = set()  # the Bookings that have got their first yes since the last check
        self._backed_up = {}  # by name: each Booking with what it was promised before the last restore
        self._before_restore = {}  # those of them that were confirmed, until the next check
        self._disturbed_at = -math.inf
        self._troubled_until = {}  # by node: when it was last seen in trouble
        self._changed = True
        server.watchers.append(self._watch)
        self.punctuality = Punctuality(server, self)
        self._gangs = Gangs(server, self)
        self.loans = Loans(server, self)
        self.evictions = Evictions(server, self, preemption_enabled)

    def promised(self, booking):
        """The Booking with the spec that is confirmed, which is an earlier one while an edit is refused."""
        metadata = booking["metadata"]
        # A Booking that was restored with a refused edit has no generation of what is confirmed.
        unless_said = 0 if condition(booking).get("reason") == "EditRefused" else metadata["generation"]
        generation = booking.get("status", {}).get("confirmedGeneration", unless_said)
        version = self._versions.get((metadata["uid"], generation)) or self._backed_up[title(booking)]
        return self.asked(booking) | {"spec": version["spec"]}

    def asked(self, booking):
        """The Booking with the time of its first creation, from which a ttl counts even after a restore."""
        first = self._backed_up.get(title(booking), booking)["metadata"]["creationTimestamp"]
        return booking | {"metadata": booking["metadata"] | {"creationTimestamp": first}}

    def open_window(self, booking):
        return self._window(booking, 0)

    def due_window(self, booking, ahead=0):
        """The window that is open or in its lead time, or will be in `ahead` seconds."""
        return self._window(booking, windows.lead_time(self.promised(booking)) + ahead)

    def _window(self, booking, ahead):
        now = self._server.clock()
        spans = windows.windows(self.promised(booking), [(now - 2 * DAY, now + DAY)])
        return next(((s, e) for s, e in spans if s - ahead <= now < e and s < confirmed_until(booking)), None)

    def expect_restore(self):
        self._backed_up = {title(raw): self.promised(raw) for raw in self._server.all("bookings")}
        self._before_restore = {title(raw): self.promised(raw) for raw in self._confirmed()}

    def check(self):
        """Call this once dibs has had `PATIENCE` since the last change from outside."""
        self._check_restored()
        for booking in self._confirmed():
            (self._check_assembled if is_confirmed(booking) else self._check_tentative)(booking)
        self.evictions.check()
        self._gangs.check()
        self.loans.check()
        self._check_nodes()
        self._check_held_within_limits()
        for check in (self._check_promises, self._check_lost, self._count_noes) if self._changed else ():
            with self._searching():
                check()
        self._changed = False

    def fail(self, kind, message):
        self.faults.append(Fault(self._server.clock(), kind, message))

    def _count_once(self, what, *identity):
        if is_new := (what, identity) not in self._seen:
            self._seen.add((what, identity))
            self.counts[what] += 1
        return is_new

    @contextlib.contextmanager
    def _searching(self):
        try:
            yield
        except search.TooHard:
            self.counts["searches given up"] += 1

    def _confirmed(self):
        """The Bookings that have a place in the calendar, be it a tentative one."""
        return [raw for raw in self._server.all("bookings") if has_place(raw)]

    def _placed(self):
        """The Bookings that have had a yes, and have not ended."""
        return [raw for raw in self._server.all("bookings") if has_place(raw) or is_lost(raw)]

    def _demands(self, view, bookings):
        demands = (view.of_booking(self.promised(raw), confirmed_until(raw)) for raw in bookings)
        return [demand for of_one in demands for demand in of_one]

    def _watch(self, plural, old, new):
        edited = not (old and new and old["metadata"]["generation"] == new["metadata"]["generation"])
        self._changed |= plural in (*OUTSIDE, "bookings", "reservationqueues") and (
            edited or condition(old).get("message") != condition(new).get("message")
        )
        if plural == "nodes" and old and room.is_troubled(old):
            self._troubled_until[name_of(old)] = self._server.clock()
        if plural in OUTSIDE and edited:
            self._disturbed_at = self._server.clock()
        elif plural in ("reservationqueues", "resourcequotas") and edited:
            self._highest |= Counter({key: limit for key, (limit, _) in room.limits(self._server).items()})
            self._newcomers.clear()
        elif plural == "bookings" and new:
            self._versions.setdefault((new["metadata"]["uid"], new["metadata"]["generation"]), new)
            if has_place(new) and self._count_once("confirmed", title(new)):
                self._newcomers.add(title(new))
            if is_lost(old) and has_place(new):  # The oldest win, so a newer one may now give way.
                self._disturbed_at = self._server.clock()
            if not edited and condition(old).get("status") in ("True", "Unknown"):
                if is_tentative(new) and not is_tentative(old):
                    self.counts["turned tentative"] += 1
                with self._searching():
                    self._check_loss(old, new)

    def _unconfirmed_starts(self, booking):
        """The starts of the windows to come that the Booking was promised, and is not confirmed for now."""
        now, promised = self._server.clock(), self.promised(booking)
        until = confirmed_until(booking) if condition(booking).get("status") in ("True", "Unknown") else 0
        spans = windows.windows(promised, [(now - 2 * DAY, now + room.COMPARED)])
        return [start for start, end in spans if now < end and until <= start]

    def _check_loss(self, before, booking):
        """A recurring Booking that stays Confirmed has lost something too if its confirmedUntil falls."""
        same_spec = before["status"].get("confirmedGeneration") == booking["status"].get(
            "confirmedGeneration"
        )
        if has_place(booking) and not (same_spec and confirmed_until(booking) < confirmed_until(before)):
            return
        if not (
            lost := [start for start in self._unconfirmed_starts(booking) if start < confirmed_until(before)]
        ):
            return
        if self._is_replaced(booking):
            self.counts["replaced"] += 1
            return
        if title(booking) in self._before_restore and self.due_window(before):
            self.counts["gave up its holds in a restore"] += 1  # `_check_restored` sees that it comes back.
            return
        self.counts["lost"] += 1
        is_recent = self._server.clock() < self._disturbed_at + PATIENCE
        is_contested = any(raw is not booking and self._unconfirmed_starts(raw) for raw in self._placed())
        message = f"{title(booking)}: {condition(booking).get('reason')}: {condition(booking).get('message')}"
        if not (is_recent or is_contested or any(map(room.is_troubled, self._server.all("nodes")))):
            self.fail("lost without a cause", message)
        elif self._has_room(booking, lost[0]):
            self.fail("lost although all fit", message)

    def _is_replaced(self, booking):
        notes = (raw["metadata"].get("annotations", {}) for raw in self._server.all("bookings"))
        return any(annotations.get(REPLACES) == title(booking) for annotations in notes)

    def _taken(self, view, apart_from=None):
        """All that may have a claim, as a window that was lost may be older than the one in question."""
        demands = view.of_reservations()
        for raw in (raw for raw in self._placed() if raw is not apart_from):
            lost = self._unconfirmed_starts(raw)
            # A confirmed window has room somewhere, even if the cautious reading finds it none.
            demands += (d for d in view.of_booking(self.promised(raw)) if d.choices or d.start not in lost)
        return demands

    def _has_room(self, booking, last_start, bounds=None, without=()):
        recovered = [name for name, at in self._troubled_until.items() if self._server.clock() < at + LAG]
        view = Room(self._server, cautious=True, bounds=bounds, just_recovered=recovered, without=without)
        wanted = view.of_booking(self.promised(booking), until=last_start + 1)
        return not search.unplaceable(self._taken(view, booking) + wanted, view.capacity, title(booking))

    def _new_nodes(self):
        """The nodes that may be replacing others, for which a lost window waits."""
        nodes = self._server.all("nodes")
        age = 2 * HOUR if any(node["spec"].get("unschedulable") for node in nodes) else 10 * MINUTE + PATIENCE
        since = self._server.clock() - age
        return [name_of(node) for node in nodes if moment(node["metadata"]["creationTimestamp"]) > since]

    def _check_lost(self):
        for booking in self._placed():
            queue = self._server.find("reservationqueues", booking["status"]["queue"])
            starts = self._unconfirmed_starts(booking) if "maxAdvance" not in queue["spec"] else ()
            if starts and self._has_room(booking, starts[0], room.limits(self._server), self._new_nodes()):
                message = f"{title(booking)} fits at {stamp(starts[0])}: {condition(booking)['message']}"
                self.fail("stays lost", message)

    def _check_restored(self):
        now, bookings = self._server.clock(), {title(raw): raw for raw in self._server.all("bookings")}
        for name, before in self._before_restore.items():
            lasts = any(end > now for _, end in windows.windows(before, [(now, now + 31 * DAY)]))
            if (
                lasts
                and not (has_place(bookings[name]) or self._is_replaced(bookings[name]))
                and not any(map(room.is_troubled, self._server.all("nodes")))
            ):
                self.fail("lost in a restore", f"{name}: {condition(bookings[name]).get('message')}")
        self._before_restore = {}

    def _check_tentative(self, booking):
        """Under Never a window is tentative until it is held, and otherwise only while pods are there."""
        self._count_once("tentative", title(booking))
        pods = (pod for pod in self._server.all("pods") if pod["spec"].get("nodeName"))
        if self.evictions.setting(booking, "evict") == "Never":
            window = self.open_window(booking)
            if not window or self._server.clock() < window[0] + PATIENCE:
                return
        if all(map(is_placeholder, pods)):
            self.fail("tentative for nobody", f"{title(booking)}: {condition(booking)['message']}")

    def _check_assembled(self, booking):
        window = self.open_window(booking)
        since = self.punctuality.confirmed_since(booking)
        if window is None or self._server.clock() < max(window[0], since) + PATIENCE - LAG:
            return
        self._count_once("windows assembled", title(booking), window[0])
        if lack := self.shortfall(booking):
            said = " ".join(condition(booking, kind).get("message", "") for kind in ("Ready", "Blocked"))
            self.fail("not assembled", f"{title(booking)} {lack}: {said}")
        for task in self.promised(booking)["spec"]["tasks"]:
            self._check_out_of_maintenance(booking, window, self._nodes_held(booking, task))

    def shortfall(self, booking):
        """Words for the first task that lacks members, if one does."""
        for task in self.promised(booking)["spec"]["tasks"]:
            if (held := len(self._nodes_held(booking, task))) < task["replicas"]:
                return f"holds {held} of {task['replicas']}"
        return None

    def _nodes_held(self, booking, task):
        needs = room.member_needs(self._server, task["template"], booking["metadata"]["namespace"])
        wanted = {"dibs.dev/booking-uid": booking["metadata"]["uid"], "dibs.dev/task": task["name"]}
        members = (
            raw for raw in self._server.all("reservations") if wanted.items() <= labels_of(raw).items()
        )
        return [node for member in members if (node := self._node_holding(member, needs))]

    def _node_holding(self, member, needs):
        """The node on which the member's holds and owners together have all that it needs."""
        uid = member["metadata"]["uid"]
        pods = [
            pod for pod in self._server.all("pods") if pod["spec"].get("nodeName") and holder_of(pod) == uid
        ]
        claims = (
            claim
            for claim in self._server.all("resourceclaims")
            if claim["metadata"].get("annotations", {}).get("dibs.dev/holder-uid") == uid
        )
        devices = {device for claim in claims for device in rules.allocated_devices(claim)}
        for node in {pod["spec"]["nodeName"] for pod in pods}:
            has = sum(
                (rules.requests(pod["spec"]) for pod in pods if pod["spec"]["nodeName"] == node), Counter()
            )
            for name in (name for name in needs if name.endswith(OF_CLASS)):
                has[name] = 1000 * len(
                    devices & {*rules.devices(self._server, node, name.removesuffix(OF_CLASS))}
                )
            if needs <= has:
                return node
        return None

    def _check_out_of_maintenance(self, booking, window, nodes):
        for raw in self._server.all("maintenancewindows"):
            in_time = (
                moment(raw["metadata"]["creationTimestamp"])
                < window[0] - windows.lead_time(booking) - PATIENCE
            )
            down = [name for name in nodes if room.covers(raw["spec"], self._server.find("nodes", name))]
            spans = windows.windows(raw, [(window[0] - DAY, window[1])])
            if (
                in_time
                and down
                and any(start < window[1] and self._server.clock() < end for start, end in spans)
            ):
                self.fail("held in maintenance", f"{title(booking)} is on {down[0]} during {title(raw)}")

    def _check_nodes(self):
        pods = [pod for pod in self._server.all("pods") if labels_of(pod).get("dibs.dev/role") != "bridge"]
        for node in self._server.all("nodes"):
            here = (
                rules.requests(pod["spec"]) for pod in pods if pod["spec"].get("nodeName") == name_of(node)
            )
            if excess := sum(here, Counter()) - rules.allocatable(node):
                self.fail("node overfull", f"the pods on {name_of(node)} request too much {min(excess)}")
        claims = self._server.all("resourceclaims")
        for device, count in Counter(d for claim in claims for d in rules.allocated_devices(claim)).items():
            if count > 1:
                self.fail("node overfull", f"{count} claims have the device {'/'.join(device)}")

    def _check_held_within_limits(self):
        teams = {
            raw["metadata"]["uid"]: labels_of(raw).get("dibs.dev/queue")
            for raw in self._server.all("reservations")
        }
        pods = [pod for pod in self._server.all("pods") if pod["spec"].get("nodeName")]
        for (name, resource), (_, namespaces) in room.limits(self._server).items():
            held = sum(
                rules.requests(p["spec"])[resource] for p in pods if teams.get(holder_of(p)) in namespaces
            )
            if name.startswith("queue") and held > self._highest[name, resource]:
                self.fail("limit passed", f"{name} holds {held // 1000} {resource}")

    def _check_promises(self):
        """A lower limit takes nothing away, so only a newcomer's own windows are held to the present one."""
        view = Room(self._server, cautious=False)
        if group := search.unplaceable(self._demands(view, self._confirmed()), view.capacity):
            self.fail("overbooked", _describe(group))
        newcomers, self._newcomers = self._newcomers, set()
        booked = [
            (raw, *span)
            for raw in self._confirmed()
            for span in view.spans(self.promised(raw), confirmed_until(raw))
        ]
        needs = {title(raw): room.total_needs(self._server, self.promised(raw)) for raw in self._confirmed()}
        for (name, resource), (limit, teams) in room.limits(self._server).items():
            bounded = [
                (title(raw), max(start, self._server.clock()), end)
                for raw, start, end in booked
                if raw["metadata"]["namespace"] in teams and needs[title(raw)][resource]
            ]
            for _, at, _ in bounded:
                takers = {taker for taker, start, end in bounded if start <= at < end}
                total = sum(needs[taker][resource] for taker in takers)
                if total > (limit if takers & newcomers else self._highest[name, resource]):
                    self.fail("limit passed", f"{name} has {total // 1000} {resource} booked at {stamp(at)}")
                    return

    def _count_noes(self):
        view = Room(self._server, cautious=True, bounds=room.limits(self._server))
        refused = [raw for raw in self._server.all("bookings") if condition(raw).get("reason") in SHORTAGES]
        refused = [raw for raw in refused if raw["status"].get("phase") not in ENDED]
        taken = refused and self._taken(view)
        for booking in refused:
            if not (asked := view.of_booking(self.asked(booking))):
                continue
            request = booking["metadata"]["uid"], booking["metadata"]["generation"]
            has_room = not search.unplaceable(taken + asked, view.capacity, title(booking))
            self._count_once("noes", *request)
            if not search.unplaceable(asked, view.capacity):
                self._count_once("noes that others caused", *request)
            if has_room and self._count_once("noes that could have been a yes", *request):
                self.counts[f"noes that could have been a yes, {self._circumstance()}"] += 1
                message = f"{title(booking)}, {self._circumstance()}: {condition(booking)['message']}"
                self.missed.append(Fault(self._server.clock(), "could have been a yes", message))

    def _circumstance(self):
        """dibs keeps the claim of a lost window, and holds a new node back in case it replaces another."""
        if any(map(self._unconfirmed_starts, self._placed())):
            return "while a lost window keeps its claim"
        return "while a node is new" if self._new_nodes() else "for no known cause"


def _describe(group):
    names = ", ".join(sorted({demand.name for demand in group}))
    return f"no choice of nodes holds {names} from {stamp(group[0].start)}"
