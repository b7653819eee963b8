"""Real etcd, kube-apiserver, kube-scheduler and kube-controller-manager, by default on loopback."""

import base64
import secrets
from pathlib import Path
from typing import NamedTuple

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dibs.sandbox.api import Api
from dibs.sandbox.processes import Process, ProcessGroup, free_port
from dibs.sandbox.workspace import Workspace

CONTEXT = "dibs-sandbox"
CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resource-claim-controller",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "statefulset",
)
# On a real cluster, a Service follows its pods with a delay. The batch periods make one here.
ENDPOINT_FLAGS = (
    "--controllers=endpoint,endpointslice",
    "--endpoint-updates-batch-period=2s",
    "--endpointslice-updates-batch-period=2s",
)


class Network(NamedTuple):
    """Where the API server listens, and what it may dial."""

    address: str = "127.0.0.1"
    port: int = 0  # 0 means any that is free
    services: str = "127.96.0.0/24"
    endpoints: bool = False  # whether Services get endpoints, which the API server dials for a webhook


LOOPBACK = Network()


class ControlPlane:
    """Each program is a `Process`: stop, kill, pause or restart it as you please."""

    def __init__(
        self, programs: Path, workspace: Workspace, group: ProcessGroup, scheduler_qps: int, network: Network
    ) -> None:
        self._workspace = workspace
        state = workspace.state
        self._signing_key = state / "service-accounts.key"
        self._tokens = state / "tokens.csv"
        self.port = network.port or free_port()
        self.server = f"https://{network.address}:{self.port}"
        self.ca = state / "apiserver.crt"  # The API server makes its own certificate.
        self.token = secrets.token_hex(16)
        self.api = Api(self.server, self.ca, self.token)

        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        store = [
            f"--data-dir={state / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=10",
            "--election-timeout=100",
            "--unsafe-no-fsync",
        ]
        server = [
            f"--etcd-servers={etcd}",
            f"--cert-dir={state}",
            f"--secure-port={self.port}",
            f"--bind-address={network.address}",
            f"--advertise-address={network.address}",
            "--endpoint-reconciler-type=none",
            # With these two, no Service without endpoints can make the API server dial beyond that network.
            f"--service-cluster-ip-range={network.services}",
            "--enable-aggregator-routing",
            # Nor can `kubectl logs`: no node here has an address of this type.
            "--kubelet-preferred-address-types=InternalDNS",
            f"--token-auth-file={self._tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            # No node lifecycle controller runs, so nothing would lift the not-ready taint of a new node.
            "--disable-admission-plugins=TaintNodesByCondition",
            # As on GKE, EKS and AKS: a pod that requests a GPU tolerates the taint of that name.
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--delete-collection-workers=8",
            "--shutdown-watch-termination-grace-period=1s",
        ]
        controllers = [
            f"--controllers={','.join(CONTROLLERS)}",
            *(ENDPOINT_FLAGS if network.endpoints else ()),
            f"--root-ca-file={self.ca}",
            f"--flex-volume-plugin-dir={state / 'volume-plugins'}",
            "--pvclaimbinder-sync-period=2s",
        ]

        def process(name: str, flags: list[str]) -> Process:
            return Process(group, name, [programs / name, *flags])

        self.etcd = process("etcd", store)
        self.api_server = process("kube-apiserver", server)
        self.api_server.ready = self.api.ready
        self.scheduler = process("kube-scheduler", self._client_flags(scheduler_qps))
        self.controllers = process("kube-controller-manager", self._client_flags(1000) + controllers)

    def _client_flags(self, qps: int) -> list[str]:
        return [
            f"--kubeconfig={self._workspace.admin_kubeconfig}",
            f"--kube-api-qps={qps}",
            f"--kube-api-burst={2 * qps}",
            "--leader-elect=false",
            "--secure-port=0",
        ]

    def start(self) -> None:
        """Start all but the controllers, whose garbage collector is slow to notice CRDs that come later."""
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        self._signing_key.write_bytes(key)
        self._tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.etcd.start()
        self.api_server.start()
        self.write_kubeconfig(self._workspace.admin_kubeconfig, self.token)
        self.scheduler.start()

    def write_kubeconfig(self, path: Path, token: str, server: str | None = None) -> None:
        authority = base64.b64encode(self.ca.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": authority}
        name = CONTEXT
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))

    def add_context(self, name: str, namespace: str, token: str) -> None:
        """Give the sandbox's kubeconfig one more user. Programs that read it meanwhile get a whole file."""
        path = self._workspace.admin_kubeconfig
        config = yaml.safe_load(path.read_text())
        config["users"].append({"name": name, "user": {"token": token}})
        context = {"cluster": CONTEXT, "user": name, "namespace": namespace}
        config["contexts"].append({"name": name, "context": context})
        draft = path.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(yaml.safe_dump(config))
        draft.replace(path)
