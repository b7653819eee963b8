"""The labels, annotations and other names that dibs reads and writes.

A name's docstring is its entry in docs/reference/annotations.md, under the comment that heads its group.
"""

from enum import StrEnum
from typing import Any

Json = dict[str, Any]

GROUP = "scheduling.koordinator.sh"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
OWN_GROUP = "dibs.dev"
OWN_API_VERSION = f"{OWN_GROUP}/{VERSION}"

# On pods.
ALLOCATED = f"{GROUP}/reservation-allocated"
"""Annotation, set by dibs: the reservation that the pod joined. For a member of a set it also has the set,
the queue, the window and whether the pod asked for that window; dibs updates the queue and the end after an
edit. A borrower has only the uid, and `"borrowed": true`."""
OWNER_UID = "dibs.dev/owner-uid"
"""Annotation, set by dibs: the pod's own uid, so that a copy of reservation-allocated on another pod means
nothing."""
AFFINITY = f"{GROUP}/reservation-affinity"
"""Annotation: the pod requires a reservation, and stays Pending until it can join one of which it is an
owner. The value is JSON, and `{}` accepts any. `name` accepts only that reservation, whatever its taints and
`unschedulable`, or the Booking of that name in the pod's namespace. `reservationSelector` has labels that the
reservation or its node must have. `requiredDuringSchedulingIgnoredDuringExecution.reservationSelectorTerms`
has node selector terms over the same labels, where `metadata.name` in `matchFields` is the reservation's.
`tolerations` are for the reservation's `taints`, and node.kubernetes.io/unschedulable tolerates
`unschedulable`. Each JSON annotation may have 32 KiB, and a selector 64 expressions. An unknown key or a bad
resource name is an error: a pod with `schedulerName: dibs` is then declined, and any other is left to
kube-scheduler with a warning."""
EXACT_MATCH = f"{GROUP}/exact-match-reservation"
"""Annotation, such as `{"resourceNames": ["cpu"]}`: the pod joins only where its request for these equals the
whole reserved amount."""
IGNORED = f"{GROUP}/reservation-ignored"
"""Label: with "true", the pod never joins as an owner, and is a borrower."""
OPERATING_MODE = f"{GROUP}/operating-mode"
DISABLE_PREEMPTIBLE = f"{GROUP}/disable-preemptible"
QUOTA_PREEMPTIBLE = f"quota.{GROUP}/preemptible"
BORROW = "dibs.dev/borrow"
"""Label: with "true", the pod is a borrower. If no node has room for it, it may use the idle room of a
reservation that lends."""
LEAVE_BY = "dibs.dev/leave-by"
"""Annotation, set by dibs: when dibs will evict the pod for a booked window."""
ROUTED = "dibs.dev/routed"
"""Label and annotation, set by dibs: the webhook sent the pod to dibs. A protected pod that named dibs itself
has only the annotation."""
ROUTED_FROM = "dibs.dev/routed-from"
"""Annotation, set by dibs: the former scheduler of a routed pod, unless that was the default one."""
POD_GROUP = "dibs.dev/pod-group"
"""Annotation, set by dibs: the pod group that the webhook took the pod out of."""
OWN_PRIORITY = "dibs.dev/own-priority"
"""Annotation, set by dibs: the own class of a pod that has the class dibs-owner, and the queue that it got
that from. Wherever dibs decides, the pod has that priority."""
PRE_ALLOCATABLE = "pod.koordinator.sh/is-pre-allocatable"
"""Label: with "true", a reservation with `preAllocationPolicy.mode: Cluster` may adopt the pod, whoever its
owners are."""
PRE_ALLOCATABLE_PRIORITY = "pod.koordinator.sh/pre-allocatable-priority"
"""Annotation: such a reservation first adopts the pods with the highest number here."""
GANG = f"gang.{GROUP}/"
LEVEL = "volcano.sh/qos-level"
"""Annotation: LC, HLS, LS or BE. Only BE means anything to dibs, in colocation."""
PROTECTED = "dibs.dev/Protected"
"""A condition, set by dibs. It is False, with the Event Unprotected, while the class dibs-owner does not
protect the pod. OutsideReservation: the pod runs outside any reservation. ReservationEnded: it has outlasted
its window or its reservation; an owner that used up an `allocateOnce` reservation stays protected for life,
or in a queue until the `ttl` or `expires`. ReservationDeleted: its reservation, set or Booking was deleted;
dibs keeps one that has Succeeded for as long as a protected owner runs. BeyondReservation: it needs more than
its reservation has left beside the earlier protected owners, and is preempted only for the part that is not
reserved. NotBorrowing: it is a borrower with no lent room, which gets no Event, counts against no queue, and
is not listed in `top` or `report`."""
ORIGINAL_LEVEL = "volcano.sh/original-qos-level"
"""Set by dibs: the pod's level before a time policy, empty if it had none. dibs restores it when the policy's
window closes, the pod stops matching or the policy is removed, also if dibs was down then."""

