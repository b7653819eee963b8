"""A user's shell, with kubectl and dibs on its path."""

import os
import subprocess
import sys
from pathlib import Path

from tests.harness import forking

SCRIPTS = Path(sys.executable).parent


class Terminal:
    def __init__(self, kube):
        path = os.pathsep.join([str(kube.sandbox.workspace.bin), str(SCRIPTS), os.environ["PATH"]])
        self.environment = {**os.environ, "PATH": path, "KUBECONFIG": str(kube.sandbox.kubeconfig)}
        self.environment |= {"COLUMNS": "30", "FORCE_COLOR": "1"}

    def run(self, line, *more):
        program, *words = *line.split(), *more
        if program == "dibs":
            return forking.dibs(words, self.environment)
        return subprocess.run([program, *words], env=self.environment, text=True, capture_output=True)

    def out(self, line, *more):
        done = self.run(line, *more)
        assert done.returncode == 0, done.stderr
        assert "\x1b" not in done.stdout
        return done.stdout

    def error(self, line):
        done = self.run(line)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        return done.stderr
