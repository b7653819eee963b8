"""What a workload's ResourceClaims mean for its room: those that its pods share, and alternatives.

Pods that share a claim get one reservation or member with room for all, and the devices count once. A claim
that is allocated already is left out, and the rest is reserved where the claim reaches. A claim that several
pod templates share is refused. Alternatives in a claim template that the user may not read go unnoticed.
"""

from collections import Counter
from collections.abc import Mapping

from dibs.api import Json, names
from dibs.cli import targets
from dibs.cli.errors import Failure
from dibs.cli.templates import Template
from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.model import amounts, pods, steering
from dibs.model.devices import requests

SHARED, FROM_TEMPLATE = "resourceClaimName", "resourceClaimTemplateName"
KINDS = {SHARED: kinds.RESOURCE_CLAIMS, FROM_TEMPLATE: kinds.CLAIM_TEMPLATES}
# By the field of an entry in resourceClaims, and the name that it has there: the claim or the claim template.
Sources = Mapping[tuple[str, str], Json]


async def read(client: Client, namespace: str, found: list[Template]) -> Sources:
    """Leave out what is missing or forbidden, as the operator says in the status what it cannot reserve."""
    sources = {}
    for field, name in {_source(entry) for template in found for entry in _entries(template)}:
        with ignoring(403, 404):
            sources[field, name] = await client.get(KINDS[field].path(namespace, targets.checked(name)))
    return sources


def shared_by(template: Template) -> set[str]:
    return {entry[SHARED] for entry in _entries(template) if entry.get(SHARED)}


def settled(found: list[Template], sources: Sources, for_later: bool) -> list[Template]:
    """Return the templates with only the claims that can take reserved devices."""
    kept = [_settled(template, sources, for_later) for template in found]
    if not any(amounts.render(each.requests) or _entries(each) for each in kept):
        for name in sorted(name for template in found for name in shared_by(template)):
            raise Failure(
                f"its pods need only the claim {name}, which keeps its devices while a pod uses it. "
                "Try again once those pods have ended, or request CPU or memory for more of them"
            )
    for name, count in Counter(name for template in kept for name in shared_by(template)).items():
        if count > 1:
            raise Failure(
                f"{count} of its pod templates share the claim {name}, so their pods need one node. "
                "Write one reservation with that claim and their requests in all, or give each pod a claim "
                "of its own with resourceClaimTemplateName"
            )
    return kept


def _settled(template: Template, sources: Sources, for_later: bool) -> Template:
    for entry in _entries(template):
        field, name = _source(entry)
        if (source := sources.get((field, name))) is None:
            continue
        allocation = (source.get("status") or {}).get("allocation")
        reach = ((allocation or {}).get("nodeSelector") or {}).get("nodeSelectorTerms") or []
        is_on_one_node = any(term.get("matchFields") for term in reach)
        if allocation is not None and not (for_later and is_on_one_node):
            template = _within(template, reach).stating(
                resourceClaims=[other for other in _entries(template) if other != entry]
            )
            template = template.noting(f"the claim {name} has its devices, so this is only room beside those")
            continue
        if allocation is not None:
            template = template.noting(
                f"the claim {name} is in use, and takes the booked devices only once its pods have all ended"
            )
        if requests.parse(source["spec"].get("spec", source["spec"]).get("devices") or {}).has_alternatives:
            template = template.noting(_on_alternatives(template, name, for_later))
    return template


def _on_alternatives(template: Template, claim: str, for_later: bool) -> str:
    """The webhook leaves a pod with alternatives to kube-scheduler, unless it waits for a reservation."""
    note = f"this is for the first alternative of the claim {claim}"
    if (
        template.labels.get(names.BOOKING)
        or names.AFFINITY in (template.metadata.get("annotations") or {})
        or template.spec.get("schedulerName") in names.SCHEDULERS
    ):
        return note
    if for_later:
        raise Failure(
            f"the claim {claim} has alternatives (firstAvailable), so its pods would run outside the booking "
            f"on any free device, and leave the booked ones idle. Give its pod template the label "
            f"{names.BOOKING}: NAME, with a name of your choice, and book again. Its pods then wait for that "
            "booking, and get the first alternative"
        )
    return (
        f"{note}. Its pods take that once kube-scheduler finds no other, "
        f"or at once with the annotation {names.AFFINITY}: '{{}}'"
    )


def _within(template: Template, node_terms: list[Json]) -> Template:
    if not node_terms:
        return template
    narrowed = steering.narrowed(pods.parse_template({"uid": ""}, template.spec), node_terms)
    return template.stating(affinity=narrowed.spec["affinity"])


def _entries(template: Template) -> list[Json]:
    return template.spec.get("resourceClaims") or []


def _source(entry: Json) -> tuple[str, str]:
    return (SHARED, entry[SHARED]) if entry.get(SHARED) else (FROM_TEMPLATE, entry[FROM_TEMPLATE])
