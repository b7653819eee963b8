"""A borrower's native limits. The kubelet enforces nothing for a batch resource.

The limit and the request of 0 take the place of any that the container had. The webhook skips kube-system,
dibs's namespaces, and pods with pod-level resources.
"""

from dibs.api import Json
from dibs.model import amounts, offers


def patch(batch_names: dict[str, str], spec: Json) -> Json:
    """The lists of containers that change, as a merge patch for the pod's spec."""
    lists = {key: spec.get(key) or [] for key in ("initContainers", "containers")}
    capped = {key: [_capped(batch_names, each) for each in found] for key, found in lists.items()}
    return {key: found for key, found in capped.items() if found != lists[key]}


def _capped(batch_names: dict[str, str], container: Json) -> Json:
    stated = container.get("resources") or {}
    limits = stated.get("limits") or {}
    if not (loan := offers.native(batch_names, amounts.parse(limits))):
        return container
    # Without a stated zero, the API server would copy each limit into the requests.
    requests = {**(stated.get("requests") or {}), **dict.fromkeys(loan, "0")}
    return {
        **container,
        "resources": {**stated, "requests": requests, "limits": limits | amounts.render(loan)},
    }
