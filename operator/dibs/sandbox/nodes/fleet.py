"""Hands each bound pod to its simulated node."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from dibs.sandbox.api import Json
from dibs.sandbox.nodes import manifest
from dibs.sandbox.nodes.admission import Ledger, amounts
from dibs.sandbox.nodes.client import Client
from dibs.sandbox.nodes.pod_worker import PodWorker


@dataclass
class Kubelet:
    ledger: Ledger = field(default_factory=Ledger)
    workers: dict[str, PodWorker] = field(default_factory=dict)


class Fleet:
    def __init__(self, client: Client, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._tasks = tasks
        self._kubelets: dict[str, Kubelet] = {}
        # The two watches race, so a pod can be seen before its node. Pods wait here, in watch order.
        self._bound: defaultdict[str, dict[str, Json]] = defaultdict(dict)

    def start(self) -> None:
        nodes = f"/api/v1/nodes?labelSelector={manifest.LABEL}%3Dtrue"
        pods = "/api/v1/pods?fieldSelector=spec.nodeName!%3D"
        self._tasks.create_task(self._client.follow(nodes, self._node_changed, self._node_gone))
        self._tasks.create_task(self._client.follow(pods, self._pod_changed, self._pod_gone))

    def _node_changed(self, node: Json) -> None:
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        if status := manifest.missing_status(node):
            self._tasks.create_task(self._client.patch_status(f"/api/v1/nodes/{name}", uid, status))
            return
        kubelet = self._kubelets.setdefault(name, Kubelet())
        kubelet.ledger.allocatable = amounts(node["status"]["allocatable"])
        for pod in self._bound[name].values():
            self._deliver(kubelet, pod)

    def _node_gone(self, node: Json) -> None:
        if kubelet := self._kubelets.pop(node["metadata"]["name"], None):
            for worker in kubelet.workers.values():
                worker.forget()

    def _pod_changed(self, pod: Json) -> None:
        metadata, node = pod["metadata"], pod["spec"]["nodeName"]
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            self._pod_gone(pod)  # A forced deletion is two events, and nothing is to be done between them.
            return
        self._bound[node][metadata["uid"]] = pod
        if kubelet := self._kubelets.get(node):
            self._deliver(kubelet, pod)

    def _pod_gone(self, pod: Json) -> None:
        uid, node = pod["metadata"]["uid"], pod["spec"]["nodeName"]
        self._bound[node].pop(uid, None)
        if (kubelet := self._kubelets.get(node)) and (worker := kubelet.workers.pop(uid, None)):
            worker.forget()

    def _deliver(self, kubelet: Kubelet, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        if worker := kubelet.workers.get(uid):
            worker.update(pod)
        else:
            kubelet.workers[uid] = PodWorker(self._client, kubelet.ledger, pod, self._tasks)
