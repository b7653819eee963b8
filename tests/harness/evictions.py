"""The auditor's rule about the evictions that dibs causes: each makes room that somebody lacks, and gets.

Victims are judged one by one, with the earlier ones as good as gone. It knows amounts, and no host ports.
"""

from collections import Counter

from tests.harness.facts import Node, Reservation, Set, total

LENT = ("/batch-cpu", "/batch-memory")


class Evictions:
    def __init__(self, nodes, reservations, on_node, loans):
        self._loans = loans
        self._nodes, self._reservations, self._on_node = nodes, reservations, on_node
        self._in_vain = []  # a victim, and the sets or reservations of which one has to become Ready
        self._recalled = []  # a borrower, and what was lent on its node, which has to come to offer less

    def take(self, fact, gone):
        if isinstance(fact, Node):
            self._recalled = [
                (victim, lent)
                for victim, lent in self._recalled
                if victim.node != fact.name or not (gone or lent - fact.allocatable)
            ]
        elif isinstance(fact, Set | Reservation) and (fact.ready or gone):
            self._in_vain = [(victim, groups) for victim, groups in self._in_vain if fact.uid not in groups]

    def outstanding(self):
        return [
            *(f"{victim.name} was evicted for what has not become Ready" for victim, _ in self._in_vain),
            *(
                f"{victim.name} was evicted, and {victim.node} still offers it room"
                for victim, _ in self._recalled
            ),
        ]

    def judge(self, victim):
        """What speaks against this eviction, if anything."""
        node = self._nodes.get(victim.node)
        if not node or victim.role:
            return None
        staying = [
            pod for pod in self._on_node[node.name].values() if not (pod.disrupted or pod.role == "bridge")
        ]
        if victim.disrupted == "PreemptionByScheduler" and victim.borrows and not victim.unprotected:
            return f"{victim.name} was preempted in lent room"
        if victim.disrupted == "PreemptionByScheduler":
            asks = [pod for pod in self._preemptors(victim, node) if pod.role == "ask"]
            # Without an ask, the eviction is a stranger's doing.
            return asks and self._for_room(victim, node, staying, self._preemptors(victim, node))
        if victim.disrupted != "EvictionByEvictionAPI" or node.cordoned or node.pressure:
            return None  # A drain, the kubelet, or pressure, which takes metrics to judge.
        if victim.past_window:
            return None
        if victim.borrows and not (victim.unprotected or victim.has_notice):
            return self._loans.judge(victim)
        if bridges := [pod for pod in self._on_node[node.name].values() if self._clears(pod)]:
            if not (victim.has_notice or any(bridge.clears for bridge in bridges)):
                return f"{victim.name} was evicted for a window without notice"
            return self._for_room(victim, node, staying, bridges)
        if victim.unprotected and (stronger := self._preemptors(victim, node)):
            return self._for_room(victim, node, staying, stronger)
        if any(name.endswith(LENT) for name in victim.requests):
            return self._for_a_lender(victim, node, staying)
        if victim.owner and (held := self._reservations.get(victim.holder)):
            return self._for_nominees(victim, held, staying)
        return f"{victim.name} was evicted for nobody"

    def _clears(self, pod):
        held = self._reservations.get(pod.holder)
        return pod.role == "bridge" and (pod.clears or (pod.gathers and held and held.scheduled))

    def _preemptors(self, victim, node):
        rank = victim.own_priority if victim.unprotected else victim.priority
        return [
            pod
            for pod in self._on_node[None].values()
            if pod.preempts and pod.priority > rank and pod.selector.items() <= node.labels.items()
        ]

    def _for_room(self, victim, node, staying, claimants):
        wanted = total({pod.holder: pod for pod in claimants}.values())
        if not (wanted + total(staying) - node.allocatable) & victim.requests & wanted:
            names = sorted(pod.name for pod in claimants)
            return f"{victim.name} was evicted, and {names} had room without that"
        helped = [self._reservations.get(pod.holder) for pod in claimants]
        if all(helped):
            self._in_vain.append((victim, {held.group for held in helped}))
        return None

    def _for_nominees(self, victim, held, staying):
        nominees = [pod for pod in self._on_node[None].values() if pod.uid in held.nominees]
        if not any(pod.own_priority > victim.own_priority for pod in nominees):
            return f"{victim.name} was evicted, and no more important pod waits for {held.name}"
        inside = nominees + [pod for pod in staying if pod.owner and pod.holder == held.uid]
        if (total(inside) - held.amount) & victim.requests or len(inside) > (held.seats or len(inside)):
            return None
        return f"{victim.name} was evicted, and {held.name} had room for its nominees without that"

    def _for_a_lender(self, victim, node, staying):
        """The lower figure may be written after the eviction."""
        loans = total(pod for pod in staying if not pod.leaving or pod.uid == victim.uid)
        lent = Counter({name: loans[name] for name in victim.requests if name.endswith(LENT)})
        if not lent - node.allocatable:
            self._recalled.append((victim, lent))