# On DeviceClasses.
COUNTS_AS = "dibs.dev/counts-as"
"""Annotation: a resource name. A queue's limit on that name, or on the class, then covers both."""

# On nodes.
LENDING = "dibs.dev/lending"
"""Annotation, set by dibs: the basis of the node's colocation offer, and when room was last taken back, so
that a new leader does not take it twice."""

# On reservations, sets and Bookings.
ORDER = f"{GROUP}/reservation-order"
"""Label: a pod that fits several reservations prefers the one with the lowest number here, other than 0."""
PRIORITY = "koordinator.sh/priority"
"""Label: the reservation's priority while it waits for a node, if its template has none. It does not let the
reservation preempt."""
RESTRICTED_OPTIONS = f"{GROUP}/reservation-restricted-options"
"""Annotation, such as `{"resources": ["cpu"]}`: the policy Restricted applies to these resources only, and
Aligned to the others. A list with no reserved resource means all of them."""
ADOPTION_REQUIRED = f"{GROUP}/pre-allocation-required"
"""Label: with "true", a Restricted reservation with `preAllocation` waits until there is a pod to adopt."""
QUEUE = "dibs.dev/queue"
"""Label: the ReservationQueue that a reservation or set counts against."""
PREEMPTIBLE = "dibs.dev/preemptible"
"""Annotation or label: with "true", the hold is at the reservation's own priority, so a more important pod
can take its room. The reservation is then Pending with the reason Preempted, or shows Shortfall if owners
still run in it. It asks again after 2 s, and waits twice as long at each further loss, up to 2 minutes. Its
holds have the key too."""
MOVABLE = "dibs.dev/movable"
"""Annotation: "true" or "false" overrides the chart value holds.movable. On a hold it records whether
autoscalers were told that they may evict it."""
ADOPT = "dibs.dev/adopt"
"""Annotation: `new` or `all`. While the reservation has no owner, it moves to a node where matching pods run
outside, counts them as owners, and frees its old hold. `new` takes only pods that were made after the
reservation or its set. The template and the queue must allow that node, and the rest of the amount must fit
there."""
PROTECT_OWNERS = "dibs.dev/protect-owners"
"""Annotation: with "true", no stranger preempts its owners. "true" or "false" overrides the chart value
protectOwners."""
RECLAIM_WITHIN = "dibs.dev/reclaim-within"
"""Annotation, a duration such as 60s: it lends its idle room, and an owner waits no longer than this to get
it back. 0s lends nothing, even in a queue that lends."""
PACK = "dibs.dev/pack"
"""Annotation on a set: with "true", members prefer the nodes that other members are on, which leaves whole
nodes free. So that no bridge is in the way, each member waits up to 3 s for the others to be placed before
its ask becomes a hold."""
UNTIL_JOB = "dibs.dev/until-job"
"""Annotation, NAMESPACE/NAME: it expires when that Job completes, fails or is gone. The Job has 30 s to
appear. With a schedule, nothing ends it before its first window, and the 30 s count from that start."""
UNSUPPORTED = ("node.koordinator.sh/reservation", f"{GROUP}/reservation-resize-allocatable")

