"""The answer to an AdmissionReview."""

import base64
from collections.abc import Iterator, Sequence

import orjson

from dibs.api import Json, nulls


def has_object(review: object) -> bool:
    match review:
        case {"request": {"object": {"metadata": dict()}}}:
            return True
    return False


def allowing(review: Json, patch: Json, warnings: Sequence[str] = ()) -> Json:
    """Admits the object with the changes of a merge patch."""
    request = review["request"]
    response = {"uid": request.get("uid"), "allowed": True, "warnings": list(warnings)}
    if changes := list(_operations(request["object"], patch)):
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(changes)).decode()}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _operations(old: Json, patch: Json, above: str = "") -> Iterator[Json]:
    """The merge patch as a JSON patch, which is the only kind that the API server takes from a webhook."""
    for key, value in patch.items():
        path, present = f"{above}/{key.replace('~', '~0').replace('/', '~1')}", old.get(key)
        if isinstance(value, dict) and isinstance(present, dict):
            yield from _operations(present, value, path)
        elif value is None:
            if present is not None:
                yield {"op": "remove", "path": path}
        elif (new := nulls.dropped(value)) not in (present, {}):
            yield {"op": "add", "path": path, "value": new}
