"""The sandbox's directory. It owns two names there, and leaves every other file alone.

`kubeconfig` is an administrator's. It appears when everything is ready and goes on exit, and one that the
sandbox did not write is never replaced. The logs stay until the next start.
"""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dibs.sandbox.errors import SandboxError


class Workspace:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.kubeconfig = self.directory / "kubeconfig"
        self._home = self.directory / "dibs-sandbox"
        self._lock = self._home / "dibs-sandbox.lock"
        self.bin = self._home / "bin"
        self.logs = self._home / "logs"
        self.state = self._home / "state"
        self.admin_kubeconfig = self.state / "admin.kubeconfig"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Start from nothing, and leave only the logs."""
        if self._home.exists() and not self._lock.exists():
            raise self._foreign(self._home)
        if (self.kubeconfig.exists() or self.kubeconfig.is_symlink()) and not self._published():
            raise self._foreign(self.kubeconfig)
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = self._lock.open("w")
        except OSError as error:
            raise SandboxError(f"Cannot use {self.directory}: {error.strerror}.") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SandboxError(f"Another sandbox is running in {self.directory}.") from None
            self._remove(self.bin, self.state, self.logs)
            for folder in (self.bin, self.state, self.logs):
                folder.mkdir()
            try:
                yield
            finally:
                self._remove(self.bin, self.state)

    def publish_kubeconfig(self) -> None:
        """Scripts take this file to mean "ready". As a link, it appears whole and is known to be ours."""
        self.kubeconfig.symlink_to(self.admin_kubeconfig.relative_to(self.directory))

    def _published(self) -> bool:
        return self.kubeconfig.resolve() == self.admin_kubeconfig

    def _remove(self, *folders: Path) -> None:
        if self._published():
            self.kubeconfig.unlink()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    @staticmethod
    def _foreign(path: Path) -> SandboxError:
        return SandboxError(f"{path} was not made by a sandbox. Move it, or choose another directory.")