# On the members of a set, written by dibs.
SET = "dibs.dev/set"
"""Label: the member's set."""
TASK = "dibs.dev/task"
"""Label: its task."""
INDEX = "dibs.dev/index"
"""Annotation: its slot within the task. The set's status records which slots were used."""
ROUND = "dibs.dev/round"
"""Annotation: the start of its window."""
REVISION = "dibs.dev/revision"
"""Annotation: a digest of the spec that it was made from."""

# For Bookings.
BOOKING = "dibs.dev/booking"
"""Label on a pod: the name of a Booking of its namespace, which need not exist yet. The pod stays Pending
until it can join that Booking, and joins nothing else. It must be among the Booking's `owners`. dibs also
sets the label on the ReservationSet that it keeps for each confirmed Booking, and on its members."""
BOOKING_NAMESPACE = "dibs.dev/booking-namespace"
"""Label on that set and its members: the Booking's namespace."""
BOOKING_UID = "dibs.dev/booking-uid"
"""Label on that set and its members: the Booking's uid. The admission policy dibs-bookings lets only dibs
write such a set."""
CONFIRMATION = "dibs.dev/confirmation"
"""Annotation on each confirmed set, which only dibs may write: what the calendar has promised it, with its
nodes. It names the uid of the set or its Booking, so a copy is void. Each move is stored before the
confirmation that needs it. Two windows that trade nodes overlap between their two writes, which a new leader
mends."""
PLACE_IN_LINE = "dibs.dev/place-in-line"
"""Annotation on a Booking or a scheduled set, which dibs writes within seconds of each answer: its place in
line, for a restore from a backup. It names its object, so it is void under another name or namespace. Only a
user who may patch reservationsets/status can write one that names its object."""
REQUEST = "dibs.dev/request"
"""Annotation, set by the web page: a digest of the form that made the Booking, so that a second click books
nothing more."""
REPLACES_BOOKING = "dibs.dev/replaces-booking"
"""Annotation on a Booking, NAMESPACE/NAME: it may take that booking's room. The policy dibs-places admits it
only on a new Booking, and only from a user who may delete the one that it names. Without that policy dibs
ignores it. An edit before the yes ends the right to replace."""
WORKLOAD = "dibs.dev/workload"
"""Annotation on a Booking's set, written by dibs: the workload that the Booking starts."""
STARTED = "dibs.dev/started"
"""Annotation on a workload, written by dibs, which starts it once in each window and notes that here."""

# On holds and bridges, written by dibs.
ROLE = "dibs.dev/role"
"""Label: ask, hold, top-up, stand-in, bridge or probe."""
HOLDER = "dibs.dev/holder-uid"
"""Label: the uid of the reservation, or of the pod that a stand-in is for. It is an annotation on a held
claim and on an owner's claim."""
NAMESPACE = "dibs.dev/namespace"
"""Label: the template's namespace, for affinity and spread terms."""
ENCODED_LABEL = "label.dibs.dev/"
"""The prefix of the template's labels. The rest of each key is the first 20 hex digits of the SHA-256 of the
template's key. A new leader adds them to holds that have only the plain labels of release 0.1.0, before it
places anything."""
HOLDER_NAME = "dibs.dev/holder"
"""The name of the reservation, or of the pod that a stand-in is for. This key and the rest are
annotations."""
PURPOSE = "dibs.dev/purpose"
"""What a bridge is for: handover, swap, departure, resize, gathering, preemption or devices. For a bridge
without this key, dibs deduces that from its other keys."""
FOR_POD = "dibs.dev/for-pod"
"""The uids of the pods that come in."""
COVERS = "dibs.dev/covers"
"""The uids of the pods that go. UID/surplus is what an owner gives up in a resize."""
PORTS = "dibs.dev/host-ports"
"""The host ports that a bridge covers. The bridge binds them on an address of its own, because kube-scheduler
frees a port when either of two pods that share it goes."""
AVOID = "dibs.dev/avoid"
"""Nodes that an ask keeps off, as the owner could not use them."""
TEMPLATE = "dibs.dev/template"
"""A digest of the parts of the template that the pod was made from. On pods of release 0.1.0, it is of the
whole template."""
PREEMPTS = "dibs.dev/preempts"
"""The nodes on which pods may be evicted for this ask or bridge."""
REPLACES = "dibs.dev/replaces"
"""The uids of the holds whose place it takes when a reservation moves. An adopted pod has it too."""
SPENT = "dibs.dev/spent"
"""For a bridge that has to stay a second longer: when its work was done."""
PROBE = "dibs.dev/probe"
MIRROR = "kubernetes.io/config.mirror"
BRIDGE_FINALIZER = "dibs.dev/bridge"

