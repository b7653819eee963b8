"""The cluster's room over time, read from API objects, as demands for the search.

Where the manual leaves dibs a choice, there are two readings. What does not fit the generous one is surely
overbooked, and what fits the cautious one surely has room.
"""

import itertools
import math
from collections import Counter

from tests.fake.api_server import POD_SECURITY, invalid_field
from tests.weeks import rules, windows
from tests.weeks.rules import labels_of, name_of
from tests.weeks.search import Demand
from tests.weeks.windows import DAY, HOUR, moment

HOLDS = "dibs-holds"
OF_CLASS = ".deviceclass.resource.k8s.io/devices"
ENDED = ("Expired", "Failed", "Succeeded")
# A node's passing trouble counts against the windows of about the next day.
SURELY_NEAR, PERHAPS_NEAR = 22 * HOUR, 26 * HOUR
# Recurring windows are compared for so long, and for a week from each later first window.
COMPARED = 9 * DAY
WHOLE_DOMAIN = 100


def title(raw):
    return "/".join(filter(None, (raw["metadata"].get("namespace"), name_of(raw))))


def is_troubled(node):
    return any(taint["key"].startswith("node.kubernetes.io/") for taint in rules.taints(node))


def member_needs(server, template, namespace):
    """In thousandths. Devices go by the names of their classes, as in a queue's limit."""
    needs = rules.requests(template["spec"])
    for claim in template["spec"].get("resourceClaims", ()):
        source = server.find("resourceclaimtemplates", claim["resourceClaimTemplateName"], namespace)
        for request in source["spec"]["spec"]["devices"]["requests"]:
            needs[request["exactly"]["deviceClassName"] + OF_CLASS] += 1000 * request["exactly"]["count"]
    return needs


def total_needs(server, booking):
    total = Counter()
    for task in booking["spec"]["tasks"]:
        needs = member_needs(server, task["template"], booking["metadata"]["namespace"])
        total.update({name: value * task["replicas"] for name, value in needs.items()})
    return total


def limits(server):
    """By the name of a queue or quota and by resource: the limit, and the namespaces that it bounds."""
    queues, bounds = {name_of(queue): queue["spec"] for queue in server.all("reservationqueues")}, {}
    for name, spec in queues.items():
        below = [other for other in queues.values() if other is spec or other.get("parent") == name]
        namespaces = {namespace for other in below for namespace in other.get("namespaces", ())}
        for resource, value in spec.get("limit", {}).items():
            bounds[f"queue {name}", resource] = rules.thousandths(value), namespaces
    for quota in server.all("resourcequotas"):
        for resource, value in quota["spec"]["hard"].items():
            key = f"quota {title(quota)}", resource.removeprefix("requests.")
            bounds[key] = rules.thousandths(value), {quota["metadata"]["namespace"]}
    return bounds


