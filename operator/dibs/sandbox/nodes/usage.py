"""Serves metrics.k8s.io for simulated nodes. Usage: python -m dibs.sandbox.nodes.usage SERVER CA KUBECONFIG

An aggregated API would need a Service beyond loopback. Two CRDs give the same paths and format.
"""

import logging
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import yaml

from dibs.sandbox.api import Api, Json
from dibs.sandbox.errors import ApiError
from dibs.sandbox.nodes import manifest
from dibs.sandbox.nodes.admission import amounts

GROUP = "metrics.k8s.io"
ROOT = f"/apis/{GROUP}/v1beta1"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
USAGE = "sandbox.dibs.dev/usage"


def definition(plural: str, kind: str, scope: str) -> Json:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    notes = {"api-approved.kubernetes.io": "unapproved, a stand-in for metrics-server"}
    return {
        "metadata": {"name": f"{plural}.{GROUP}", "annotations": notes},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
        },
    }


def used(pod: Json) -> Counter[str]:
    """As its annotation says, such as `cpu=500m,memory=1Gi`. With none, or an unreadable one, nothing."""
    pairs = (each.partition("=") for each in pod["metadata"].get("annotations", {}).get(USAGE, "").split(","))
    with suppress(ValueError, ArithmeticError):
        return amounts({name.strip(): value.strip() for name, _, value in pairs if name})
    return Counter()


def stated(use: Counter[str]) -> Json:
    return {"cpu": f"{use['cpu'] * 10**6}n", "memory": f"{use['memory'] // 1024}Ki"}


def publish(api: Api) -> None:
    moment = {"timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "window": "1s"}
    found = api.call("GET", f"/api/v1/nodes?labelSelector={manifest.LABEL}%3Dtrue")["items"]
    nodes: dict[str, Counter[str]] = {node["metadata"]["name"]: Counter() for node in found}
    wanted: dict[tuple[str, str], Json] = {}
    for pod in api.call("GET", "/api/v1/pods?fieldSelector=status.phase%3DRunning")["items"]:
        if (node := pod["spec"].get("nodeName")) in nodes:
            nodes[node] += used(pod)
            containers = [{"name": pod["spec"]["containers"][0]["name"], "usage": stated(used(pod))}]
            wanted[_place(pod)] = {"kind": "PodMetrics", "containers": containers}
    for name, use in nodes.items():
        wanted[f"{ROOT}/nodes", name] = {"kind": "NodeMetrics", "usage": stated(use)}
    present = {
        _place(each) for kind in ("pods", "nodes") for each in api.call("GET", f"{ROOT}/{kind}")["items"]
    }
    for path, name in present - wanted.keys():
        api.call("DELETE", f"{path}/{name}")
    for (path, name), fields in wanted.items():
        body = {"apiVersion": f"{GROUP}/v1beta1", "metadata": {"name": name}, **moment, **fields}
        api.call(*(("PATCH", f"{path}/{name}") if (path, name) in present else ("POST", path)), body)


def _place(item: Json) -> tuple[str, str]:
    namespace = item["metadata"].get("namespace")
    return f"{ROOT}/namespaces/{namespace}/pods" if namespace else f"{ROOT}/nodes", item["metadata"]["name"]


def main(server: str, authority: str, kubeconfig: str) -> None:
    api = Api(
        server, Path(authority), yaml.safe_load(Path(kubeconfig).read_text())["users"][0]["user"]["token"]
    )
    for crd in (
        definition("nodes", "NodeMetrics", "Cluster"),
        definition("pods", "PodMetrics", "Namespaced"),
    ):
        if not api.find(f"{CRDS}/{crd['metadata']['name']}"):
            api.call("POST", CRDS, crd)
    while True:
        time.sleep(1 - time.time() % 1)
        try:
            publish(api)
        except ApiError as error:
            logging.warning("%s", error)


if __name__ == "__main__":
    main(*sys.argv[1:])
