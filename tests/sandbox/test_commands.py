"""`dibs sandbox` and `dibs demo`, run as a user runs them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dibs.cli.main import app
from dibs.sandbox import programs
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until
from tests.harness.wheel import install_wheel

USERS_KUBECONFIG = "the user's own, and not even YAML: ["


@pytest.fixture
def home(tmp_path):
    """A home directory with a kubeconfig in it."""
    (tmp_path / "home/.kube").mkdir(parents=True)
    (tmp_path / "home/.kube/config").write_text(USERS_KUBECONFIG)
    return tmp_path / "home"


@pytest.fixture
def env(home):
    programs.fetch(KUBERNETES)
    return {"PATH": os.defpath, "HOME": str(home), "XDG_CACHE_HOME": str(programs.cache().parent)}


def living(session):
    """The processes of a session. The sandbox's children change their group, but not their session."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().rpartition(") ")
        except OSError:
            continue
        state, _parent, _group, their_session, *_ = rest.split()
        if int(their_session) == session and state != "Z":
            found.append(name)
    return found


@contextmanager
def sandbox(directory, env, *args):
    command = [sys.executable, "-m", "dibs", "sandbox", "--dir", directory, "--kubernetes", KUBERNETES, *args]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_the_sandbox_serves_until_ctrl_c_even_where_one_was_killed(no_cluster, tmp_path, home, env):
    directory = tmp_path / "my box"
    directory.mkdir()
    (directory / "notes.txt").write_text("mine")
    with sandbox(directory, env) as killed:
        assert "ready" in killed.stdout.readline()
    until(lambda: not living(killed.pid), "the killed sandbox's programs have ended")

    with sandbox(directory, env, "--nodes", "2", "--set", "holds.labels.team=blue") as process:
        assert "ready" in process.stdout.readline()
        exports = "".join(process.stdout.readline() for _ in range(3))

        def shell(command):
            return subprocess.check_output(["sh", "-ec", exports + command], env=env, text=True)

        assert shell("echo $KUBECONFIG").strip() == str(directory / "kubeconfig")
        assert shell("kubectl get nodes,reservations -o name").split() == ["node/node-1", "node/node-2"]
        assert "team: blue" in shell("helm get values dibs -n dibs-system")
        assert len(living(process.pid)) > 5

        os.killpg(process.pid, signal.SIGINT)

        assert process.wait(15) == 0
    assert living(process.pid) == []
    assert sorted(path.name for path in directory.iterdir()) == ["dibs-sandbox", "notes.txt"]
    assert sorted(home.rglob("*")) == [home / ".kube", home / ".kube/config"]
    assert (home / ".kube/config").read_text() == USERS_KUBECONFIG


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sigterm_during_the_start_leaves_nothing(no_cluster, tmp_path, env):
    with sandbox(tmp_path, env) as process:
        until(lambda: any("kube-apiserver" in name for name in living(process.pid)), "the API server starts")

        process.terminate()

        assert process.wait(15) == 0
    assert living(process.pid) == []


def test_without_the_extra_the_command_says_what_to_install(env):
    without = "import sys; sys.modules['rattler'] = None; from dibs.cli.main import app; app()"

    done = subprocess.run([sys.executable, "-c", without, "demo"], env=env, text=True, capture_output=True)

    assert done.returncode == 1
    assert "pip install 'dibs-operator[sandbox]'" in done.stderr


def test_a_port_needs_the_page():
    done = CliRunner().invoke(app, ["sandbox", "--port", "8000"])

    assert (done.exit_code, "--port: it needs --ui" in done.output) == (2, True), done.output


def test_the_demo_tells_its_story_from_an_installed_wheel(no_cluster, tmp_path, env):
    dibs = install_wheel(tmp_path)

    output = subprocess.check_output(
        [dibs, "demo", "--kubernetes", KUBERNETES], cwd=tmp_path, env=env, text=True
    )

    rows = iter(tuple(line.split()[:2]) for line in output.splitlines())
    story = [
        ("training", "Available"),
        ("stranger", "Pending"),
        ("training", "Running"),
        ("training", "Succeeded"),
        ("notebook", "Expired"),
        ("stranger", "Running"),
        ("inference", "Available"),
        ("inference", "Running"),
        ("booking/train", "confirmed:"),
        ("dibs:", "not"),
        ("vision", "train"),
        ("speech", "train"),
    ]
    assert [row for row in story if row in rows] == story, output
