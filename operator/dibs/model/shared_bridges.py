"""A bridge that several reservations share. To the rest of dibs, each has a bridge of its own: its part.

The bridge's usual labels and annotations describe the first part, and one more annotation lists the others.
"""

from dataclasses import replace

from dibs.api import Purpose
from dibs.model import amounts
from dibs.model.pods import Placeholder, Pod


def parts(pod: Pod | None) -> dict[str, Pod]:
    """By uid, in the order of their turns. Any other pod is its own only part."""
    if not (isinstance(pod, Placeholder) and pod.shared_with):
        return {pod.uid: pod} if pod else {}
    others = [
        replace(
            pod,
            uid=f"{pod.uid}/{each.holder}",
            purpose=Purpose.HANDOVER if each.for_pods else Purpose.SWAP,
            part_of=pod.uid,
            shared_with=(),
            **each._asdict(),
        )
        for each in pod.shared_with
    ]
    rest = amounts.subtract(pod.requests, amounts.of(others))
    first = replace(pod, requests=rest, part_of=pod.uid, shared_with=())
    return {each.uid: each for each in (first, *others)}
