"""Kubernetes' groups of pods, in the shapes of 1.35 and of later versions."""

from tests.fake.cluster import thing


def _policy(min_count):
    return {"gang": {"minCount": min_count}} if min_count else {"basic": {}}


def pod_group(name, min_count=None, namespace="default", **spec):
    spec = {"schedulingPolicy": _policy(min_count), **spec}
    return thing(
        "PodGroup", name, {"namespace": namespace}, apiVersion="scheduling.k8s.io/v1beta1", spec=spec
    )


def grouped(name):
    """For a pod's spec."""
    return {"schedulingGroup": {"podGroupName": name}}


def workload_of_1_35(name, min_count=None, namespace="default"):
    spec = {
        "podGroups": [
            {"name": "driver", "policy": _policy(None)},
            {"name": "work", "policy": _policy(min_count)},
        ]
    }
    return thing(
        "Workload", name, {"namespace": namespace}, apiVersion="scheduling.k8s.io/v1alpha1", spec=spec
    )


def grouped_in_1_35(name, **replica):
    return {"workloadRef": {"name": name, "podGroup": "work", **replica}}
