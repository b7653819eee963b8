"""What a plan reads besides the cache: the time, and what dibs remembers of earlier reconciles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from dibs.model import Pod
from dibs.scheduling import backoff
from dibs.scheduling.actions import Action, Adopt, Create

# A pod that kube-scheduler placed just before it saw a bridge is bound within this time.
SETTLE_SECONDS = 2
# Of its last asks that dibs turned down, so many may have been on one node before it backs off.
FREE_REPEATS, MOST_REMEMBERED = 2, 32


@dataclass
class ReconcileMemory:
    """What dibs remembers of one holder. A restart loses it, so the plan must be safe without it."""

    last_error: str = ""  # why the last pod could not be made or kept
    retry_at: float = 0
    failures: int = 0
    failed_at: float = 0
    refused_names: set[str] = field(default_factory=set)  # of the pods that failed since one was last made
    refusals: int = 0  # how many of its pods the API server has refused
    conflicts: dict[str, int] = field(default_factory=dict)  # by pod: how many bindings in a row have met one
    bridge_refusal: str = ""  # why its last bridge was refused, until one is accepted
    avoid: set[str] = field(default_factory=set)
    discarded_on: list[str] = field(default_factory=list)  # the nodes of its last asks that dibs turned down
    refused_avoiding: tuple[str, ...] = ()  # the nodes that the last refused ask was kept off
    ask_refused: bool = False  # kube-scheduler has found no node since its search began
    asking_since: float = 0  # when the first ask that dibs turned down was made
    new_nodes: set[str] = field(default_factory=set)  # turned down, and added to the cluster since then
    vacated_at: float = 0  # when a stand-in last left its node
    selected: set[str] = field(default_factory=set)  # the claims of assumed pods that it has given a node
    first_owner: Pod | None = None
    nomination_due: float = 0  # until then, a preemptor may not have its nomination yet
    owner_preempted_on: str = ""  # the node on which kube-scheduler last preempted one of its owners
    hold_preempted: bool = False  # its hold gave way to something more important
    losses: int = 0
    ask_at: float = 0
    unevictable: dict[str, float] = field(default_factory=dict)  # by pod: when to try again
    closed_at: float | None = None  # when a bridge that closes a node was first seen
    counted_at: float = 0  # when a set's status was last written

    def fail(self, error: str, now: float) -> None:
        self.failures = self.failures + 1 if now < self.failed_at + 120 else 0
        self.last_error, self.failed_at = error, now
        self.retry_at = now + backoff.delay(self.failures, 0.25, 30)

    def reset_node_search(self) -> None:
        self.asking_since, self.new_nodes, self.ask_refused = 0, set(), False
        self.discarded_on = []

    def note_discarded(self, node: str, now: float) -> None:
        """Wait if kube-scheduler keeps choosing a node that dibs turns down only once the ask is there."""
        if (repeats := self.discarded_on.count(node)) >= FREE_REPEATS:
            self.ask_at = max(self.ask_at, now + backoff.delay(repeats - FREE_REPEATS, 1, 120))
        self.discarded_on = [*self.discarded_on[-MOST_REMEMBERED:], node]

    def give_way(self, now: float) -> None:
        """Wait longer each time, so that taking the room back never becomes a loop."""
        self.losses = self.losses + 1 if now < self.ask_at + 600 else 0
        self.hold_preempted, self.ask_at = True, now + backoff.delay(self.losses, 2, 120)


@dataclass(frozen=True)
class Context:
    now: float
    memory: ReconcileMemory
    linger: float = 0  # how long a bridge stays after its work is done
    retention: float = math.inf

    @property
    def backing_off(self) -> bool:
        return self.now < self.memory.retry_at

    @property
    def unevictable(self) -> list[str]:
        return [uid for uid, until in self.memory.unevictable.items() if self.now < until]

    @property
    def settled_at(self) -> float:
        """When the bindings that were in flight as a bridge closed the node will have finished."""
        return (self.memory.closed_at or self.now) + SETTLE_SECONDS

    def first(self, actions: Iterable[Action | None]) -> Action | None:
        """The first of these actions that need not wait for the end of a back-off."""
        return next((each for each in actions if each and not self._postpones(each)), None)

    def _postpones(self, action: Action) -> bool:
        # The bridge for a share that is about to come free cannot wait, unless it is what was refused.
        if (
            isinstance(action, Create)
            and action.low_priority
            and action.name not in self.memory.refused_names
        ):
            return False
        return self.backing_off and isinstance(action, Create | Adopt)
