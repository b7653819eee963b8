"""PyTorchJob and its siblings, after the Training Operator 1.9. MPIJob v2beta1 is the MPI Operator's.

The operators add an init container to a PyTorch worker and to the launcher of an MPIJob v1, and that counts
too.
"""

from dibs.api import Json
from dibs.cli.templates.template import OtherScheduler, Template, container

ROLES_FIELD = {
    "JAXJob": "jaxReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
}
MPI_OPERATOR = "kubeflow.org/v2beta1"
REPLICA_TYPE, JOB_ROLE = "training.kubeflow.org/replica-type", "training.kubeflow.org/job-role"
# The init containers that the Training Operator adds.
WAIT_FOR_MASTER = {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}}
DELIVER_KUBECTL = {"limits": {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}}


def templates(workload: Json) -> list[Template]:
    spec = workload["spec"]
    roles = {name.lower(): role for name, role in spec[ROLES_FIELD[workload["kind"]]].items()}
    found = [_role(workload, name, roles) for name in roles]
    # The operator's own flag picks a gang scheduler. Only this field of a workload shows that it has one.
    if (spec.get("runPolicy") or {}).get("schedulingPolicy"):
        raise OtherScheduler("its runPolicy.schedulingPolicy is for a gang scheduler", found)
    return found


def _role(workload: Json, name: str, roles: Json) -> Template:
    kind, role = workload["kind"], roles[name]
    unstated = 0 if (kind, name) == ("MPIJob", "worker") else 1
    found = Template.of(name, role["template"], role.get("replicas", unstated))
    found = found.labelled({"training.kubeflow.org/job-name": workload["metadata"]["name"]})
    if workload["apiVersion"] == MPI_OPERATOR:
        return found.known_by({JOB_ROLE: name})
    if (kind, name) == ("PyTorchJob", "worker") and "master" in roles:
        found = found.adding("initContainers", container("init-pytorch", WAIT_FOR_MASTER))
    if (kind, name) == ("MPIJob", "launcher"):
        found = found.adding("initContainers", container("kubectl-delivery", DELIVER_KUBECTL))
    return found.known_by({REPLICA_TYPE: name})
