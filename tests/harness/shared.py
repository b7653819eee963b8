"""The one sandbox that most tests share."""

import os
from contextlib import ExitStack

from dibs.sandbox import versions
from dibs.sandbox.sandbox import Sandbox
from tests.harness.audit import Auditor
from tests.harness.cleaning import Cleaner
from tests.harness.kube import Kube

KUBERNETES = os.environ.get("DIBS_TEST_KUBERNETES", versions.KUBERNETES)


class SharedCluster:
    """Starts on first use, and again after `stop()`."""

    def __init__(self, directory):
        self._directory = directory
        self._stack = ExitStack()
        self.kube = None
        self.cleaner = None

    def start(self):
        if self.kube:
            return
        with ExitStack() as stack:
            sandbox = stack.enter_context(Sandbox(self._directory, kubernetes=KUBERNETES, scheduler_qps=500))
            kube = Kube(sandbox, Auditor(sandbox.api))
            stack.callback(kube.audit.close)
            self.kube, self.cleaner = kube, Cleaner(kube)
            self._stack = stack.pop_all()

    def stop(self):
        self.kube = self.cleaner = None
        self._stack.close()
