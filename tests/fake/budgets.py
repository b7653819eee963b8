"""What the Eviction API says to a pod under budgets. A cluster test puts each case to the real one."""

from tests.fake.cluster import thing

PENDING = {"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}]}
UNREADY = PENDING | {"phase": "Running"}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
# The pod's status; for each budget, the healthy pods wanted and there, and its policy; whether it may go.
CASES = {
    "ready, with one to spare": (READY, [(1, 2)], True),
    "ready, with none to spare": (READY, [(1, 1)], False),
    "ready, under AlwaysAllow": (READY, [(1, 1, "AlwaysAllow")], False),
    "ready, under two budgets": (READY, [(1, 2), (1, 2)], False),
    "pending": (PENDING, [(1, 0)], True),
    "pending, under two budgets": (PENDING, [(1, 0), (1, 0)], True),
    "unready, under AlwaysAllow": (UNREADY, [(1, 0, "AlwaysAllow")], True),
    "unready, and the budget is just met": (UNREADY, [(1, 1)], True),
    "unready, and the budget is not met": (UNREADY, [(2, 1, "IfHealthyBudget")], False),
    "unready, and the budget wants none": (UNREADY, [(0, 0)], False),
    "unready, under two budgets": (UNREADY, [(1, 0, "AlwaysAllow"), (1, 0, "AlwaysAllow")], False),
}


def budget_of(name, namespace, desired, healthy, policy=None, app="guarded"):
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": desired}
    spec |= {"unhealthyPodEvictionPolicy": policy} if policy else {}
    status = {
        "observedGeneration": 1,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
        "disruptionsAllowed": max(healthy - desired, 0),
    }
    metadata = {"namespace": namespace, "generation": 1}
    return thing("PodDisruptionBudget", name, metadata, apiVersion="policy/v1", spec=spec, status=status)