class Room:
    def __init__(self, server, cautious, bounds=None, just_recovered=(), without=()):
        self._server, self._now, self._cautious, self._bounds = server, server.clock(), cautious, bounds or {}
        self._nodes = {name_of(node): node for node in server.all("nodes")}
        self._troubled = {name for name, node in self._nodes.items() if is_troubled(node)} | {*just_recovered}
        self._without = without
        self.capacity = Counter({key: limit for key, (limit, _) in self._bounds.items()})
        for name, node in self._nodes.items():
            self.capacity.update({(name, key): value for key, value in rules.allocatable(node).items()})
            self.capacity[name, "port"] = 1
        for spec in (raw["spec"] for raw in server.all("resourceslices")):
            self.capacity[spec["nodeName"], spec["driver"]] += 1000 * len(rules.untainted(server, spec))
        self._apps = Counter(
            (raw["metadata"]["namespace"], labels_of(raw["spec"]["tasks"][0]["template"])["app"])
            for raw in server.all("bookings")
        )
        dated = (
            raw["spec"].get("schedule", {})
            for raw in server.all("bookings") + server.all("maintenancewindows")
        )
        firsts = {moment(schedule.get("startsAt"), 0) for schedule in dated}
        self._periods = [(self._now - 2 * DAY, self._now + COMPARED)]
        self._periods += [
            (first - DAY, first + 7 * DAY) for first in firsts if first > self._now + COMPARED - 3 * DAY
        ]
        self._downtimes = [
            (*window, {name for name, node in self._nodes.items() if covers(raw["spec"], node)})
            for raw in server.all("maintenancewindows")
            for window in windows.windows(raw, self._periods)
        ]

    def spans(self, booking, until):
        spans = windows.windows(booking, self._periods)
        return [(start, end) for start, end in spans if self._now < end and start < until]

    def of_booking(self, booking, until=math.inf):
        team, lead, demands = booking["metadata"]["namespace"], windows.lead_time(booking), []
        for task in booking["spec"]["tasks"]:
            placements, by_closed = self._placements(task, team), {}
            for start, end in self.spans(booking, until):
                begun, closed = start - lead <= self._now, self._closed(start - lead * self._cautious, end)
                if begun and not self._cautious:
                    closed = frozenset()  # A member may stay where it is.
                if closed not in by_closed:
                    by_closed[closed] = [pair for pair in placements if closed.isdisjoint(pair[0])]
                held = self._held(booking, task) if begun and self._cautious else None
                choices = [taken for counts, taken in by_closed[closed] if not held or held <= counts]
                demands.append(
                    Demand(start - lead * self._cautious, start, end, title(booking), team, choices)
                )
        return demands

    def of_reservations(self):
        """The plain reservations, each on its node until it ends."""
        demands = []
        for raw in self._server.all("reservations"):
            status, end = raw.get("status", {}), "dibs.dev/set" not in labels_of(raw) and windows.expiry(raw)
            if not end or status.get("phase") in ENDED:
                continue
            needs, node = rules.requests(raw["spec"]["template"]["spec"]), status.get("nodeName")
            taken = {(node, name): value for name, value in needs.items() if node in self._nodes}
            taken |= self._limited(needs, labels_of(raw).get("dibs.dev/queue"))
            end = moment(status.get("heldUntil"), end)
            demands.append(Demand(1, 1, end, title(raw), title(raw), [taken]))
        return demands

    def _closed(self, start, end):
        near = start < self._now + (PERHAPS_NEAR if self._cautious else SURELY_NEAR)
        down = (
            nodes
            for begin, until, nodes in self._downtimes
            if begin < end and start < until and self._now < until
        )
        return frozenset(self._troubled if near else ()).union(self._without, *down)

    def _held(self, booking, task):
        wanted = {"dibs.dev/booking-uid": booking["metadata"]["uid"], "dibs.dev/task": task["name"]}
        members = (
            raw for raw in self._server.all("reservations") if wanted.items() <= labels_of(raw).items()
        )
        return Counter(filter(None, (member.get("status", {}).get("nodeName") for member in members)))

    def _limited(self, needs, team):
        return {
            key: needs[key[1]] for key, (_, teams) in self._bounds.items() if team in teams and needs[key[1]]
        }

    def _placements(self, task, team):
        """Each way to put the task's members on empty nodes: how many go where, and what they take."""
        template, replicas = task["template"], task["replicas"]
        needs = member_needs(self._server, template, team)
        limited = self._limited(Counter({name: value * replicas for name, value in needs.items()}), team)
        shapes = {name: shape for name in self._nodes if (shape := self._shape(template, needs, team, name))}
        placements = []
        for names in itertools.combinations_with_replacement(shapes, replicas):
            counts = Counter(names)
            taken = {
                (name, key): value * counts[name] for name in counts for key, value in shapes[name].items()
            }
            if all(value <= self.capacity[key] for key, value in taken.items()) and self._gang_allows(
                template, names
            ):
                placements.append((counts, taken | limited | self._presence(template, team, names)))
        return placements

    def _presence(self, template, team, names):
        """Where two Bookings have pods of one app, a pod that repels that app takes a whole domain."""
        if self._apps[team, app := labels_of(template)["app"]] < 2:
            return {}
        repelling = {term["topologyKey"] for term in rules.required(template["spec"], "podAntiAffinity")}
        taken = {
            (labels_of(self._nodes[name])[key], (team, app)): WHOLE_DOMAIN if key in repelling else 1
            for name in names
            for key in (rules.HOSTNAME, rules.ZONE)
        }
        self.capacity |= dict.fromkeys(taken, WHOLE_DOMAIN)
        return taken

    def _shape(self, template, needs, team, name):
        """What one member takes of this node, or None if it cannot run there."""
        spec, node, shape = template["spec"], self._nodes[name], Counter()
        lasting = (
            taint for taint in rules.taints(node) if not taint["key"].startswith("node.kubernetes.io/")
        )
        if not (rules.wants_node(spec, node) and all(rules.tolerates(spec, taint) for taint in lasting)):
            return None
        if invalid_field(template) or not rules.reaches_volumes(self._server, spec, team, node):
            return None
        if rules.host_ports(spec):
            if labels_of(self._server.find("namespaces", HOLDS))[POD_SECURITY] == "restricted":
                return None
            shape["port"] = 1
        for resource, value in needs.items():
            if resource.endswith(OF_CLASS):  # On one node, all the devices of a driver are alike.
                if not (devices := rules.devices(self._server, name, resource.removesuffix(OF_CLASS))):
                    return None
                resource = devices[0][0]
            shape[resource] += value
        return shape

    def _gang_allows(self, template, names):
        spec, labels = template["spec"], labels_of(template)

        def domains(rule):
            return [labels_of(self._nodes[name]).get(rule["topologyKey"]) for name in names]

        for term in rules.required(spec, "podAntiAffinity"):
            if rules.selects(term["labelSelector"], labels) and len(set(domains(term))) < len(names):
                return False
        for term in rules.required(spec, "podAffinity"):
            if not rules.selects(term["labelSelector"], labels) or len(set(domains(term))) > 1:
                return False
        for rule in spec.get("topologySpreadConstraints", ()):
            counts, wanted = (
                Counter(domains(rule)),
                (n for n in self._nodes.values() if rules.wants_node(spec, n)),
            )
            every = {labels_of(node).get(rule["topologyKey"]) for node in wanted} - {None}
            if None in counts or max(counts.values()) - min(counts[key] for key in every) > rule["maxSkew"]:
                return False
        return True


def covers(spec, node):
    return name_of(node) in spec.get("nodeNames", ()) or rules.selects(
        spec.get("nodeSelector"), labels_of(node)
    )
