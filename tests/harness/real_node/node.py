"""Joins the real node to a cluster. Root only writes its id maps: the node cannot touch the host."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dibs.sandbox.processes import Process, ProcessGroup
from tests.harness.pods import PAUSE
from tests.harness.real_node import runtime
from tests.harness.waiting import until

NAME = "real-1"
DEVICE = "example.com/device"
HOST_ID = 200_000  # Root inside the node is this id outside it.
HERE = Path(__file__).parent


def obstacle():
    """Why this machine cannot run the node, if it cannot."""
    if not Path("/etc/debian_version").exists():
        return "a real kubelet needs Debian, whose packages supply the container runtime"
    if os.geteuid() != 0:
        return "a real kubelet needs root, to map the ids of its user namespace"
    return None


@contextmanager
def joined(kube):
    with ExitStack() as stack:
        # Not pytest's folder, nor the cache: the node's id may enter neither.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dibs-node-")))
        _furnish(home, kube.sandbox)
        stack.callback(kube.delete, "Node", NAME)
        group = ProcessGroup(kube.sandbox.workspace.logs)
        stack.callback(group.close)
        log = group.logs / "real-node.log"
        node = stack.enter_context(_booted(home, group, log))

        def status():
            assert node.poll() is None, f"the real node exited:\n{log.read_text()[-3000:]}"
            return (kube.get("Node", NAME) or {}).get("status", {})

        def ready():
            return ("Ready", "True") in ((c["type"], c["status"]) for c in status().get("conditions", []))

        until(ready, f"the real node is Ready (see {log})", 60)
        plugin = [sys.executable, HERE / "device_plugin.py", home / "device-plugins", DEVICE]
        Process(group, "device-plugin", plugin).start()
        until(lambda: status()["allocatable"].get(DEVICE) == "10", "the real node offers its devices", 60)
        yield NAME


def _furnish(home, sandbox):
    shutil.copytree(HERE / "files", home, dirs_exist_ok=True)
    shutil.copytree(runtime.fetch(), home / "bin")
    shutil.copy(sandbox.programs / "kubelet", home / "bin")
    shutil.copy(sandbox.kubeconfig, home / "kubeconfig")
    (home / "image.tar").write_bytes(runtime.image(PAUSE, home / "bin/busybox"))
    (home / "device-plugins").mkdir()
    for path in (home, *home.rglob("*")):
        os.chown(path, HOST_ID, HOST_ID)
    home.chmod(0o700)


@contextmanager
def _booted(home, group, log):
    # The shell says when it is in the user namespace, and waits there for its id maps.
    boot = f"unshare --mount --pid --fork --mount-proc --kill-child sh boot.sh {NAME}"
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["unshare", "--user", "sh", "-c", f"echo; read _ && exec {boot} >&2"],
            cwd=home,
            env={"PATH": os.defpath},
            user=HOST_ID,
            group=HOST_ID,
            extra_groups=[],
            process_group=group.id,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
        ) as node,
    ):
        try:
            assert node.stdout.readline(), f"no user namespace: {log.read_text()}"
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{node.pid}/{ids}").write_text(f"0 {HOST_ID} 65536")
            os.write(node.stdin.fileno(), b"\n")
            yield node
        finally:
            node.kill()  # That ends the PID namespace, and with it every container.
