"""A stand-in for kube-scheduler. It applies every hard rule, picks a node by lot, and never preempts."""

from collections import Counter

from tests.weeks import rules
from tests.weeks.rules import labels_of, name_of

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"


class KubeScheduler:
    def __init__(self, server, random):
        self._server, self._random = server, random

    def run(self):
        """Try each pending pod. Among equals strangers go first, which is the worst for dibs."""
        pending = [
            pod
            for pod in self._server.all("pods")
            if pod["spec"]["schedulerName"] == "default-scheduler" and not pod["spec"].get("nodeName")
        ]
        pending.sort(key=lambda pod: (-pod["spec"]["priority"], "dibs.dev/role" in labels_of(pod)))
        for pod in pending:
            attempt = Attempt(self._server, pod)
            if None not in attempt.claims:
                self._schedule(pod, attempt)

    def _schedule(self, pod, attempt):
        reasons = {name: attempt.unfit_reason(node) for name, node in attempt.nodes.items()}
        if feasible := [attempt.nodes[name] for name, reason in reasons.items() if not reason]:
            node = max(feasible, key=lambda node: (attempt.score(node), self._random.random()))
            self._allocate(pod, attempt, name_of(node))
            self._server.patch("pods", pod, spec={"nodeName": name_of(node)}, status=self._server.scheduled())
            return
        causes = ", ".join(f"{count} {reason}" for reason, count in sorted(Counter(reasons.values()).items()))
        message = f"0/{len(reasons)} nodes are available: {causes}."
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self._server.patch("pods", pod, status={"conditions": [condition]})

    def _allocate(self, pod, attempt, node_name):
        by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
        consumer = {"resource": "pods", "name": name_of(pod), "uid": pod["metadata"]["uid"]}
        for claim, results in zip(attempt.claims, attempt.allocations(node_name), strict=True):
            allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [by_name]}}
            self._server.patch(
                "resourceclaims",
                claim,
                metadata={"finalizers": [CLAIM_FINALIZER]},
                status={
                    "allocation": claim["status"].get("allocation", allocation),
                    "reservedFor": [consumer],
                },
            )


