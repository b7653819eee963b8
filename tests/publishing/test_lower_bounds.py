"""dibs runs on the oldest version of each dependency that pyproject.toml allows."""

import json
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from dibs.sandbox.operator_process import NAMESPACE
from tests.builders import pod
from tests.harness.booking_teams import GPU
from tests.harness.waiting import until

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REQUIRED = [
    *PYPROJECT["build-system"]["requires"],
    *PYPROJECT["project"]["dependencies"],
    *PYPROJECT["project"]["optional-dependencies"]["sandbox"],
]
IMPORT_ALL = """
import importlib, pkgutil, dibs
assert "site-packages" in dibs.__file__
for module in pkgutil.walk_packages(dibs.__path__, "dibs."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def test_every_dependency_has_a_lower_bound():
    assert [each for each in REQUIRED if ">=" not in each and "==" not in each] == []


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """The scripts of an environment with exactly those versions, and the newest of what they need in turn."""
    folder = tmp_path_factory.mktemp("oldest")
    venv.create(folder, symlinks=True)
    install = [sys.executable, "-m", "pip", f"--python={folder}/bin/python", "install", "-qq", "--no-compile"]
    subprocess.run([*install, *(each.replace(">=", "==") for each in REQUIRED)], check=True)
    subprocess.run([*install, "--no-deps", "--no-build-isolation", ROOT], check=True)
    return folder / "bin"


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the oldest versions are for the oldest Python")
def test_the_operator_and_the_commands_run(oldest, kube, teams, terminal, tmp_path):
    environment = {name: value for name, value in terminal.environment.items() if name != "PYTHONPATH"}

    def run(program, *words, status=0):
        done = subprocess.run([oldest / program, *words], env=environment, text=True, capture_output=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr if status else done.stdout

    def dibs(line, *more, **options):
        return run("dibs", *line.split(), *more, **options)

    run("python", "-c", IMPORT_ALL)
    assert "--lead-time" in dibs("book --help") and "Missing argument" in dibs("why", status=2)
    assert "ics" in run("kubectl_complete-dibs", "calendar", "-o", "")

    kube.operator.kill()
    kube.delete("Lease", "dibs", NAMESPACE)  # Or the next one waits for the dead leader.
    kube.operator.start({"PYTHONPATH": ""}, argv=[oldest / "dibs", "run"])
    until(lambda: kube.operator.metrics().get('dibs_check_passed{check="webhook"}'), "the webhook answers")
    teams.set_up(1, "vision")
    teams.edit_queue("vision", maxDuration="1w", maxAdvance="30d")
    book = "book -n vision --gpus 8 --for"
    assert "confirmed" in dibs(book, "1 hour", "--name=now")
    assert "confirmed" in dibs(book, "2D", "--name=later", "--at", "in 1w")
    assert "longer than 168h" in dibs(book, "8d", "--at", "next Tuesday 9am UTC", status=1)
    kube.create(pod("train", {GPU: 8}, namespace="vision", labels={"dibs.dev/booking": "now"}))
    until(lambda: teams.status("vision", "now").get("inUse"), "the pod has joined")
    assert "train" in dibs("why -n vision booking/now")

    (tmp_path / "old.ics").write_text(dibs("calendar --days 14 -o ics"))
    kube.kubectl("delete", "booking", "later", "-n", "vision")
    assert "STATUS:CANCELLED" in dibs(f"calendar --days 14 -o ics --previous {tmp_path}/old.ics")
    assert all("level" in json.loads(line) for line in kube.operator.log.read_text().splitlines())
