"""Some benchmarks call the operator's own code, and must keep up with it. No figure is judged here."""

import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "figure"), [("webhook", "p99"), ("calendar", "a tenth"), ("leader", "first answer")]
)
def test_a_benchmark_runs(part, figure, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "benchmarks", part, "--quick", "--runs=1", f"--out={tmp_path}/out"]
    subprocess.run(command, cwd=pytestconfig.rootpath, check=True)
    assert figure in (tmp_path / "out").read_text()
