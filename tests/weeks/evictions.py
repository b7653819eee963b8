"""The oracle's rule that each eviction is allowed, announced and needed."""

import math
from collections import Counter

from tests.fake.api_server import grace_of, stamp
from tests.weeks import room, rules, windows
from tests.weeks.conditions import allocation_of, has_place, holder_of, is_lost
from tests.weeks.loans import is_on_loan
from tests.weeks.manifests import DRIVER
from tests.weeks.room import OF_CLASS, title
from tests.weeks.rules import AFFINITY, BOOKING, annotations_of, is_placeholder, labels_of, name_of
from tests.weeks.windows import moment

LEAVE_BY, BORROW = "dibs.dev/leave-by", "dibs.dev/borrow"
SHIELDS = {
    "scheduling.koordinator.sh/disable-preemptible": "true",
    "quota.scheduling.koordinator.sh/preemptible": "false",
}
KEEP_OFF = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
# A pod is evicted so long before its grace period requires. Stored times have whole seconds.
MARGIN, ROUNDING = 2, 1
# Notice comes within so long of its cause.
PROMPT = 10
SHORTEST_WINDOW = 300


class Evictions:
    def __init__(self, server, oracle, preemption_enabled):
        self._server, self._oracle = server, oracle
        self._default = "Any" if preemption_enabled else "Later"
        self._bound_at, self._noticed_at = {}, {}  # by the uid of a pod
        self._asked = {}  # by the title of a Booking: when its request got a place, and what it asked for
        self._sets = {}  # by uid: each set as it was last seen
        self._changed_at = {}  # by node: when a pod last came or went, or the node changed
        self._without_event = {}  # by uid: the victims whose Event has yet to be seen, and when they went
        self._borrowers = set()
        self._restarted_at = -math.inf
        server.watchers.append(self._watch)
        server.eviction_watchers.append(self._judge)

    def note_restart(self):
        """The Events that a killed process had yet to send are lost."""
        self._restarted_at = self._server.clock()

    def check(self):
        """Call this when dibs has come to rest."""
        told = {
            event["involvedObject"]["uid"] for event in self._server.events if event["reason"] == "LeaveBy"
        }
        for uid, pod in self._without_event.items():
            if uid not in told and self._restarted_at < self._noticed_at[uid]:
                self._oracle.fail("unannounced eviction", f"{title(pod)} got no Event LeaveBy")
        self._without_event.clear()
        is_booked = any(has_place(raw) or is_lost(raw) for raw in self._server.all("bookings"))
        for pod in self._server.all("pods"):
            is_over = _leave_by(pod) < self._server.clock() - PROMPT or not is_booked
            if LEAVE_BY in annotations_of(pod) and is_over and not _is_leaving(pod):
                self._oracle.fail("stale notice", f"{title(pod)} is to leave by {stamp(_leave_by(pod))}")

    def _watch(self, plural, old, new):
        now = self._server.clock()
        if plural == "pods":
            before, node = ((raw or {}).get("spec", {}).get("nodeName") for raw in (old, new))
            if new and is_on_loan(new):
                self._borrowers.add(new["metadata"]["uid"])
            if before != node:
                self._changed_at[before or node] = now
                self._bound_at.setdefault((new or old)["metadata"]["uid"], now)
            if new and LEAVE_BY in annotations_of(new) and not (old and LEAVE_BY in annotations_of(old)):
                self._noticed_at[new["metadata"]["uid"]] = now
                self._oracle.counts["notices"] += 1
        elif plural == "nodes" and new:
            self._changed_at[name_of(new)] = now
        elif plural == "reservationsets" and new:
            self._sets[new["metadata"]["uid"]] = new
        elif plural == "bookings" and new and has_place(new):
            spec = self._oracle.promised(new)["spec"]
            start, size = spec.get("schedule", {}).get("startsAt"), spec["tasks"][0]["replicas"]
            _, start_before, size_before = self._asked.get(title(new), (0, None, 0))
            if start != start_before or size > size_before:
                self._asked[title(new)] = now, start, size

    def _judge(self, pod):
        if is_placeholder(pod):
            return
        if self._ends_with_its_window(pod):
            self._oracle.counts["evictions at the end of a window"] += 1
            return
        if is_on_loan(pod) and self._server.clock() < _leave_by(pod) - ROUNDING:
            self._oracle.loans.judge(pod)
            return
        self._oracle.counts["evictions for a window"] += 1
        verdicts = [self._objection(pod, *claimant) for claimant in self._claimants(pod)]
        if None not in verdicts:
            kind, words = verdicts[0] if verdicts else ("needless eviction", "no window has closed its node")
            self._oracle.fail(kind, f"{title(pod)} on {pod['spec']['nodeName']}: {words}")
        elif pod["metadata"]["uid"] in self._noticed_at:
            self._without_event[pod["metadata"]["uid"]] = pod

    def _overstays(self, pod):
        """Whether the pod is an owner whose window has ended, or was deleted."""
        if "end" not in (joined := allocation_of(pod)):
            return False
        is_deleted = all(
            raw["metadata"]["uid"] != joined["set"] for raw in self._server.all("reservationsets")
        )
        return is_deleted or joined["end"] <= self._server.clock()

    def _ends_with_its_window(self, pod):
        joined = allocation_of(pod)
        has_ended = joined.get("end", math.inf) <= self._server.clock()
        return has_ended and self._sets[joined["set"]]["spec"].get("schedule", {}).get("atEnd") == "Evict"

    def _claimants(self, pod):
        """Each Booking that the pod may be in the way of, as it was promised, and the start of its window."""
        closing = {labels_of(member).get("dibs.dev/booking-uid") for member in self._closing(pod)}
        for booking in self._server.all("bookings"):
            window = (has_place(booking) or is_lost(booking)) and self._oracle.due_window(booking)
            if window and (booking["metadata"]["uid"] in closing or self._takes_a_shared_limit(pod)):
                yield self._oracle.promised(booking), window[0]

    def _takes_a_shared_limit(self, pod):
        return self._overstays(pod) and "limit" in self._server.find("reservationqueues", "all")["spec"]

    def _closing(self, pod):
        """The members that have closed the pod's node."""
        bridges = (other for other in self._on(pod["spec"]["nodeName"]) if _is_bridge(other))
        holders = {labels_of(bridge)["dibs.dev/holder-uid"] for bridge in bridges}
        return [raw for raw in self._server.all("reservations") if raw["metadata"]["uid"] in holders]

    def _on(self, node_name):
        return [pod for pod in self._server.all("pods") if pod["spec"].get("nodeName") == node_name]

    def _objection(self, pod, booking, start):
        for kind, rule in (
            ("forbidden eviction", self._forbidden),
            ("unannounced eviction", self._unannounced),
            ("needless eviction", self._needless),
        ):
            if words := rule(pod, booking, start):
                return kind, f"{words}, and went for {title(booking)} at {stamp(start)}"
        return None

    def setting(self, booking, field, default=None):
        """Of the Booking's queue, or else of the parent."""
        queues = (
            self._server.find("reservationqueues", n) for n in (booking["metadata"]["namespace"], "all")
        )
        return next((queue["spec"][field] for queue in queues if field in queue["spec"]), default)

    def _forbidden(self, pod, booking, start):
        evict = self.setting(booking, "evict", self._default)
        is_beside = pod["metadata"]["namespace"] == booking["metadata"]["namespace"]
        if evict == "Never":
            return "the queue evicts nobody"
        if BORROW in labels_of(pod) and (
            self._has_borrowed(pod) or not SHIELDS.items() & labels_of(pod).items()
        ):
            return None
        if SHIELDS.items() & labels_of(pod).items():
            return "it is shielded"
        if is_beside and rules.selects(booking["spec"]["owners"][0]["labelSelector"], labels_of(pod)):
            is_replaced = pod["metadata"].get("ownerReferences") and not allocation_of(pod)
            if not is_replaced or self._was_there_first(pod, booking):
                return "it is among the owners"
        if "end" in allocation_of(pod) and not self._overstays(pod):
            return "its own window lasts"
        if evict == "Any" or self._overstays_what_it_asked_for(pod):
            return None
        if self._was_there_first(pod, booking):
            return "it was there first"
        if not pod["metadata"].get("ownerReferences") or KEEP_OFF.items() & annotations_of(pod).items():
            return "it is bare, or marked as not to be evicted"
        return "it has a high priority" if pod["spec"].get("priorityClassName") == "high" else None

    def _has_borrowed(self, pod):
        return pod["metadata"]["uid"] in self._borrowers

    def _overstays_what_it_asked_for(self, pod):
        return self._overstays(pod) and (AFFINITY in annotations_of(pod) or BOOKING in labels_of(pod))

    def _was_there_first(self, pod, booking):
        return self._bound_at[pod["metadata"]["uid"]] < self._asked[title(booking)][0] - ROUNDING

    def _unannounced(self, pod, booking, start):
        now = self._server.clock()
        if LEAVE_BY not in annotations_of(pod):
            return None if self._takes_a_shared_limit(pod) else "it had no notice"
        if now < _leave_by(pod) - ROUNDING:
            return f"it was told that it had until {stamp(_leave_by(pod))}"
        notice = now - self._noticed_at[pod["metadata"]["uid"]]
        least = windows.seconds(self.setting(booking, "minNotice", "10m"))
        has_agreed = self._overstays_what_it_asked_for(pod) or BORROW in labels_of(pod)
        is_entitled = self._was_there_first(pod, booking) and not has_agreed
        return f"it had {notice:.0f} s of notice" if is_entitled and notice < least - MARGIN else None

    def _needless(self, pod, booking, start):
        if self._server.clock() < start - grace_of(pod) - MARGIN - ROUNDING:
            return "it could have stayed longer"
        if _known_end(pod) < start - MARGIN - ROUNDING:
            return "its deadline falls before the window"
        if self._takes_a_shared_limit(pod) or rules.host_ports(pod["spec"]) or "affinity" in pod["spec"]:
            return None
        if not self._is_in_the_way(pod, start):
            return "there was room beside it"
        if spare := self._free_node(pod, booking, start):
            return f"{spare} was free"
        return None

    def _is_in_the_way(self, pod, start):
        """Whether the members lack something that the pod has, once the other victims have gone too."""
        node, members = pod["spec"]["nodeName"], self._closing(pod)
        uids = {member["metadata"]["uid"] for member in members}
        staying = [
            other
            for other in self._on(node)
            if not (_is_bridge(other) or holder_of(other) in uids)
            and (other is pod or not _makes_way(other, start))
        ]
        wanted = sum(map(self._needs, members), Counter())
        return (sum(map(self._takes, staying), wanted) - self._capacity(node)) & wanted & self._takes(pod)

    def _free_node(self, pod, booking, start):
        """A node to which a plain member could have moved, if no other window could want that node."""
        now, lead_start = self._server.clock(), start - windows.lead_time(booking)
        _, end = self._oracle.due_window(booking)
        rivals = self._server.all("maintenancewindows") + self._server.all("bookings")
        if any(
            title(raw) != title(booking) and begin - windows.lead_time(raw) < end and lead_start <= until
            for rival in rivals
            for raw in (rival, *([self._oracle.promised(rival)] if has_place(rival) else []))
            for begin, until in windows.windows(raw, [(lead_start - 2 * windows.DAY, end)])
        ):
            return None
        members, spec = self._closing(pod), booking["spec"]["tasks"][0]["template"]["spec"]
        if spec.keys() != {"containers"} or rules.host_ports(spec):
            return None
        wanted = sum(map(self._needs, members), Counter())
        for node in self._server.all("nodes"):
            here, name = self._on(name_of(node)), name_of(node)
            is_calm = self._changed_at[name] < now - PROMPT and not any(map(_is_bridge, here))
            if (
                is_calm
                and not rules.taints(node)
                and sum(map(self._takes, here), wanted) <= self._capacity(name)
            ):
                return name
        return None

    def _capacity(self, node_name):
        devices = Counter(devices=1000 * len(rules.devices(self._server, node_name, DRIVER)))
        return rules.allocatable(self._server.find("nodes", node_name)) + devices

    def _needs(self, member):
        team = labels_of(member).get("dibs.dev/queue")
        return _with_devices_summed(room.member_needs(self._server, member["spec"]["template"], team))

    def _takes(self, pod):
        """The devices that a reservation holds count for its hold."""
        holder = labels_of(pod).get("dibs.dev/role") == "hold" and holder_of(pod)
        claims = (
            claim
            for claim in self._server.all("resourceclaims")
            if any(user["uid"] == pod["metadata"]["uid"] for user in claim["status"].get("reservedFor", ()))
            or annotations_of(claim).get("dibs.dev/holder-uid") == holder
        )
        devices = sum(len(rules.allocated_devices(claim)) for claim in claims)
        return rules.requests(pod["spec"]) + Counter(devices=1000 * devices)


def _with_devices_summed(needs):
    return sum((Counter({"devices" if OF_CLASS in name else name: needs[name]}) for name in needs), Counter())


def _is_bridge(pod):
    return labels_of(pod).get("dibs.dev/role") == "bridge"


def _makes_way(pod, start):
    """Whether the pod is gone by the start, or terminates and is gone soon after."""
    if _is_leaving(pod):
        return moment(pod["metadata"]["deletionTimestamp"]) <= start + SHORTEST_WINDOW
    return min(_leave_by(pod), _known_end(pod)) <= start


def _is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]


def _leave_by(pod):
    return moment(annotations_of(pod).get(LEAVE_BY), math.inf)


def _known_end(pod):
    started = moment(pod["status"].get("startTime"), math.inf)
    return started + pod["spec"].get("activeDeadlineSeconds", math.inf) + grace_of(pod)
