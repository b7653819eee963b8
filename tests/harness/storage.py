"""The storage objects of a CSI driver that does not exist: a test plays its provisioner."""

from tests.harness.waiting import until

DRIVER = "disk.example.com"


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def claim_spec(storage_class="late", mode="ReadWriteOnce"):
    size = {"requests": {"storage": "1Gi"}}
    return {"storageClassName": storage_class, "accessModes": [mode], "resources": size}


class Storage:
    def __init__(self, kube):
        self.kube = kube

    def late_class(self, provisioner=DRIVER, **fields):
        kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "late"}}
        self.kube.create(
            {**kind, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
        )

    def claim(self, name, namespace="default", **spec):
        kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        metadata = {"name": name, "namespace": namespace}
        return self.kube.create({**kind, "metadata": metadata, "spec": claim_spec(**spec)})

    def provision(self, name, where=None, namespace="default", labels=None):
        """Make a claim's volume, for the nodes with the labels in `where`, and wait until it is bound."""
        claim = self.kube.get("PersistentVolumeClaim", name, namespace)
        uid = claim["metadata"]["uid"]
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": claim["spec"]["storageClassName"],
            "claimRef": {"namespace": namespace, "name": name, "uid": uid},
            "csi": {"driver": DRIVER, "volumeHandle": uid},
        }
        if where:
            needs = [{"key": key, "operator": "In", "values": [value]} for key, value in where.items()]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": needs}]}}
        metadata = {"name": f"pvc-{uid}", "labels": labels}
        self.kube.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
        until(
            lambda: self.kube.get("PersistentVolumeClaim", name, namespace)["status"]["phase"] == "Bound",
            f"claim {name} is bound",
        )

    def bound_claim(self, name, where=None, namespace="default", labels=None, mode="ReadWriteMany"):
        self.claim(name, namespace, storage_class="", mode=mode)
        self.provision(name, where, namespace, labels)

    def limit(self, node, count):
        """Let a node attach so many volumes. As with a kubelet's, the CSINode goes when the node does."""
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        owners = [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]
        driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}
        kind = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode"}
        self.kube.create(
            {**kind, "metadata": {"name": name, "ownerReferences": owners}, "spec": {"drivers": [driver]}}
        )
