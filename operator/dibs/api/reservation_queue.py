"""ReservationQueue: how much a team may reserve, and where."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from dibs.api import names
from dibs.api.fields import Amounts, Duration, Model, checks, rule
from dibs.api.kinds import READY, Column, Kind
from dibs.api.reservation import Conditions

Groups = list[Annotated[str, Field(max_length=63, pattern="^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")]]
Namespace = Annotated[str, Field(max_length=63, pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]

Evict = Literal["Never", "Later", "Any"]

_RULES = (
    rule("size(self.metadata.name) <= 63", "the name may have 63 characters at most"),
    rule("self.?spec.?parent.orValue('') != self.metadata.name", "cannot be the queue itself", "spec.parent"),
)


class GroupRules(Model):
    """Node groups, by the value of the nodes' group label."""

    required_during_scheduling_ignored_during_execution: Groups | None = Field(None, max_length=256)
    """A rule that must hold."""
    preferred_during_scheduling_ignored_during_execution: Groups | None = Field(None, max_length=256)
    """A preference."""


class QueueAffinity(Model):
    """Where a queue's reservations go. Those that have a node already stay there."""

    node_group_affinity: GroupRules | None = None
    """The groups to use."""
    node_group_anti_affinity: GroupRules | None = None
    """The groups to keep off. The required ones win over any affinity."""


class ReservationQueueSpec(Model):
    """A queue's place in the tree, and its rules."""

    parent: str | None = Field(None, max_length=63)
    """The queue whose limit and maxPriority also apply, and whose affinity applies if this one has none."""
    limit: Amounts | None = None
    """The most that this queue and its descendants may reserve. `pods` counts reservations.
    CLASS.deviceclass.resource.k8s.io/devices counts DRA devices. A resource that is not named has no
    limit."""
    max_priority: int | None = Field(None, ge=-(2**31), le=names.HIGHEST_PRIORITY)
    """The highest priority at which reservations and sets wait, ask for a node, preempt or make another
    set give way, here and in its descendants. The API server refuses a higher `priority` in a template, or
    in the label koordinator.sh/priority. One that comes from a class, or was stored earlier, is capped.
    Lowering it takes nothing away that is held. It does not bound the priority of owners, which a
    ResourceQuota can. At any priority, idle room is kept against all users' pods, and preAllocation keeps
    new pods off what it gathers."""
    affinity: QueueAffinity | None = None
    """The node groups where its reservations go. These rules add to the template's own, so required
    anti-affinity wins even over a nodeName. By default as in the nearest ancestor that has some; {} means
    anywhere. An edit moves nothing that is held. A Booking gets a tainted control-plane node only if
    nodeGroupAffinity lists that node's group, as required or as preferred. That holds in autoscaled queues
    too, but not for plain Reservations and sets."""
    namespaces: list[Namespace] | None = Field(None, max_length=1000)
    """The namespaces whose Bookings count against this queue. A namespace may be in only one queue."""
    max_duration: Duration | None = None
    """The longest window that is confirmed for a Booking or scheduled set, here and in its descendants.
    Owners may join in the lead time, so the part of that beyond 5m counts too. Windows of one schedule
    that run into each other count as one, but two Bookings in a row each count alone."""
    max_advance: Duration | None = None
    """How far ahead a window may start to be confirmed, here and in its descendants. A recurring schedule
    has only the windows that start within it, and asks for each later one when its time comes. Lowering it
    takes nothing away. A schedule that was confirmed with no maxAdvance, or by dibs 0.2, keeps all its
    windows until it is edited to ask for more."""
    at_end: Literal["Keep", "Evict"] | None = None
    """Evict requires that owners are evicted at the end of their window, here and in its descendants. That
    holds even if their Booking is deleted or moved, and nothing that asks for Keep is confirmed."""
    evict: Evict | None = None
    """Whom dibs may evict for a window. Never: nobody. Later: pods that came after the request and that a
    controller replaces, up to maxPriority or else priority 0. Any: any pod up to maxPriority. By default
    as in the parent, or else Later, or Any with the chart value preemption.enabled. A set with no queue
    has Never, or Any with that value. preemptionPolicy: Never in a template or its class acts like Never.
    A pod counts as replaced if it belongs to a ReplicaSet, ReplicationController, StatefulSet, or a Job
    that has enough retries left in its backoffLimit. With cluster-autoscaler.kubernetes.io/safe-to-evict:
    "true" any controller will do. With "false", or with karpenter.sh/do-not-disrupt, none does."""
    min_notice: Duration | None = None
    """Under evict: Any, the least notice for a pod that was there first. By default the parent's, or 10m.
    A set with no queue gives none."""
    reclaim_within: Duration | None = None
    """Lends the idle room of all that is in this queue: the longest that an owner waits to get it back.
    0 lends nothing. By default as in the parent. The annotation dibs.dev/reclaim-within overrides it."""
    autoscaled: bool = False
    """Whether a node autoscaler backs it and its descendants. Then only limits decide what is confirmed."""
    show_holders: bool | None = None
    """Lets every team see the Bookings of this queue's namespaces, so that it can ask for a swap: their
    namespace, name, times, amount and GPU model. By default as in the parent, or else false."""


class ReservationQueueStatus(Model):
    """What dibs last saw."""

    observed_generation: int | None = None
    """The metadata.generation that this status is about."""
    conditions: Conditions = None
    """Ready is False if a parent is missing or the parents form a cycle.
    Warning is there only while the limit names a resource that no node has, or covers only some GPUs."""
    admitted: Amounts | None = None
    """What this queue and its descendants hold or are asking for, and what their pods take besides."""
    usage: str | None = None
    """That and the limit in short, such as "nvidia.com/gpu 8/16"."""
    max_priority: int | None = None
    """The lowest maxPriority of this queue and its ancestors."""
    evict: Evict | None = None
    """The spec.evict that applies: its own, an ancestor's or the default."""
    waiting: int | None = None
    """How many reservations and sets of this queue wait for their turn."""


class ReservationQueue(Model):
    """A ReservationQueue limits the Reservations and sets that name it in the label dibs.dev/queue, and
    the Bookings of the namespaces that it lists."""

    model_config = ConfigDict(json_schema_extra=checks(*_RULES))

    spec: ReservationQueueSpec | None = None
    """The queue's place in the tree, and its rules."""
    status: ReservationQueueStatus | None = None
    """How much of its limit is taken. Written by dibs."""


KIND = Kind(
    model=ReservationQueue,
    group=names.OWN_GROUP,
    version=names.VERSION,
    plural="reservationqueues",
    scope="Cluster",
    short_names=("rsvq",),
    columns=(
        Column("Parent", ".spec.parent"),
        Column("Ready", f"{READY}.status"),
        Column("Reason", f"{READY}.reason"),
        Column("Admitted", ".status.usage"),
        Column("Waiting", ".status.waiting", type="integer"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Evict", ".status.evict", wide=True),
        Column("Message", f"{READY}.message", wide=True),
    ),
)