# For DRA, written by dibs.
DEVICES = "dibs.dev/devices"
"""Annotation. On a hold, an ask or a bridge: how many devices it stands for. On a held claim, as JSON: its
`node`, the requests that are `wanted`, and its `devices`, each with the owner's claim that it is assigned
`to`, if any."""
CLOSES = "dibs.dev/closes"
"""Label on a bridge that closes its node: the bridge's name, which its probes select. On a window's bridge it
is `window`."""
DEVICES_FINALIZER = "dibs.dev/devices"
"""Finalizer on an owner's claim, in place of Kubernetes' own, so that the devices stay allocated until dibs
takes them back."""

HOSTNAME = "kubernetes.io/hostname"
CORDON = "node.kubernetes.io/unschedulable"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DEFAULT_SCHEDULER = "default-scheduler"

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
UID_RANGE = "openshift.io/sa.scc.uid-range"

# The chart's names, and its defaults.
RELEASE_NAMESPACE = "dibs-system"
HOLDS_NAMESPACE = "dibs-holds"
SCHEDULERS = ("dibs", "koord-scheduler")
KUBE_SCHEDULERS = ("gke.io/optimize-utilization-scheduler",)
NODE_GROUP_LABEL = "volcano.sh/nodegroup-name"
GPU_MODEL_LABEL = "nvidia.com/gpu.product"
PUBLIC_NAMESPACE = "kube-public"
CALENDAR = "dibs-calendar"  # the ConfigMap there that says what is free to book
LEASE = "dibs"
WEBHOOK = "dibs"
WEBHOOK_SERVICE = "dibs-webhook"
WEBHOOK_SECRET = "dibs-webhook"
LENDING_ROLE = "dibs-lending"
LEVELS_ROLE = "dibs-levels"
REPLICA = {"app.kubernetes.io/name": "dibs"}  # the label of the operator's pods
MADE_BY_DIBS = {"app.kubernetes.io/managed-by": "dibs"}
ASK_CLASS = "dibs-ask-"
PREEMPTING_CLASS = "dibs-preempt-"
HOLD_CLASS = "dibs-hold"
OWNER_CLASS = "dibs-owner"
BRIDGE_CLASS = "dibs-bridge"
HIGHEST_PRIORITY = 1_000_000_000


class Role(StrEnum):
    """What one of dibs's own pods is for."""

    ASK = "ask"  # a hold that kube-scheduler places, at the reservation's priority
    HOLD = "hold"  # a hold that is kept, at the highest priority
    TOP_UP = "top-up"  # what an owner needs beyond the holds
    STAND_IN = "stand-in"  # finds a node for a pod that joins no reservation
    BRIDGE = "bridge"
    PROBE = "probe"  # never runs; kube-scheduler's refusal shows what it has seen


class Purpose(StrEnum):
    """What a bridge is for."""

    HANDOVER = "handover"  # an owner takes the place of holds
    SWAP = "swap"  # one hold takes the place of an ask, or of other holds
    DEPARTURE = "departure"  # a hold takes the place of an owner, once that has left
    RESIZE = "resize"  # a hold takes what an owner gives up, once the kubelet reports it
    GATHERING = "gathering"  # keeps new pods off the node until enough have left
    PREEMPTION = "preemption"  # keeps new pods off the node while dibs evicts there
    DEVICES = "devices"  # keeps every new pod off the node while devices pass between claims
