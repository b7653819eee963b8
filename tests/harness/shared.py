"""The one sandbox that most tests share."""

import os
from contextlib import ExitStack

from dibs.sandbox import bundled, versions
from dibs.sandbox.operator_process import NAMESPACE, RELEASE
from dibs.sandbox.sandbox import WEBHOOK, Sandbox
from tests.harness.audit import Auditor
from tests.harness.cleaning import Cleaner
from tests.harness.expect import HOLDS
from tests.harness.forking import ForkedOperator
from tests.harness.kube import Kube
from tests.harness.waiting import until

KUBERNETES = os.environ.get("DIBS_TEST_KUBERNETES", versions.KUBERNETES)


class ForkingSandbox(Sandbox):
    def new_operator(self):
        name = f"operator-{len(self.operators) + 1}" if self.operators else "operator"
        self.operators.append(ForkedOperator(self.group, name, self.control_plane, self.workspace.state))
        return self.operators[-1]


class SharedCluster:
    """Starts on first use, and again after `stop()`."""

    def __init__(self, directory):
        self._directory = directory
        self._stack = ExitStack()
        self.kube = None
        self.cleaner = None
        self._values = ()

    def start(self):
        if self.kube:
            return
        with ExitStack() as stack:
            sandbox = ForkingSandbox(self._directory, kubernetes=KUBERNETES, scheduler_qps=500)
            stack.enter_context(sandbox)
            kube = Kube(sandbox, Auditor(sandbox.api))
            stack.callback(kube.audit.close)
            self.kube, self.cleaner, self._values = kube, Cleaner(kube), ()
            self._stack = stack.pop_all()

    def prepare(self, values, with_operator):
        """Upgrade the release and start the operator, but only if the last test left them otherwise."""
        self.start()
        sandbox, operator = self.kube.sandbox, self.kube.operator
        if values != self._values:
            self.upgrade(values)
        if not with_operator:
            operator.kill()
            return
        checks = ["pods"]
        if not operator.running:
            operator.start(wait=False)
            checks += ["webhook"] if sandbox.api.find(WEBHOOK) else []
        operator.wait_ready()
        passed = {(f'dibs_check_passed{{check="{name}"}}', 1) for name in checks}
        until(lambda: passed <= operator.metrics().items(), f"the operator's checks {checks} pass")

    def upgrade(self, values):
        """Stop the operator, and give the release these chart values."""
        kube, self._values = self.kube, None  # Unknown, should Helm fail.
        kube.operator.kill()
        settings = [f"--set={value}" for value in (*values, *kube.sandbox.local_values)]
        flags = ["--reset-values", "--disable-openapi-validation", "--history-max=2"]
        kube.helm("upgrade", RELEASE, bundled.CHART, "-n", NAMESPACE, *flags, *settings)
        self.cleaner.keep_labels_of(HOLDS)
        self._values = values

    def stop(self):
        self.kube = self.cleaner = None
        self._stack.close()
