"""The claims that a pod names, and the extended resources for which it may need one."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dibs.api import Json
from dibs.model import amounts
from dibs.model.devices.requests import Spec


@dataclass(slots=True, frozen=True)
class PodClaim:
    """An entry of `resourceClaims`. Those of a workload's replicas compare as equal while they are alike."""

    name: str
    source: str  # namespace/name of its template, or of the claim if it is `shared`
    shared: bool
    key: str = field(compare=False)  # namespace/name of the claim; empty until that is made
    # The cache fills in the rest.
    spec: Spec | None = None  # None if neither the claim nor its template exists
    exists: bool = False
    allocation: str = ""  # differs whenever the allocation reaches other nodes; empty if there is none
    holder: str = ""  # for which it has dibs's finalizer

    @property
    def source_kind(self) -> str:
        return "ResourceClaim" if self.shared else "ResourceClaimTemplate"


class ExtendedRequest(NamedTuple):
    container: str
    resource: str
    number: int
    lasts: bool  # false for an init container that ends before the others start


def of(spec: Json, status: Json, namespace: str) -> tuple[PodClaim, ...]:
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses") or ()}
    found = []
    for each in spec.get("resourceClaims") or ():
        name, shared = each.get("name") or "", each.get("resourceClaimName")
        claim, source = shared or made.get(name), shared or each.get("resourceClaimTemplateName")
        if claim or name not in made:  # A status without a name says that the pod needs no claim.
            found.append(
                PodClaim(name, f"{namespace}/{source}", bool(shared), f"{namespace}/{claim}" if claim else "")
            )
    return tuple(found)


def extended_claim(status: Json, namespace: str) -> str:
    """The key of the claim through which DRA serves the pod's extended resources."""
    name = (status.get("extendedResourceClaimStatus") or {}).get("resourceClaimName")
    return f"{namespace}/{name}" if name else ""


def extended(spec: Json) -> tuple[ExtendedRequest, ...]:
    found = []
    for kind in ("containers", "initContainers"):
        for each in spec.get(kind) or ():
            stated, lasts = each.get("resources") or {}, kind == "containers" or "restartPolicy" in each
            asked = {**(stated.get("limits") or {}), **(stated.get("requests") or {})}
            for name, value in amounts.parse({k: v for k, v in asked.items() if "/" in k}).items():
                if value > 0:
                    found.append(ExtendedRequest(each.get("name", ""), name, -(-value // amounts.ONE), lasts))
    return tuple(found)
