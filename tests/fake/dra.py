"""A simulation in which DRA serves GPUs: the toy kube-scheduler allocates claims, and refuses probes."""

from dataclasses import replace

from dibs.api import names
from dibs.api.names import Role
from dibs.control.devices.pod_spec import FOR_WINDOW
from dibs.model import steering
from dibs.model.custom_resource import instant
from dibs.model.devices.claims import KUBERNETES_FINALIZER
from dibs.model.devices.requests import without_classes
from dibs.sandbox.nodes import devices
from tests.builders import claim_template, claiming, device_request, resource_claim
from tests.fake.cluster import HOLDS, merged, node
from tests.fake.simulation import Simulation

NO_DEVICES = "0/1 nodes are available: 1 cannot allocate all claims."


class DraSimulation(Simulation):
    """One node, n1, and a claim template, `all`, for all its GPUs."""

    scheduler_knows_rules = True

    def __init__(self, gpus, **config):
        self.gpus, self.scheduler_stalled = [f"gpu-{number}" for number in range(gpus)], False
        template = claim_template("all", device_request(gpus))
        published = devices.device_class(), devices.resource_slice("n1", gpus) | {"metadata": {"name": "s"}}
        super().__init__(node(), template, *published, **config)

    def restart(self):
        super().restart()
        for store in self.cache.devices.stores:
            store.listed = True

    def add_with_gpu(self, manifest):
        """Add a pod with a claim of its own for one GPU."""
        name = manifest["metadata"]["name"]
        self.add(resource_claim(f"{name}-gpu"), merged(manifest, {"spec": claiming(shared=f"{name}-gpu")}))

    def force_out(self, name):
        """Delete a pod with no grace period, and its claim as the garbage collector would."""
        self.delete(name)
        self.patch(f"{name}-gpu", metadata={"deletionTimestamp": instant(self.now)})

    def held(self):
        own = (each for each in self.cache.devices.claims.values() if each.key.startswith(f"{HOLDS}/"))
        return sorted(result["device"] for claim in own for result in claim.results)

    def delete(self, uid):
        super().delete(uid)
        for key, raw in list(self.objects.items()):
            if any(each["uid"] == uid for each in raw["metadata"].get("ownerReferences") or ()):
                self.delete(key)

    def fits(self, name, pods):
        """A pod only states its devices. Claims hold them."""
        return super().fits(name, [replace(each, requests=without_classes(each.requests)) for each in pods])

    def _plans(self):
        yield from super()._plans()
        for uid in list(self.cache.devices.claims.of_holder):  # A holder that has gone may still have claims.
            yield uid, self.reservations.plan(uid)

    def schedule(self):
        if self.scheduler_stalled:
            return
        pending = [
            p for p in self.cache.pods.values() if not p.node and p.scheduler == names.DEFAULT_SCHEDULER
        ]
        for each in sorted(pending, key=lambda each: (-each.priority, each.role is not None)):
            named = self.objects[each.uid]["spec"].get("resourceClaims", ())
            claims = [self.objects.get(entry["resourceClaimName"]) for entry in named]
            if all(claims) and not self._place(each, claims) and not each.unschedulable:
                self._explain(each, "Unschedulable", NO_DEVICES)

    def _tainted(self):
        """The GPUs that a DeviceTaintRule names. No claim tolerates them here."""
        rules = [raw["spec"] for raw in self.objects.values() if raw["kind"] == "DeviceTaintRule"]
        blocking = (
            rule for rule in rules if rule["taint"]["effect"] != "None" and self.scheduler_knows_rules
        )
        return {rule["deviceSelector"].get("device") for rule in blocking}

    def _place(self, waiting, claims):
        closed = any(each.role and each.guards_devices for each in self.pods_on("n1"))
        taken = {result["device"] for each in self.cache.devices.claims.values() for result in each.results}
        free = [each for each in self.gpus if each not in taken | self._tainted()]
        asked = [
            (claim["metadata"]["uid"], request["name"])
            for claim in claims
            for request in claim["spec"]["devices"].get("requests", ())
            for _ in range(request["exactly"]["count"])
        ]
        barred = waiting.role is Role.PROBE or (closed and waiting.role is not Role.TOP_UP)
        if any(each.labels.get(names.CLOSES) == FOR_WINDOW for each in self.pods_on("n1")):
            barred |= not waiting.role or bool(asked and not waiting.for_pods)
        if barred or len(asked) > len(free) or not self.fits("n1", [*self.pods_on("n1"), waiting]):
            return False
        for uid in dict(asked):
            results = [
                {"request": request, "driver": devices.DRIVER, "pool": "n1", "device": device}
                for (claim, request), device in zip(asked, free, strict=False)
                if claim == uid
            ]
            consumer = {"resource": "pods", "name": waiting.name, "uid": waiting.uid}
            here = {"nodeSelectorTerms": [steering.by_name("In", "n1")]}
            allocation = {"devices": {"results": results}, "nodeSelector": here}
            status = {"allocation": allocation, "reservedFor": [consumer]}
            self.patch(uid, metadata={"finalizers": [KUBERNETES_FINALIZER]}, status=status)
        self.patch(waiting.uid, spec={"nodeName": "n1"}, status={"conditions": []})
        return True
