"""What Kubernetes does by itself: it runs pods, keeps budgets and claims, and collects garbage."""

import asyncio

from tests.fake.api_server import Refusal, is_ready, is_under
from tests.weeks.kube_scheduler import CLAIM_FINALIZER, KubeScheduler
from tests.weeks.kubelet import Kubelet
from tests.weeks.rules import name_of

REACTION_SECONDS = 0.02
# The controllers of workloads.py have no objects.
NOT_STORED = ("Job", "ReplicaSet")
OWNED = ("pods", "reservations", "reservationsets", "resourceclaims")


def guard_places(raw):
    """The part of the chart's policy dibs-places by which dibs knows that it is in force."""
    if raw["metadata"].get("annotations", {}).get("dibs.dev/place-in-line") == "probe":
        raise Refusal(422, "Invalid", "the policy dibs-places is in force")


class ControlPlane:
    def __init__(self, server, random):
        self._server, self._scheduler = server, KubeScheduler(server, random)
        self._loop, self._due = asyncio.get_running_loop(), False
        self._paused_until = 0
        Kubelet(server)
        server.watchers.append(self._changed)
        server.policies.append(guard_places)

    def pause_scheduler(self, seconds):
        self._paused_until = self._loop.time() + seconds
        self._loop.call_at(self._paused_until + REACTION_SECONDS, self._react)

    def _changed(self, plural, old, new):
        if not self._due and (new is None or not plural.startswith(("reservation", "booking"))):
            self._due = True
            self._loop.call_later(REACTION_SECONDS, self._react)

    def _react(self):
        self._due = False
        self._collect_garbage()
        self._make_claims()
        self._free_claims()
        self._count_for_budgets()
        if self._loop.time() >= self._paused_until:
            self._scheduler.run()

    def _count_for_budgets(self):
        for budget in self._server.all("poddisruptionbudgets"):
            healthy = sum(is_under(budget, pod) and is_ready(pod) for pod in self._server.all("pods"))
            status = {
                "currentHealthy": healthy,
                "desiredHealthy": budget["spec"]["minAvailable"],
                "disruptionsAllowed": max(healthy - budget["spec"]["minAvailable"], 0),
                "observedGeneration": budget["metadata"]["generation"],
            }
            self._server.patch("poddisruptionbudgets", budget, status=status)

    def _collect_garbage(self):
        server = self._server
        uids = {raw["metadata"]["uid"] for table in server.tables.values() for raw in table.values()}
        for plural in OWNED:
            for raw in server.all(plural):
                references = raw["metadata"].get("ownerReferences", ())
                owners = {owner["uid"] for owner in references if owner["kind"] not in NOT_STORED}
                if owners and owners.isdisjoint(uids):
                    server.delete(plural, raw)
        for pod in server.all("pods"):
            if (node := pod["spec"].get("nodeName")) and not server.find("nodes", node):
                server.delete("pods", pod, 0)

    def _make_claims(self):
        for pod in self._server.all("pods"):
            wanted = [c for c in pod["spec"].get("resourceClaims", ()) if "resourceClaimTemplateName" in c]
            if wanted and "resourceClaimStatuses" not in pod["status"]:
                made = [{"name": c["name"], "resourceClaimName": self._make_claim(pod, c)} for c in wanted]
                self._server.patch("pods", pod, status={"resourceClaimStatuses": made})

    def _make_claim(self, pod, wanted):
        namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        template = self._server.find("resourceclaimtemplates", wanted["resourceClaimTemplateName"], namespace)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid, "controller": True}
        metadata = {"name": f"{uid}-{wanted['name']}", "namespace": namespace, "ownerReferences": [owner]}
        claim = {"kind": "ResourceClaim", "metadata": metadata, "spec": template["spec"]["spec"]}
        return name_of(self._server.apply(claim))

    def _free_claims(self):
        """A claim whose pods have gone loses its devices only if it has Kubernetes' finalizer."""
        pods = {pod["metadata"]["uid"] for pod in self._server.all("pods")}
        for claim in self._server.all("resourceclaims"):
            consumers, finalizers = (
                claim["status"].get("reservedFor", []),
                claim["metadata"].get("finalizers", []),
            )
            left = [consumer for consumer in consumers if consumer["uid"] in pods]
            if (
                not left
                and CLAIM_FINALIZER in finalizers
                and (consumers or "deletionTimestamp" in claim["metadata"])
            ):
                metadata = {"finalizers": [name for name in finalizers if name != CLAIM_FINALIZER]}
                status = {"allocation": None, "reservedFor": None}
                self._server.patch("resourceclaims", claim, metadata=metadata, status=status)
            elif left != consumers:
                self._server.patch("resourceclaims", claim, status={"reservedFor": left or None})
