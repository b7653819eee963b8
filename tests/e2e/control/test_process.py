"""Starting and stopping the operator."""

import os
import subprocess
import sys

import pytest
from kopf.testing import KopfRunner

from dibs.control.settings import Settings
from dibs.sandbox.processes import clean_environment
from tests.builders import owner
from tests.harness.terminal import SCRIPTS
from tests.harness.waiting import until


@pytest.mark.slow
def test_kopf_runs_the_handlers(kube, expect, monkeypatch):
    kube.operator.stop()
    for name, value in kube.operator.environment().items():
        monkeypatch.setenv(name, value)
    kube.add_node("n1")

    with KopfRunner(["run", "--all-namespaces", "--standalone", "-m", "dibs.control.handlers"]) as runner:
        expect.reserve("r", {"cpu": 4})
        assert expect.join(owner("o")) == "r"
        expect.reaches("r", "Succeeded")
    assert (runner.exit_code, runner.exception) == (0, None)
    metadata = kube.get("Reservation", "r")["metadata"]
    assert not {"annotations", "finalizers"} & metadata.keys()


def test_the_defaults_equal_the_charts(kube, monkeypatch):
    for name in [name for name in os.environ if name.startswith("DIBS_")]:
        monkeypatch.delenv(name)
    defaults = Settings().model_dump()
    for name, value in kube.operator.environment().items():
        monkeypatch.setenv(name, value)

    differing = {name for name, value in Settings().model_dump().items() if value != defaults[name]}
    assert differing == {"http_address", "webhook_address", "webhook_url"}
    assert defaults["http_address"] == "127.0.0.1:8080"


def test_sigterm_ends_it_cleanly(kube):
    kube.operator.kill()
    kube.operator.start(argv=[SCRIPTS / "dibs", "run"])  # Not a fork, so that Python's own exit is tested.
    until(lambda: kube.operator.metrics()["dibs_leader"], "it leads")
    kube.operator.stop()
    assert kube.operator.exit_code == 0
    assert '"level":"ERROR"' not in kube.operator.tail()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"DIBS_RETENTION": "1y"}, "DIBS_RETENTION: '1y' is not a duration"),
        ({"DIBS_HTTP_ADDRESS": "8080"}, "DIBS_HTTP_ADDRESS: '8080' is not host:port"),
        ({"DIBS_COLOCATION": '{"ratio": 0}'}, "DIBS_COLOCATION.ratio: "),
        ({"DIBS_SCHEDULER_NAMES": "a,b"}, "DIBS_SCHEDULER_NAMES must be JSON"),
        ({"KUBECONFIG": "/no/such/file"}, "cannot use the kubeconfig /no/such/file"),
        ({}, "address already in use"),
    ],
)
def test_what_keeps_it_from_starting_is_said_plainly(kube, variables, words):
    environment = {**clean_environment(), **kube.operator.environment(), **variables}
    done = subprocess.run(
        [sys.executable, "-m", "dibs", "run"], env=environment, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert words in done.stderr.splitlines()[-1]