class Attempt:
    """One pod against the cluster as it is."""

    def __init__(self, server, pod):
        self._server, self._pod, self._spec = server, pod, pod["spec"]
        self.nodes = {name_of(node): node for node in server.all("nodes")}
        self._bound = [other for other in server.all("pods") if other["spec"].get("nodeName") in self.nodes]
        made = {s["name"]: s["resourceClaimName"] for s in pod["status"].get("resourceClaimStatuses", ())}
        self.claims = [
            server.find("resourceclaims", c.get("resourceClaimName") or made.get(c["name"]), _namespace(pod))
            for c in self._spec.get("resourceClaims", ())
        ]

    def unfit_reason(self, node):
        spec, name = self._spec, name_of(node)
        if not rules.wants_node(spec, node):
            return "node(s) didn't match Pod's node affinity/selector"
        if not all(rules.tolerates(spec, taint) for taint in rules.taints(node)):
            return "node(s) had untolerated taint"
        here = [other["spec"] for other in self._bound if other["spec"]["nodeName"] == name]
        if any(
            port == other_port and (address == other_address or "0.0.0.0" in (address, other_address))
            for port, address in rules.host_ports(spec)
            for other in here
            for other_port, other_address in rules.host_ports(other)
        ):
            return "node(s) didn't have free ports for the requested pod ports"
        free = rules.allocatable(node) - sum(map(rules.requests, here), Counter())
        if short := rules.requests(spec) - free:
            return f"Insufficient {min(short)}"
        if not rules.reaches_volumes(self._server, spec, _namespace(self._pod), node):
            return "node(s) had volume node affinity conflict"
        if not all(self._spreads(rule, node) for rule in spec.get("topologySpreadConstraints", ())):
            return "node(s) didn't match pod topology spread constraints"
        if not self._attracted(node):
            return "node(s) didn't match pod affinity rules"
        if any(self._repels(self._pod, other, node, other) for other in self._bound):
            return "node(s) didn't match pod anti-affinity rules"
        if any(self._repels(other, self._pod, node, other) for other in self._bound):
            return "node(s) didn't satisfy existing pods anti-affinity rules"
        return "cannot allocate all claims" if self.allocations(name) is None else ""

    def score(self, node):
        preferences = self._spec.get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, ())
        return sum(term["weight"] for term in preferences if rules.in_term(term["preference"], node))

    def allocations(self, node_name):
        """For each claim the devices that it would get on this node, or None if there are too few."""
        claims = self._server.all("resourceclaims") if self.claims else ()
        taken, allocations = {device for claim in claims for device in rules.allocated_devices(claim)}, []
        for claim in self.claims:
            allocations.append(results := [])
            if allocation := claim["status"].get("allocation"):
                if not rules.in_terms(allocation.get("nodeSelector"), self.nodes[node_name]):
                    return None
                continue
            for request in claim["spec"]["devices"].get("requests", ()):
                class_name, count = request["exactly"]["deviceClassName"], request["exactly"].get("count", 1)
                free = [d for d in rules.devices(self._server, node_name, class_name) if d not in taken]
                if len(free) < count:
                    return None
                taken.update(free[:count])
                results += [
                    {"request": request["name"], "driver": driver, "pool": pool, "device": device}
                    for driver, pool, device in free[:count]
                ]
        return allocations

    def _domain(self, pod, key):
        return labels_of(self.nodes[pod["spec"]["nodeName"]]).get(key)

    def _means(self, term, author, pod):
        listed, selector = term.get("namespaces", ()), term.get("namespaceSelector")
        reached = _namespace(pod) in (listed if listed or selector is not None else [_namespace(author)])
        namespace = self._server.find("namespaces", _namespace(pod))
        return (reached or rules.selects(selector, labels_of(namespace))) and rules.selects(
            term.get("labelSelector"), labels_of(pod)
        )

    def _repels(self, author, pod, node, bound):
        """Whether `author` repels `pod`, if one is the pod `bound` and the other goes to this node."""
        return any(
            labels_of(node).get(term["topologyKey"], False) == self._domain(bound, term["topologyKey"])
            and self._means(term, author, pod)
            for term in rules.required(author["spec"], "podAntiAffinity")
        )

    def _attracted(self, node):
        if not (terms := rules.required(self._spec, "podAffinity")):
            return True
        keys = [term["topologyKey"] for term in terms]
        if not all(key in labels_of(node) for key in keys):
            return False
        meant = [
            pod for pod in (*self._bound, self._pod) if all(self._means(t, self._pod, pod) for t in terms)
        ]
        peers = [pod for pod in meant if pod is not self._pod]
        if not peers:
            return bool(meant)  # The first of a group that attracts itself may go anywhere.
        return all(any(self._domain(peer, key) == labels_of(node)[key] for peer in peers) for key in keys)

    def _spreads(self, rule, node):
        key, selector = rule["topologyKey"], rule.get("labelSelector")
        if rule["whenUnsatisfiable"] != "DoNotSchedule":
            return True
        if key not in labels_of(node):
            return False
        counted = {
            name: labels_of(other)[key]
            for name, other in self.nodes.items()
            if key in labels_of(other)
            and (rule.get("nodeAffinityPolicy") == "Ignore" or rules.wants_node(self._spec, other))
        }
        counts = dict.fromkeys(counted.values(), 0)
        for pod in self._bound:
            beside = _namespace(pod) == _namespace(self._pod) and "deletionTimestamp" not in pod["metadata"]
            if beside and pod["spec"]["nodeName"] in counted and rules.selects(selector, labels_of(pod)):
                counts[counted[pod["spec"]["nodeName"]]] += 1
        own = rules.selects(selector, labels_of(self._pod))
        return counts[labels_of(node)[key]] + own - min(counts.values()) <= rule["maxSkew"]


def _namespace(pod):
    return pod["metadata"]["namespace"]
