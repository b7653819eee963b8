"""The real operator, on the replayed lists and watches of a very large cluster."""

import asyncio
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import urllib3
import yaml

from benchmarks import usage
from benchmarks.cluster import PATIENCE_SECONDS, Invalid
from benchmarks.figures import Figure, Result, progress
from dibs.sandbox.processes import Process, ProcessGroup, free_port

ROOT = Path(__file__).resolve().parents[1]


def answers(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False, timeout=2).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def kubeconfig(server: str) -> str:
    config = {
        "clusters": [{"name": "fake", "cluster": {"server": server}}],
        "users": [{"name": "fake", "user": {"token": "fake"}}],
        "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
        "current-context": "fake",
    }
    return yaml.safe_dump(config)


async def cpu_at_rest(pid: int) -> float:
    """Its CPU seconds, once it has spent a second nearly idle."""
    for _ in range(PATIENCE_SECONDS):
        before = usage.cpu_seconds(pid)
        await asyncio.sleep(1)
        if (after := usage.cpu_seconds(pid)) - before < 0.03:
            return after
    raise Invalid("the operator never came to rest")


async def run(quick: bool) -> Result:
    nodes, pods, reservations, events = (50, 1500, 50, 2000) if quick else (5000, 150_000, 5000, 40_000)
    progress(f"replaying {nodes} nodes, {pods} pods and {reservations} reservations")
    port, address = free_port(), f"127.0.0.1:{free_port()}"
    server = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="dibs-bench-") as directory,
        closing(ProcessGroup(Path(directory))) as group,
    ):
        config = Path(directory) / "kubeconfig"
        config.write_text(kubeconfig(server))
        serve = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "benchmarks.fake_api"]
        arguments = map(str, (port, nodes, pods, reservations))
        Process(group, "fake-api", [*serve, *arguments], lambda: answers(f"{server}/version")).start()

        settings = [
            "env",
            f"KUBECONFIG={config}",
            f"DIBS_HTTP_ADDRESS={address}",
            "DIBS_WEBHOOK_ENABLED=false",
        ]
        command = [*settings, sys.executable, "-m", "dibs", "run"]
        operator = Process(group, "operator", command, lambda: answers(f"http://{address}/readyz"))
        operator.start(wait=False)
        operator.wait_ready(PATIENCE_SECONDS)
        ready = usage.cpu_seconds(operator.pid)
        rested = await cpu_at_rest(operator.pid)
        url = f"{server}/replay?events={events}"
        report = urllib3.request("POST", url, retries=False, timeout=PATIENCE_SECONDS).json()
        streamed = usage.cpu_seconds(operator.pid)
        operator.check()
        peak = usage.peak_mib(operator.pid)
        if report["writes"]:
            raise Invalid(f"the operator had work to do: {report['writes'][:5]}\n{operator.tail()}")

    figures = [
        Figure("Peak RSS", peak, "MiB", "under", 400),
        Figure("CPU until ready", ready, "s", "under", 30),
        Figure("CPU until at rest", rested, "s"),
        Figure("CPU per pod event", 1e6 * (streamed - rested) / events, "µs"),
        Figure("Mean size of a pod", report["pod_bytes"] / 1000, "KB"),
    ]
    return Result(figures, {"nodes": nodes, "pods": pods, "reservations": reservations, "events": events})
