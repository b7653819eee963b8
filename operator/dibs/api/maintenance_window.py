"""MaintenanceWindow: a time for which an administrator takes nodes out of the calendar."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from dibs.api import names, reservation_set
from dibs.api.fields import Duration, Model, checks, rule
from dibs.api.kinds import READY, Column, Kind
from dibs.api.owners import MAX_EXPRESSIONS, LabelRequirement
from dibs.api.reservation import Conditions
from dibs.api.reservation_set import Window

MAX_NODES = 5000
MAX_LISTED = 50  # the length of each list in the status

MaintenancePhase = Literal["Scheduled", "Active", "Ended", "Invalid"]

# A selector that is written as on a pod would be pruned to {}, and take every node.
_SELECTS = rule(
    "has(self.matchLabels) || has(self.matchExpressions)",
    "needs matchLabels or matchExpressions. For every node, write matchLabels: {}",
)
_NAMES_OR_SELECTOR = rule(
    "has(self.nodeNames) != has(self.nodeSelector)", "needs either nodeNames or nodeSelector"
)


class NodeSelector(Model):
    """A Kubernetes label selector for nodes."""

    model_config = ConfigDict(json_schema_extra=checks(_SELECTS))

    match_labels: dict[str, str] | None = None
    """Labels that the node must have, with these values. {} matches every node."""
    match_expressions: list[LabelRequirement] | None = Field(None, max_length=MAX_EXPRESSIONS)
    """Conditions that must all hold. At most 64."""


class Downtime(reservation_set.Schedule):
    """The schedule of a set, without the fields that concern members and owners."""

    duration: Duration
    """How long the nodes are out of the calendar, in elapsed time."""
    lead_time: SkipJsonSchema[Duration] = 0
    at_end: SkipJsonSchema[None] = None


class MaintenanceWindowSpec(Model):
    """Which nodes are down, and when."""

    model_config = ConfigDict(json_schema_extra=checks(_NAMES_OR_SELECTOR))

    node_names: list[Annotated[str, Field(min_length=1, max_length=253)]] | None = Field(
        None, min_length=1, max_length=MAX_NODES
    )
    """Up to 5,000 nodes, by name. A node may be down, or may not exist yet."""
    node_selector: NodeSelector | None = None
    """The nodes by label, in place of nodeNames. It follows the nodes' labels as they change."""
    schedule: Downtime
    """When the nodes are out of the calendar."""


class Displaced(Model):
    """A booking, set or reservation that needs one of the nodes during the maintenance."""

    kind: Literal["Booking", "ReservationSet", "Reservation"]
    """The object's kind."""
    namespace: str | None = None
    """The namespace of a Booking."""
    name: str
    """The object's name."""
    reason: str
    """Why it cannot move. NoRoom: no other node has room. InUse: its pods run there.
    Pinned: it may not leave its node."""
    at: AwareDatetime | None = None
    """When the maintenance first meets it."""
    recurs: bool | None = None
    """Whether its schedule recurs. Only the windows that meet the maintenance are displaced then."""


class MaintenanceWindowStatus(Model):
    """What dibs last saw."""

    observed_generation: int | None = None
    """The metadata.generation that this status is about."""
    phase: MaintenancePhase | None = None
    """Scheduled: a window is to come. Active: a window has begun. Ended: no window is left.
    Invalid: the spec cannot be used, and no node is out of the calendar."""
    conditions: Conditions = None
    """Ready is True if nothing that is booked or reserved needs the nodes during the maintenance.
    Warning is there only while a name or the selector matches no node."""
    node_count: int | None = None
    """How many of the cluster's nodes it covers."""
    nodes: list[str] | None = None
    """The first 50 of those nodes, by name."""
    window: Window | None = None
    """The present or next window."""
    displaced_count: int | None = None
    """How many bookings, sets and reservations cannot move out of its way."""
    displaced: list[Displaced] | None = None
    """The first 50 of those, the earliest first. It includes a newer booking whose place on a node that
    stays up has gone to an older one."""


class MaintenanceWindow(Model):
    """A MaintenanceWindow takes nodes out of the calendar for a time. It drains nothing.

    dibs never refuses one for lack of room. Windows may overlap, and every field can be edited at any
    time. During a window, kube-scheduler still places pods on the nodes, and owners still join a
    reservation that could not move.
    """

    spec: MaintenanceWindowSpec
    """Which nodes are down, and when."""
    status: MaintenanceWindowStatus | None = None
    """Which nodes it covers, and who cannot move. Written by dibs."""


KIND = Kind(
    model=MaintenanceWindow,
    group=names.OWN_GROUP,
    version=names.VERSION,
    plural="maintenancewindows",
    scope="Cluster",
    short_names=("maint",),
    columns=(
        Column("Phase", ".status.phase"),
        Column("Reason", f"{READY}.reason"),
        Column("Nodes", ".status.nodeCount", type="integer"),
        Column("Start", ".status.window.start"),
        Column("End", ".status.window.end"),
        Column("Displaced", ".status.displacedCount", type="integer"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", f"{READY}.message", wide=True),
    ),
)
