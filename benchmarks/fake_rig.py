"""The real operator on the fake API server, with a probe that shows when its event loop stands still."""

import http.client
import itertools
import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import orjson
import urllib3
import yaml

from benchmarks import usage
from benchmarks.cluster import PATIENCE_SECONDS, Invalid
from dibs.api.names import Json
from dibs.sandbox.processes import Process, ProcessGroup, free_port

ROOT = Path(__file__).resolve().parents[1]
PROBE_GAP_SECONDS = 0.01
# An operator that stalls again and again loses its Lease, and never gets the work done.
STUCK_SECONDS = 10


class Stuck(Exception):
    """The event loop has stood still for so much of a wait that the wait's end is not worth waiting for."""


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


class Rig:
    def __init__(self, group: ProcessGroup, directory: Path, size: tuple[int, int, int], more: Json) -> None:
        port, self.address = free_port(), f"127.0.0.1:{free_port()}"
        self.server = f"http://127.0.0.1:{port}"
        self.url = f"http://{self.address}"
        config = directory / "kubeconfig"
        config.write_text(kubeconfig(self.server))
        (objects := directory / "more.json").write_bytes(orjson.dumps(more))
        serve = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "benchmarks.fake_api", str(port)]
        self.api = Process(
            group,
            "fake-api",
            [*serve, *map(str, (*size, objects))],
            lambda: answers(f"{self.server}/version"),
        )
        settings = [
            f"KUBECONFIG={config}",
            f"DIBS_HTTP_ADDRESS={self.address}",
            "DIBS_WEBHOOK_ENABLED=false",
            "DIBS_PREEMPTION_ENABLED=true",
        ]
        command = ["env", *settings, sys.executable, "-m", "dibs", "run"]
        self.operator = Process(group, "operator", command, lambda: answers(f"{self.url}/readyz"))
        self._answered: list[float] = []  # when /healthz did, on the monotonic clock

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        reply = urllib3.request(
            method, self.server + path, json=body, retries=False, timeout=PATIENCE_SECONDS
        )
        if reply.status >= 300:
            raise Invalid(f"{method} {path}: {reply.status} {reply.data.decode()}")
        return reply.json()

    def probe(self, stop: threading.Event) -> None:
        with closing(http.client.HTTPConnection(self.address)) as connection:
            while not stop.wait(PROBE_GAP_SECONDS):
                with suppress(OSError, http.client.HTTPException):
                    connection.request("GET", "/healthz")
                    connection.getresponse().read()
                    self._answered.append(time.monotonic())
                    continue
                connection.close()

    def longest_stall(self, since: float, until: float = math.inf) -> float:
        """The most milliseconds between two answers of /healthz."""
        return 1000 * max(self._gaps(since, until))

    def _gaps(self, since: float, until: float = math.inf) -> list[float]:
        pairs = itertools.pairwise([*self._answered, time.monotonic()])
        return [later - earlier for earlier, later in pairs if since <= later and earlier <= until]

    def until(self, holds: Callable[[], object], what: str, poll_seconds: float = 0.1) -> None:
        began = time.monotonic()
        while not holds():
            self.operator.check()
            if sum(gap for gap in self._gaps(began) if gap > 1) > STUCK_SECONDS:
                raise Stuck
            if time.monotonic() > began + PATIENCE_SECONDS:
                raise Invalid(f"waited in vain for {what}\n{self.operator.tail()}")
            time.sleep(poll_seconds)

    def idle(self) -> bool:
        """Whether the operator spends the next half second on little but the probe."""
        before = usage.cpu_seconds(self.operator.pid)
        time.sleep(0.5)
        return usage.cpu_seconds(self.operator.pid) - before < 0.05


@contextmanager
def start(size: tuple[int, int, int], more: Json | None = None) -> Iterator[Rig]:
    """`size` counts nodes, pods and reservations, and `more` has further objects by the path of their list.

    The operator is ready, but may not be at rest.
    """
    with (
        tempfile.TemporaryDirectory(prefix="dibs-bench-") as directory,
        closing(ProcessGroup(Path(directory))) as group,
    ):
        rig, stop = Rig(group, Path(directory), size, more or {}), threading.Event()
        rig.api.start()
        rig.operator.start(wait=False)
        threading.Thread(target=rig.probe, args=[stop], daemon=True).start()
        try:
            rig.operator.wait_ready(PATIENCE_SECONDS)
            yield rig
        finally:
            stop.set()
            rig.operator.kill()
