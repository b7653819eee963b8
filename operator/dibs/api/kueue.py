"""The names by which dibs and Kueue meet."""

from enum import StrEnum

GROUP = "kueue.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
CONTROLLER = "dibs.dev/reservation"  # an AdmissionCheck's controllerName
QUEUE = f"{GROUP}/queue-name"  # the label of a workload that Kueue manages
JOB_UID = f"{GROUP}/job-uid"  # the label of a Workload, with the uid of its Job
GATE = f"{GROUP}/admission"
ELASTIC = f"{GROUP}/elastic-job"
EVICTED_BY_CHECK = "AdmissionCheck"  # the reason of the condition Evicted

# For Kueue, written by dibs.
WORKLOAD_UID = "dibs.dev/workload-uid"
"""Label on the set that is made for a Workload, and on its members."""
POD_SET_OF = "workload.dibs.dev/"
"""With a Workload's uid, a label on its pods that names their pod set. Kueue fails a Job whose template has
a label with another value already, as a copy of an admitted Job does. So the uid is in the key."""


class State(StrEnum):
    """What a check says of a Workload."""

    PENDING = "Pending"  # it keeps its quota, and waits
    READY = "Ready"
    RETRY = "Retry"  # it gives its quota back, and is queued again
    REJECTED = "Rejected"  # Kueue deactivates it
