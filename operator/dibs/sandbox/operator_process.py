"""The operator as a local process, with the identity and the settings that the chart gives it.

Helm installs the chart with replicaCount=0 and a webhook.url on loopback. The process has a token of the
chart's ServiceAccount and the Deployment's literal DIBS_* values, and only its addresses differ. If it exits,
the sandbox starts it again.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import urllib3

from dibs.sandbox.control_plane import ControlPlane
from dibs.sandbox.processes import Process, ProcessGroup, free_port

RELEASE = "dibs"
NAMESPACE = "dibs-system"
TOKEN_SECONDS = 365 * 24 * 3600


class OperatorProcess(Process):
    def __init__(self, group: ProcessGroup, name: str, control_plane: ControlPlane, state: Path) -> None:
        super().__init__(group, name, [sys.executable, "-m", "dibs", "run"], lambda: self.answers("/readyz"))
        self._control_plane = control_plane
        self.kubeconfig = state / f"{name}.kubeconfig"
        self.address = f"127.0.0.1:{free_port()}"
        self.customised = False

    def start(
        self,
        env: Mapping[str, str] | None = None,
        *,
        server: str | None = None,
        argv: Sequence[str | Path] | None = None,
        wait: bool = True,
    ) -> None:
        """Start it: `env` overrides settings, `server` is a proxy's URL, `argv` is another whole command."""
        self.customised = bool(env or server or argv)
        self._spawn(argv or self.command, {**self.environment(server), **(env or {})}, wait=wait)

    def environment(self, server: str | None = None) -> dict[str, str]:
        """Write a kubeconfig for the chart's ServiceAccount, and return the variables to run with."""
        api = self._control_plane.api
        pod = api.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}")["spec"][
            "template"
        ]
        account = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{pod['spec']['serviceAccountName']}"
        grant = api.call("POST", f"{account}/token", {"spec": {"expirationSeconds": TOKEN_SECONDS}})
        self._control_plane.write_kubeconfig(self.kubeconfig, grant["status"]["token"], server)
        settings = {
            variable["name"]: variable.get("value", "")
            for variable in pod["spec"]["containers"][0].get("env", [])
            if variable["name"].startswith("DIBS_") and "valueFrom" not in variable
        }
        local = {"DIBS_HTTP_ADDRESS": self.address, "DIBS_WEBHOOK_ADDRESS": f"127.0.0.1:{free_port()}"}
        return {
            **settings,
            **local,
            "KUBECONFIG": str(self.kubeconfig),
            "TMPDIR": str(self.kubeconfig.parent),
        }

    def answers(self, path: str) -> bool:
        try:
            reply = urllib3.request("GET", f"http://{self.address}{path}", retries=False, timeout=2)
        except urllib3.exceptions.HTTPError:
            return False
        return reply.status == 200

    def metrics(self) -> dict[str, float]:
        """Each sample by its name and labels, as Prometheus would read them."""
        lines = urllib3.request("GET", f"http://{self.address}/metrics", timeout=5).data.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
