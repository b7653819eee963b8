"""The labels, annotations and other names that dibs reads and writes."""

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
OWNER_UID = "dibs.dev/owner-uid"
AFFINITY = f"{GROUP}/reservation-affinity"
EXACT_MATCH = f"{GROUP}/exact-match-reservation"
IGNORED = f"{GROUP}/reservation-ignored"
OPERATING_MODE = f"{GROUP}/operating-mode"
DISABLE_PREEMPTIBLE = f"{GROUP}/disable-preemptible"
QUOTA_PREEMPTIBLE = f"quota.{GROUP}/preemptible"
BORROW = "dibs.dev/borrow"
LEAVE_BY = "dibs.dev/leave-by"
ROUTED = "dibs.dev/routed"
ROUTED_FROM = "dibs.dev/routed-from"
POD_GROUP = "dibs.dev/pod-group"
OWN_PRIORITY = "dibs.dev/own-priority"
PRE_ALLOCATABLE = "pod.koordinator.sh/is-pre-allocatable"
PRE_ALLOCATABLE_PRIORITY = "pod.koordinator.sh/pre-allocatable-priority"
GANG = f"gang.{GROUP}/"
LEVEL = "volcano.sh/qos-level"
PROTECTED = "dibs.dev/Protected"  # a condition
ORIGINAL_LEVEL = "volcano.sh/original-qos-level"

# On DeviceClasses.
COUNTS_AS = "dibs.dev/counts-as"

# On nodes.
LENDING = "dibs.dev/lending"

# On reservations.
ORDER = f"{GROUP}/reservation-order"
PRIORITY = "koordinator.sh/priority"
RESTRICTED_OPTIONS = f"{GROUP}/reservation-restricted-options"
ADOPTION_REQUIRED = f"{GROUP}/pre-allocation-required"
QUEUE = "dibs.dev/queue"
PREEMPTIBLE = "dibs.dev/preemptible"
MOVABLE = "dibs.dev/movable"
ADOPT = "dibs.dev/adopt"
PROTECT_OWNERS = "dibs.dev/protect-owners"
RECLAIM_WITHIN = "dibs.dev/reclaim-within"
PACK = "dibs.dev/pack"
UNTIL_JOB = "dibs.dev/until-job"
UNSUPPORTED = ("node.koordinator.sh/reservation", f"{GROUP}/reservation-resize-allocatable")

# On the members of a set: labels, then annotations.
SET = "dibs.dev/set"
TASK = "dibs.dev/task"
INDEX = "dibs.dev/index"
ROUND = "dibs.dev/round"
REVISION = "dibs.dev/revision"

# On the set of a Booking and on its members: labels. Then an annotation on any set that is confirmed.
BOOKING = "dibs.dev/booking"
BOOKING_NAMESPACE = "dibs.dev/booking-namespace"
BOOKING_UID = "dibs.dev/booking-uid"
CONFIRMATION = "dibs.dev/confirmation"

# On Bookings. The first is on scheduled sets too.
PLACE_IN_LINE = "dibs.dev/place-in-line"
REPLACES_BOOKING = "dibs.dev/replaces-booking"

# On the set of a Booking that starts a workload, and on that workload.
WORKLOAD = "dibs.dev/workload"
STARTED = "dibs.dev/started"

# On holds and bridges: labels, then annotations.
ROLE = "dibs.dev/role"
HOLDER = "dibs.dev/holder-uid"
NAMESPACE = "dibs.dev/namespace"
ENCODED_LABEL = "label.dibs.dev/"
HOLDER_NAME = "dibs.dev/holder"
PURPOSE = "dibs.dev/purpose"
FOR_POD = "dibs.dev/for-pod"
COVERS = "dibs.dev/covers"
PORTS = "dibs.dev/host-ports"
AVOID = "dibs.dev/avoid"
TEMPLATE = "dibs.dev/template"
PREEMPTS = "dibs.dev/preempts"
REPLACES = "dibs.dev/replaces"  # on an adopted pod too
SPENT = "dibs.dev/spent"
PROBE = "dibs.dev/probe"
MIRROR = "kubernetes.io/config.mirror"
BRIDGE_FINALIZER = "dibs.dev/bridge"

# For DRA. The annotation DEVICES is an amount on dibs's pods, and the record on a held claim.
DEVICES = "dibs.dev/devices"
CLOSES = "dibs.dev/closes"
DEVICES_FINALIZER = "dibs.dev/devices"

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
