"""Runs the checks at start and repeats them, since a policy or a firewall can come at any time.

Each replica repeats its dry run of an ask, a hold and a bridge every 11 s, and within a second of a refusal.
While they are refused, a replica that was ready stays ready, and the webhook routes only pods that require a
reservation. If only one reservation's bridge is refused, as by a quota, the same applies to that reservation
and its owners until a dry run of its bridge passes. If the CRD is another project's, dibs writes to no
reservation.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from dibs.control.controllers.reservation import ReservationController
from dibs.control.metrics import Metrics
from dibs.control.preflight import Checks
from dibs.scheduling import backoff

log = logging.getLogger(__name__)

PODS_SECONDS = 10
WEBHOOK_SECONDS = 60
# A Service takes a moment to reach a new replica, so the webhook's first failures are not logged.
WEBHOOK_GRACE = 6


class Monitor:
    def __init__(self, checks: Checks, metrics: Metrics, reservations: ReservationController) -> None:
        self._checks = checks
        self._passed = metrics.checks
        self._reservations = reservations
        self._never_passed = dict.fromkeys(("crd", "pods"), "the cluster is not checked yet")

    def unready(self) -> str:
        """A check that fails later leaves the replica ready, or the webhook would lose its endpoints."""
        return next(iter(self._never_passed.values()), "")

    async def await_own_crd(self) -> None:
        await self._until_passed("crd", self._checks.crd)

    async def run(self, webhook: bool) -> None:
        await self._check_pods()
        async with asyncio.TaskGroup() as group:
            if webhook:
                group.create_task(self._follow_webhook())
            while True:
                await asyncio.sleep(1)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(PODS_SECONDS):
                        await self._reservations.executor.refused.wait()
                self._reservations.executor.refused.clear()
                await self._check_pods()

    async def _check_pods(self) -> None:
        # One failure could be a webhook's hiccup, and would change the status of every reservation.
        await self._until_passed("pods", self._checks.pods, grace=1, longest_pause=2)
        self._reservations.note_refusal("")

    async def _follow_webhook(self) -> None:
        while True:
            await self._until_passed("webhook", self._checks.webhook, grace=WEBHOOK_GRACE)
            await asyncio.sleep(WEBHOOK_SECONDS)

    async def _until_passed(
        self, name: str, check: Callable[[], Awaitable[str | None]], grace: int = 0, longest_pause: float = 10
    ) -> None:
        """The first `grace` failures show only in the metric. An attempt that cannot tell changes nothing."""
        attempts, failures, logged = 0, 0, ""
        while (failure := await check()) != "":
            if failure:
                failures += 1
                self._passed.labels(name).set(0)
                if name in self._never_passed:
                    self._never_passed[name] = failure
                if failures > grace and failure != logged:
                    log.error(logged := failure, extra={"check": name})
                    if name == "pods":
                        self._reservations.note_refusal(failure)
            await asyncio.sleep(backoff.delay(attempts, 0.25, longest_pause))
            attempts += 1
        if logged:
            log.info("The check passes now", extra={"check": name})
        self._never_passed.pop(name, None)
        self._passed.labels(name).set(1)
