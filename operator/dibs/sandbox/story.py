"""What `dibs demo` shows. Every table in it is the output of the command above it."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import yaml
from rich.console import Console

from dibs.sandbox.api import Json
from dibs.sandbox.errors import SandboxError
from dibs.sandbox.processes import clean_environment
from dibs.sandbox.sandbox import Sandbox
from dibs.sandbox.waiting import wait_for

PATIENCE = "--timeout=30s"


def tell(sandbox: Sandbox) -> None:
    stage = Stage(sandbox)

    stage.say("1. Two nodes have 8 GPUs each. A batch job takes all of one node's.")
    stage.apply(_pod("batch", gpus=8))
    stage.wait("pod/batch", "condition=Ready")
    stage.show_pods()

    stage.say(
        "2. Two teams call dibs on 4 GPUs each, for pods that do not exist yet. The cluster is now full."
    )
    stage.apply(_reservation("training"), show=True)
    stage.apply(_reservation("notebook"))
    stage.wait("reservation/training", "condition=Ready")
    stage.wait("reservation/notebook", "condition=Ready")
    stage.run("get", "reservations")

    stage.say("3. A stranger wants 4 GPUs. Eight are idle, but kube-scheduler keeps it out.")
    stage.apply(_pod("stranger", gpus=4))
    stage.wait("pod/stranger", "condition=PodScheduled=False")
    stage.show_pods()
    stage.run("get", "pod", "stranger", "-o", "jsonpath={.status.conditions[0].message}")

    stage.say("4. The training pod arrives after the stranger, and gets its reservation's GPUs at once.")
    stage.apply(_pod("training", gpus=4))
    stage.wait("pod/training", "condition=Ready")
    stage.wait("reservation/training", "jsonpath={.status.phase}=Succeeded")
    if sandbox.kubectl("get", "pod/stranger", "-o", "jsonpath={.spec.nodeName}").stdout:
        raise SandboxError("The stranger got reserved capacity. That is a bug in dibs.")
    stage.show_pods()
    stage.run("get", "reservations")

    stage.say(
        "5. The notebook never comes. Its reservation gets 3 more seconds, expires, and frees its GPUs."
    )
    soon = (datetime.now(UTC) + timedelta(seconds=3)).strftime("%Y-%m-%dT%H:%M:%SZ")
    stage.run("patch", "reservation", "notebook", "--type=merge", "-p", f'{{"spec":{{"expires":"{soon}"}}}}')
    stage.wait("reservation/notebook", "jsonpath={.status.phase}=Expired")
    stage.wait("pod/stranger", "condition=Ready")
    stage.run("get", "reservations")
    stage.show_pods()

    _lend(stage)
    _book(stage)

    stage.say("That is dibs. `dibs sandbox` gives you this cluster to try for yourself.")


def _lend(stage: "Stage") -> None:
    stage.say(
        "6. The stranger ends. A new reservation for its GPUs lends them to a borrower while they are idle."
    )
    stage.run("delete", "pod", "stranger", "--now")
    lender, borrower = _reservation("inference"), _pod("borrower", gpus=4)
    lender["metadata"]["annotations"] = {"dibs.dev/reclaim-within": "10s"}
    lender["spec"]["allocateOnce"] = False
    borrower["metadata"]["labels"]["dibs.dev/borrow"] = "true"
    borrower["spec"]["terminationGracePeriodSeconds"] = 2
    stage.apply(lender)
    stage.wait("reservation/inference", "condition=Ready")
    stage.apply(borrower)
    stage.wait("reservation/inference", "jsonpath={.status.usage}=nvidia.com/gpu 0/4 (4 lent)")
    stage.run("get", "reservation", "inference")

    stage.say("7. The owner comes. dibs evicts the borrower, and the owner has its GPUs within 10 seconds.")
    stage.apply(_pod("inference", gpus=4))
    stage.wait("pod/inference", "condition=Ready")
    stage.show_pods()
    stage.run("delete", "reservation", "inference")


def _book(stage: "Stage") -> None:
    stage.say("8. The pods finish. Two teams want all 16 GPUs tomorrow: one gets a yes, and the other a no.")
    stage.clear_pods()
    for team in ("vision", "speech"):
        stage.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
        stage.apply(_queue(team))
        stage.wait(f"reservationqueue/{team}", "condition=Ready")
    book = "book --gpus 16 --nodes 2 --name train --for"
    stage.dibs(f'{book} 8h --at "tomorrow 09:00" -n vision')
    stage.dibs(f'{book} 6h --at "tomorrow 12:00" -n speech', status=1)
    stage.dibs(f'{book} 6h --at "tomorrow 18:00" -n speech')
    stage.dibs(
        "calendar --from tomorrow --days 1", once=lambda shown: len(re.findall(r"(?m)^0 ", shown)) == 2
    )


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self._kubectl, self._kubeconfig = sandbox.kubectl, sandbox.kubeconfig
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def run(self, *args: str) -> None:
        self._console.print(f"\n$ kubectl {shlex.join(args)}", style="cyan")
        self._console.print(self._kubectl(*args).stdout.rstrip())

    def dibs(self, line: str, status: int = 0, once: Callable[[str], bool] = lambda shown: True) -> None:
        """It is repeated until its output passes `once`."""
        command = [sys.executable, "-m", "dibs", *shlex.split(line)]
        environment = {**clean_environment(), "KUBECONFIG": str(self._kubeconfig)}

        def output() -> str:
            done = subprocess.run(command, env=environment, text=True, capture_output=True)
            shown = (done.stdout + done.stderr).rstrip()
            if done.returncode != status:
                raise SandboxError(f"dibs {line} ended with status {done.returncode}:\n{shown}")
            return shown if once(shown) else ""

        self._console.print(f"\n$ kubectl dibs {line}", style="cyan")
        self._console.print(wait_for(output, f"the answer to dibs {line}"))

    def clear_pods(self) -> None:
        self._kubectl("delete", "pods", "--all", "--now")

    def show_pods(self) -> None:
        self.run(
            "get", "pods", "-o", "custom-columns=NAME:metadata.name,STATUS:status.phase,NODE:spec.nodeName"
        )

    def apply(self, manifest: Json, *, show: bool = False) -> None:
        text = yaml.safe_dump(manifest, sort_keys=False)
        if show:
            self._console.print(f"\n{text.rstrip()}", style="dim")
        self._kubectl("apply", "-f", "-", stdin=text)

    def wait(self, target: str, state: str) -> None:
        self._kubectl("wait", target, f"--for={state}", PATIENCE)


def _containers(gpus: int) -> list[Json]:
    limits = {"nvidia.com/gpu": gpus}
    return [{"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": {"limits": limits}}]


def _pod(name: str, gpus: int) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"containers": _containers(gpus)},
    }


def _queue(team: str) -> Json:
    head = {"apiVersion": "dibs.dev/v1alpha1", "kind": "ReservationQueue"}
    return {**head, "metadata": {"name": team}, "spec": {"namespaces": [team], "atEnd": "Evict"}}


def _reservation(name: str) -> Json:
    return {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": name},
        "spec": {
            "owners": [{"labelSelector": {"matchLabels": {"app": name}}}],
            "template": {"spec": {"containers": _containers(gpus=4)}},
        },
    }
