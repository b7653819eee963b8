"""One holder's devices and the pods that bear on them, as the steps of the plan read them."""

from dataclasses import dataclass
from functools import cached_property

from dibs.api import Purpose, Role
from dibs.model import Cache, PendingPod, Placeholder, Pod, Reservation, ReservationInfo, pods
from dibs.model.devices import requests
from dibs.model.devices.cache import Wanted, unallocated
from dibs.model.devices.held import State
from dibs.model.reservations import BLANK_POD
from dibs.scheduling.context import Context
from dibs.scheduling.reservation import departures


@dataclass
class Holding:
    cache: Cache
    uid: str
    ctx: Context

    @cached_property
    def holder(self) -> Reservation | Pod:
        """A holder that has gone can leave a move to finish."""
        found = self.cache.reservations.get(self.uid) or self.cache.pods.get(self.uid)
        return found or Pod(self.uid, BLANK_POD.namespace, "gone", 0, {}, "", 0, {})

    @cached_property
    def info(self) -> ReservationInfo | None:
        """None unless it is a live reservation."""
        return (
            self.cache.info(self.uid) if isinstance(self.holder, Reservation) and self.holder.live else None
        )

    @property
    def live(self) -> bool:
        return self.info is not None or self.uid in self.cache.pods.waiting

    @cached_property
    def wanted(self) -> Wanted:
        if isinstance(self.holder, Reservation):
            return self.cache.devices.wanted(self.holder)
        return Wanted(requests.merged(unallocated(p.resource_claims if (p := self.holder.pending) else ())))

    @cached_property
    def placeholders(self) -> list[Placeholder]:
        """Without closed bridges and probes."""
        return [p for p in pods.placeholders(self.cache.pods.of_holder[self.uid].values()) if not p.finished]

    @cached_property
    def closing(self) -> list[Placeholder]:
        return list(self.cache.pods.closing[self.uid].values())

    @cached_property
    def states(self) -> list[State]:
        return self.cache.devices.states(self.uid)

    @cached_property
    def arriving(self) -> PendingPod | None:
        """The owner whose handover has begun, with its claims as they are now."""
        assumed = self.cache.assumed.by_holder[self.uid]
        for bridge in self.placeholders:
            for uid in bridge.for_pods if bridge.purpose is Purpose.HANDOVER and not bridge.done_at else ():
                if uid in assumed:
                    return self.cache.pods.waiting.get(uid)
        return None

    def closed(self, node: str) -> bool:
        return self.cache.devices.closed(self.uid, node)

    def has_pod_on(self, node: str) -> bool:
        """Whether a hold, an ask, a stand-in or a bridge stands for its idle devices there.

        A bridge that waits for an owner to leave stands for that owner's share alone.
        """
        here = (pod for pod in self.placeholders if pod.node == node and pod.role is not Role.TOP_UP)
        return any(not (self.info and departures.awaited(self.cache, self.info, pod)) for pod in here)

    def has(self, role: Role, node: str) -> bool:
        return any(pod.node == node and pod.role is role for pod in self.placeholders)

    def needed(self, state: State) -> bool:
        """Whether the device's assignment stands."""
        to = state.device.to
        assumed = to is not None and self.cache.assumed.holder_of.get(to.pod) == self.uid
        return state.assigned is not None and bool(state.consumers or assumed)
