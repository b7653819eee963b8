"""The auditor's rules about room. It replays what the watches brought in the order of etcd's versions."""

from collections import Counter, defaultdict

from tests.harness import ranks
from tests.harness.device_ledger import DeviceLedger
from tests.harness.evictions import Evictions
from tests.harness.facts import TERMINAL, Claim, Node, Pod, Reservation, total
from tests.harness.limits import Limits
from tests.harness.loans import Loans

# kube-scheduler marks a victim a little after it has chosen it. A bridge that went this recently counts.
RECENT_VERSIONS = 200


class Ledger:
    def __init__(self, sabotaged):
        self.found = []
        self._sabotaged = sabotaged
        self._pods, self._reservations, self._nodes = {}, {}, {}
        self._on_node = defaultdict(dict)  # None has the pods that wait
        self._of_holder = defaultdict(dict)
        self._used = set()  # reservations that ever had an owner
        self._lost = set()  # reservations that lost room in a way that no bridge can prevent
        self._unreported = {}
        self._bridged_at = {}
        self._limits = Limits(self._reservations, self._taken)
        self._loans = Loans(self._reservations, self._of_holder)
        self._evictions = Evictions(self._nodes, self._reservations, self._on_node, self._loans)
        self._devices = DeviceLedger(self._reservations, self._pods, self.found)

    def take(self, version, fact, gone):
        if isinstance(fact, Claim):
            return self._devices.take(fact, gone)
        if isinstance(fact, Pod):
            return self._take_pod(version, fact, gone)
        self._limits.take(version, fact, gone)
        self._evictions.take(fact, gone)
        if not isinstance(fact, Node | Reservation):
            return None
        table, key = (self._nodes, fact.name) if isinstance(fact, Node) else (self._reservations, fact.uid)
        table[key] = fact
        if gone:
            del table[key]
        if fact.uid in self._unreported and (gone or not fact.ready):
            del self._unreported[fact.uid]
        return None

    def outstanding(self):
        """What is wrong unless a write that is on its way puts it right."""
        ready = [each for each in self._reservations.values() if each.ready and each.node in self._nodes]
        return [
            *(("unreported", detail) for detail in self._unreported.values()),
            *(
                ("false-ready", f"{each.name} is Ready, and {each.node} {objection}")
                for each in ready
                if (objection := self._objection(each))
            ),
            *(
                ("needless-eviction", detail)
                for detail in self._evictions.outstanding() + self._loans.outstanding()
            ),
        ]

    def _take_pod(self, version, pod, gone):
        if old := self._pods.get(pod.uid):
            if pod.role == "bridge":
                self._bridged_at[pod.node] = version
            elif pod.disrupted and not old.disrupted and pod.uid not in self._sabotaged:
                detail = self._for_a_bridge(version, pod) or self._evictions.judge(pod)
                if detail:
                    self.found.append(("needless-eviction", detail))
            del self._pods[pod.uid], self._of_holder[old.holder][pod.uid]
            self._on_node[old.node].pop(pod.uid, None)
        if not gone:
            self._pods[pod.uid] = self._of_holder[pod.holder][pod.uid] = pod
        if not (gone or pod.over):
            self._on_node[pod.node][pod.uid] = pod
            if old and pod.node and not old.node and not pod.role:
                self._check_binding(pod)
                self._devices.check_binding(pod)
            if pod.node and not (old and (old.node, old.holder) == (pod.node, pod.holder)):
                self.found += [("over-limit", detail) for detail in self._limits.exceeded(pod.holder)]
            if old and pod.inside and old.requests - pod.requests and not self._covered(pod, "/surplus"):
                self._lost.add(pod.holder)
        elif old and old.node and not old.over and self._beyond_help(pod):
            self._lost.add(pod.holder)
        self._loans.take(old, pod, gone)
        if pod.owner:
            self._used.add(pod.holder)
        if (
            pod.holder in self._lost
            and (held := self._reservations.get(pod.holder))
            and not self._lacks(held)
        ):
            self._lost.remove(pod.holder)
            self._unreported.pop(pod.holder, None)

    def _beyond_help(self, pod):
        """The design's limits: an owner that went before its bridge came, or a hold that others ended."""
        ended = pod.inside or pod.over or pod.uid in self._sabotaged
        if pod.role == "hold" and self._bequeathed(pod):
            return True
        # dibs raises a bridge before it evicts an owner, so only others' evictions excuse a covered pod.
        taken = pod.disrupted and not (pod.inside and pod.disrupted == "EvictionByEvictionAPI")
        return pod.role != "bridge" and (taken or (ended and not self._covered(pod)))

    def _covered(self, pod, part=""):
        return any(pod.uid + part in other.covers for other in self._of_holder[pod.holder].values())

    def _bequeathed(self, hold):
        """Whether another member of its set takes over the room. The old member then has to go."""
        held = self._reservations.get(hold.holder)
        heirs = (each.holder for each in self._on_node[hold.node].values() if hold.uid in each.covers)
        others = (self._reservations.get(uid) for uid in heirs if uid != hold.holder)
        return bool(held) and any(other and other.group == held.group for other in others)

    def _moved(self, held):
        """Whether it has room on another node, by a move or an adoption, that status has yet to name."""
        bound = [pod for pod in self._of_holder[held.uid].values() if pod.node and not pod.over]
        replaced = {uid for pod in bound for uid in pod.replaces}
        return any(pod.replaces and pod.node != held.node and pod.uid not in replaced for pod in bound)

    def _taken(self, held):
        """The part of its amount that a reservation holds or that its owners use, unless it has ended."""
        if held.phase in TERMINAL or held.deleting or (held.once and held.uid in self._used):
            return Counter()
        pods = self._of_holder[held.uid].values()
        return held.amount & total(pod for pod in pods if pod.node and not pod.over and pod.role != "bridge")

    def _objection(self, held):
        """Why its node would not run a pod like the template in the place of its holds."""
        node, holds = self._nodes[held.node], self._own(held, "hold")
        others = (
            pod
            for pod in self._on_node[node.name].values()
            if pod.role != "bridge" and not (pod.role and pod.holder == held.uid)
        )
        short = total(holds) - (node.allocatable - total(others))
        return node.objection(held) or (f"is short of {dict(short)}" if short else None)

    def _own(self, held, role):
        """A reservation's live pods of one role on its node. Owners have no role."""
        pods = self._of_holder[held.uid].values()
        here = (pod for pod in pods if pod.node == held.node in self._nodes and not pod.over)
        return [pod for pod in here if ("borrower" if pod.borrows else pod.role) == role]

    def _lent(self, held):
        return (held.amount - total(self._own(held, None))) & total(self._own(held, "borrower"))

    def _unused(self, held):
        return held.amount - total(self._own(held, None)) - self._lent(held)

    def _lacks(self, held):
        return self._unused(held) - total(self._own(held, "hold"))

    def _promised(self, node):
        """The reservations that say that they hold room on this node."""
        here = (each for each in self._reservations.values() if each.ready and each.node == node)
        return [each for each in here if not ((each.once and each.uid in self._used) or self._moved(each))]

    def _check_binding(self, pod):
        if not (node := self._nodes.get(pod.node)):
            return
        real = total(each for each in self._on_node[pod.node].values() if not each.role)
        others = [each for each in self._promised(pod.node) if each.uid != pod.holder]

        def intrudes(reservations):
            kept = sum(map(self._unused, reservations), Counter())
            return (real + kept - node.allocatable) & pod.requests & kept

        if intrudes(whole := [each for each in others if each.uid not in self._lost]):
            self.found.append(("stolen", f"{pod.name} took the room of {[each.name for each in whole]}"))
        elif intrudes(others):
            for each in others:
                if each.uid in self._lost:
                    self._unreported[each.uid] = (
                        f"{pod.name} took the room of {each.name}, which stayed Ready"
                    )

    def _for_a_bridge(self, version, victim):
        """Near a bridge, an eviction needs a preemptor that lacks room without it, and can get room by it."""
        node, pods = self._nodes.get(victim.node), self._on_node[victim.node].values()
        bridges = [pod for pod in pods if pod.role == "bridge"]
        recent = self._bridged_at.get(victim.node, -RECENT_VERSIONS) + RECENT_VERSIONS > version
        if not (victim.disrupted == "PreemptionByScheduler" and node and (bridges or recent)):
            return None
        shares = defaultdict(Counter)
        for pod in pods:
            shares[pod.holder] += Counter() if pod.role == "bridge" else pod.requests
        for bridge in bridges:
            shares[bridge.holder] |= bridge.requests
        for held in self._promised(victim.node):
            shares[held.uid] |= held.amount
        free = node.allocatable - sum(shares.values(), Counter())
        for pod in self._on_node[None].values():
            if (
                pod.preempts
                and pod.priority > victim.priority
                and pod.selector.items() <= node.labels.items()
            ):
                lower = total(each for each in pods if each.priority < pod.priority and each.role != "bridge")
                if pod.requests - free and not pod.requests - free - lower:
                    return None
        return f"{victim.name} was evicted because of a bridge"

    def untidy(self):
        """What must not be so once things are quiet."""
        pods = [pod for pod in self._pods.values() if pod.role and not self._needed(pod)]
        return [
            *(f"left-over: {pod.role} {pod.name}" for pod in pods),
            *(f"untrue: {r.name} {lie}" for r in self._reservations.values() if (lie := self._lie(r))),
            *self._devices.untidy(),
            *ranks.untidy(self._pods.values(), self._reservations, self._nodes),
        ]

    def _needed(self, pod):
        if pod.role == "stand-in":
            return not pod.node and pod.holder in self._on_node[None]
        held = self._reservations.get(pod.holder)
        if not held or held.phase in TERMINAL:
            return False
        if pod.role == "hold":
            return self._own(held, "hold") == [pod] and not pod.requests - self._unused(held)
        if pod.role == "ask":
            if pod.replaces:
                idle = held.node in self._nodes and not self._own(held, None)
                cause = idle and (self._lacks(held) or self._objection(held))
                return not pod.node and pod.requests == held.amount and cause
            return not pod.node and pod.requests == self._lacks(held)
        return pod.role == "bridge" and held.phase == "Waiting" and not pod.covers

    def _lie(self, held):
        used, owners, lacks = held.uid in self._used, self._own(held, None), self._lacks(held)
        if not held.phase:
            return "has no status"
        if (held.phase == "Succeeded") != (held.once and used) and held.phase not in ("Expired", "Failed"):
            return f"is {held.phase}, and has had {'an' if used else 'no'} owner"
        if held.phase in TERMINAL:
            return held.ready and f"is {held.phase} and Ready"
        if held.claims and not held.ready:
            return None  # Which devices a node offers is beyond the auditor.
        objection = self._objection(held) if held.node in self._nodes else "is gone"
        if held.ready and objection:
            return f"is Ready, and {held.node} {objection}"
        if held.phase == "Available" and held.reason == "NodeUnavailable" and not objection:
            return f"is NodeUnavailable, and {held.node} would take an owner"
        whole = not (lacks or objection)
        if held.ready != (whole and held.phase == "Available") or (whole and not held.ready):
            excused = held.reason == "InvalidSpec" or (whole and held.reason == "HoldRefused")
            return not excused and f"is {held.reason}, and lacks {dict(lacks)}"
        if held.phase == "Available" and not (
            owners or self._own(held, "hold") or self._own(held, "borrower")
        ):
            return "is Available, and has nothing"
        if held.node and held.shortfall != lacks:
            return f"shows the shortfall {dict(held.shortfall)}, and lacks {dict(lacks)}"
        if held.node and held.lent != self._lent(held):
            return f"shows {dict(held.lent)} as lent, and lends {dict(self._lent(held))}"
        allocated = {name: value for name, value in total(owners).items() if name in held.amount}
        if (dict(held.allocated), held.owners) != (allocated, {pod.uid for pod in owners}):
            return f"does not show its owners {[pod.name for pod in owners]} as they are"
        return None
