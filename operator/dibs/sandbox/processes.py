"""Child processes that log to files and never outlive their parent."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dibs.sandbox.errors import SandboxError
from dibs.sandbox.waiting import wait_for


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def clean_environment() -> dict[str, str]:
    """The user's environment, less whatever could point a child at another cluster or through a proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("KUBE", "HELM_", "ETCD_", "DIBS_")) and not name.lower().endswith("_proxy")
    }


class ProcessGroup:
    """A process group that ends with this process, even after SIGKILL.

    Its leader is a shell that reads a pipe from this process, and kills the group when the pipe closes.
    A terminal's Ctrl-C does not reach the group, so the parent decides the order of the shutdown.
    """

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.members: list[Process] = []
        watch = ["/bin/sh", "-c", "trap '' HUP; read _; kill -s KILL 0"]
        self._leader = subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0)
        self.id = self._leader.pid

    def close(self) -> None:
        self._leader.communicate()
        for member in self.members:
            member.kill()


class Process:
    """One program, which can be stopped and started again."""

    def __init__(
        self,
        group: ProcessGroup,
        name: str,
        command: Sequence[str | Path] = (),
        ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self.name = name
        self.command = command
        self.log = group.logs / f"{name}.log"
        self.ready = ready
        self._group = group
        self._child: subprocess.Popen[bytes] | None = None
        group.members.append(self)

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def start(self, *, wait: bool = True) -> None:
        self._spawn(self.command, {}, wait=wait)

    def _spawn(self, command: Sequence[str | Path], env: Mapping[str, str], *, wait: bool) -> None:
        if self.running:
            raise SandboxError(f"{self.name} is running already.")
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                env={**clean_environment(), **env},
                cwd=self._group.logs,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._group.id,
            )
        if wait:
            self.wait_ready()

    def wait_ready(self, seconds: float = 60) -> None:
        wait_for(lambda: not self.running or self.ready(), f"{self.name} (see {self.log})", seconds)
        self.check()

    def check(self) -> None:
        if not self.running:
            raise SandboxError(f"{self.name} exited with {self.exit_code}. {self.log} ends:\n{self.tail()}")

    def stop(self, seconds: float = 10) -> None:
        """Ask with SIGTERM, and kill once the time is up."""
        if self._child:
            self._child.terminate()
            self.resume()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
        self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def restart(self) -> None:
        """Crash and come back."""
        self.kill()
        self.start()

    def pause(self) -> None:
        if self._child:
            self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        if self._child:
            self._child.send_signal(signal.SIGCONT)

    def tail(self, lines: int = 20) -> str:
        text = self.log.read_text(errors="replace") if self.log.exists() else ""
        return "\n".join(text.splitlines()[-lines:])
