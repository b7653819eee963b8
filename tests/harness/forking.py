"""Starts dibs as a fork of a process that has the libraries loaded, as importing them takes a second.

The fork is a process like any other, with its own pid, environment, signals and exit status.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from dibs.sandbox.errors import SandboxError
from dibs.sandbox.operator_process import OperatorProcess
from dibs.sandbox.processes import clean_environment

# No more of dibs than this, so that tuned.py and mutants.py come before the imports of what they change.
LOADED = [
    "aiohttp.web",
    "cryptography.x509",
    "dibs.model",
    "kopf",
    "kubernetes.aio",
    "prometheus_client",
    "pydantic_settings",
    "pytest",  # multiprocessing imports the parent's main script in each child.
    "typer",
    "uvloop",
]
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(LOADED)


class Fork:
    """As much of `Popen` as the sandbox uses. `words` are Python's: -m and a module, or -P and a script."""

    def __init__(self, words, environment, stdout, stderr, cwd=".", group=None):
        self._words = [*map(str, words)]
        self._process = SERVER.Process(
            target=_become, args=(self._words, environment, stdout, stderr, cwd, group), daemon=True
        )
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired(self._words, seconds)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class ForkedOperator(OperatorProcess):
    def _spawn(self, command, env, *, wait):
        # Another program, or another dibs, has to start afresh.
        if command[0] != sys.executable or "PYTHONPATH" in env:
            return super()._spawn(command, env, wait=wait)
        if self.running:
            raise SandboxError(f"{self.name} is running already.")
        environment, group = {**clean_environment(), **env}, self._group
        self.log.touch()
        self._child = Fork(command[1:], environment, self.log, self.log, group.logs, group.id)
        return self.wait_ready() if wait else None


def dibs(words, environment):
    """As `subprocess.run` of the command, with its output captured as text."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        fork = Fork(["-m", "dibs", *words], environment, Path(out.name), Path(err.name))
        try:
            return subprocess.CompletedProcess(["dibs", *words], fork.wait(), out.read(), err.read())
        finally:
            fork.kill()


def _become(words, environment, stdout, stderr, cwd, group):
    gc.freeze()  # A collection would copy every page that is shared with the server.
    if group:
        os.setpgid(0, group)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate([os.devnull, stdout, stderr]):
        with Path(path).open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    flag, *sys.argv = words
    try:
        {"-m": runpy.run_module, "-P": runpy.run_path}[flag](sys.argv[0], run_name="__main__")
    finally:
        gc.collect()  # As at a normal exit, so that a session that was left open says so.
