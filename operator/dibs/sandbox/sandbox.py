"""The whole sandbox, put together in the right order."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from dibs.sandbox import bundled, programs, versions
from dibs.sandbox.control_plane import LOOPBACK, ControlPlane, Network
from dibs.sandbox.errors import SandboxError
from dibs.sandbox.nodes import devices, manifest
from dibs.sandbox.operator_process import NAMESPACE, RELEASE, OperatorProcess
from dibs.sandbox.processes import Process, ProcessGroup, free_port
from dibs.sandbox.tools import Tool
from dibs.sandbox.waiting import wait_for
from dibs.sandbox.workspace import Workspace

WEBHOOK = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/dibs"


class Sandbox:
    """A context manager: the cluster runs inside the `with` block, and nothing of it runs afterwards.

    `values` are arguments for Helm's `--set`. With `install=False` there is no chart and no operator
    until the caller runs `install()` and `operator.start()`.
    """

    def __init__(
        self,
        directory: Path,
        *,
        nodes: int = 0,
        kubernetes: str = versions.KUBERNETES,
        values: Sequence[str] = (),
        scheduler_qps: int = 50,
        install: bool = True,
        network: Network = LOOPBACK,
    ) -> None:
        self.workspace = Workspace(directory)
        self.kubeconfig = self.workspace.kubeconfig
        self.kubernetes = kubernetes
        self.operators: list[OperatorProcess] = []
        # Replicas share the webhook's port, as they would a Service.
        self.local_values = ["replicaCount=0", f"webhook.url=https://127.0.0.1:{free_port()}"]
        self._node_count = nodes
        self._values = values
        self._scheduler_qps = scheduler_qps
        self._install = install
        self._network = network

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.workspace.claimed())
            self.programs = programs.fetch(self.kubernetes)
            self.group = ProcessGroup(self.workspace.logs)
            stack.callback(self.group.close)
            self.control_plane = ControlPlane(
                self.programs, self.workspace, self.group, self._scheduler_qps, self._network
            )
            self.api = self.control_plane.api
            stack.callback(self.api.close)
            self.kubectl = Tool(self.programs / "kubectl", self.workspace)
            self.helm = Tool(self.programs / "helm", self.workspace)
            simulate = [sys.executable, "-m", "dibs.sandbox.nodes", str(self.workspace.admin_kubeconfig)]
            self.simulated_nodes = Process(self.group, "simulated-nodes", simulate)
            self.operator = self.new_operator()
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self) -> None:
        self.control_plane.start()
        self.simulated_nodes.start()
        for number in range(1, self._node_count + 1):
            self.api.call("POST", "/api/v1/nodes", manifest.node(f"node-{number}"))
        if self._install:
            self.install(*self._values)
        self.control_plane.controllers.start()
        if self._install:
            self._before_operator()
            self.operator.start()
        for namespace in self.api.call("GET", "/api/v1/namespaces")["items"]:
            self.wait_for_namespace(namespace["metadata"]["name"])
        if self._install and self.api.find(WEBHOOK):
            reached = 'dibs_check_passed{check="webhook"}'
            wait_for(lambda: self.operator.metrics().get(reached), "the API server to reach the webhook")
        self.simulated_nodes.check()
        self._before_ready()
        self.workspace.publish_kubeconfig()

    def _before_operator(self) -> None:
        """For a subclass: the chart is installed, and the operator has not run yet."""

    def _before_ready(self) -> None:
        """For a subclass: everything runs, and the kubeconfig is not published yet."""

    def install(self, *values: str) -> None:
        """Install or upgrade the chart with no replicas, as no node here could run the image."""
        settings = [f"--set={value}" for value in (*values, *self.local_values)]
        where = ["-n", NAMESPACE, "--create-namespace"]
        self.helm("upgrade", "--install", "--reset-values", RELEASE, bundled.CHART, *where, *settings)
        self.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")

    def serve_metrics(self) -> Process:
        """Serve metrics.k8s.io for the simulated nodes. Stop the process, and the figures go stale."""
        plane = self.control_plane
        where = [plane.server, str(plane.ca), str(self.workspace.admin_kubeconfig)]
        process = Process(self.group, "metrics", [sys.executable, "-m", "dibs.sandbox.nodes.usage", *where])
        process.ready = lambda: bool(self.api.find("/apis/metrics.k8s.io/v1beta1/pods"))
        process.start()
        return process

    def serve_devices(self) -> None:
        """Give each simulated node GPUs that DRA serves."""
        root = f"/apis/{devices.API_VERSION}"
        if not self.api.find(root):
            raise SandboxError(
                f"Kubernetes {self.kubernetes} has no {devices.API_VERSION}, which came in 1.34."
            )
        self.api.call("POST", f"{root}/deviceclasses", devices.device_class())
        for number in range(1, self._node_count + 1):
            self.api.call("POST", f"{root}/resourceslices", devices.resource_slice(f"node-{number}"))

    def new_operator(self) -> OperatorProcess:
        """One more replica, not yet started."""
        name = f"operator-{len(self.operators) + 1}" if self.operators else "operator"
        self.operators.append(OperatorProcess(self.group, name, self.control_plane, self.workspace.state))
        return self.operators[-1]

    def wait_for_namespace(self, name: str) -> None:
        """A namespace takes no pods until the controllers have given it a service account."""
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        wait_for(lambda: self.api.find(account), f"the default service account of {name}")
