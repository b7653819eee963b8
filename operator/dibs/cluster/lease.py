"""Leader election on a Lease. Each replica judges by its own monotonic clock, so clocks need not agree.

A container that restarts within the Lease's 15 s takes it back at once. A leader that cannot reach the API
server starts no new write once its last renewal is 10 s old, and becomes a standby, which keeps the whole
state in memory. On SIGTERM the leader finishes the handovers under way, and releases the Lease.
"""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import UNREACHABLE, ApiError, Client, ignoring

log = logging.getLogger(__name__)

DURATION_SECONDS = 15
# A leader starts no write later than this after it last asked to renew, and gives each one a little longer.
LEAD_SECONDS = 10
LAST_WRITE_SECONDS = 3
RENEW_SECONDS = 2
POLL_SECONDS = 0.5


class LeaseLost(Exception):
    pass


class Lease:
    def __init__(self, client: Client, namespace: str, identity: str) -> None:
        self._client = client
        self._namespace = namespace
        self._identity = identity
        self._path = kinds.LEASES.path(namespace, names.LEASE)
        self._until = 0.0

    @property
    def held(self) -> bool:
        return time.monotonic() < self._until

    def fence(self) -> float:
        """The seconds within which a write that starts now must end."""
        if not self.held:
            raise ApiError(UNREACHABLE, "this replica does not hold the Lease")
        return self._until - time.monotonic() + LAST_WRITE_SECONDS

    async def acquire(self) -> None:
        seen, since, complained = "", 0.0, False
        while True:
            try:
                found = await self._read()
                if found and found["metadata"]["resourceVersion"] != seen:
                    seen, since = found["metadata"]["resourceVersion"], time.monotonic()
                lasts = (found or {}).get("spec", {}).get("leaseDurationSeconds", DURATION_SECONDS)
                if _holder(found) in ("", self._identity) or time.monotonic() > since + lasts:
                    return await self._claim(found)
            except ApiError as error:
                if error.code != 409 and not complained:
                    log.warning("Cannot take the Lease: %s", error)
                    complained = True
            await asyncio.sleep(POLL_SECONDS)

    async def keep(self) -> None:
        """Renew for ever, or raise `LeaseLost`."""
        pause: float = RENEW_SECONDS
        try:
            while True:
                await asyncio.sleep(pause)
                if not self.held:
                    raise LeaseLost("it could not be renewed in time")
                pause = POLL_SECONDS
                with contextlib.suppress(ApiError):
                    found = await self._read()
                    if found and _holder(found) != self._identity:
                        raise LeaseLost(f"{_holder(found) or 'nobody'} holds it")
                    await self._claim(found)
                    pause = RENEW_SECONDS
        finally:
            self._until = 0

    async def release(self) -> None:
        self._until = 0
        # A renewal that was cut off may still land, and cause one conflict.
        for _ in range(2):
            with contextlib.suppress(ApiError):
                if (found := await self._read()) and _holder(found) == self._identity:
                    await self._call(
                        "PUT", self._path, {**found, "spec": {**found["spec"], "holderIdentity": ""}}
                    )
                return

    async def _claim(self, found: Json | None) -> None:
        asked, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**(found or {}).get("spec", {}), "renewTime": now, "leaseDurationSeconds": DURATION_SECONDS}
        if _holder(found) != self._identity:
            turns = spec.get("leaseTransitions", -1) + 1
            spec.update(holderIdentity=self._identity, acquireTime=now, leaseTransitions=turns)
        if found:
            await self._call("PUT", self._path, {**found, "spec": spec})
        else:
            metadata = {"name": names.LEASE, "labels": names.MADE_BY_DIBS}
            await self._call("POST", kinds.LEASES.path(self._namespace), {"metadata": metadata, "spec": spec})
        self._until = asked + LEAD_SECONDS

    async def _read(self) -> Json | None:
        with ignoring(404):
            return await self._call("GET", self._path)
        return None

    async def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        return await self._client.call(method, path, body, timeout=RENEW_SECONDS * 2, attempts=1)


def _holder(lease: Json | None) -> str:
    return (lease or {}).get("spec", {}).get("holderIdentity") or ""
