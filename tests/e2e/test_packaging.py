"""The demo runs from an installation that knows nothing of the checkout."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from dibs.sandbox.processes import clean_environment

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.usefixtures("no_cluster")
def test_the_demo_runs_from_a_wheel(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    (wheel,) = tmp_path.glob("*.whl")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        home / "bin/python",
        "install",
        "--no-deps",
        wheel,
        cwd=tmp_path,
    )
    # Borrow the dependencies. The .pth file that points at the checkout is not read from there.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert run(home / "bin/python", "-c", "import dibs; print(dibs.__file__)", cwd=tmp_path).startswith(
        str(home)
    )

    rows = [line.split()[:2] for line in run(home / "bin/dibs", "demo", cwd=tmp_path).splitlines()]
    for row in ("stranger Pending", "training Succeeded", "notebook Expired", "stranger Running"):
        assert row.split() in rows
