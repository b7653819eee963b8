"""What is written to the fake API server. It also collects garbage, and finds no pod a node."""

import itertools
import time
import uuid
from collections import defaultdict

import jsonpatch
import orjson

from dibs.api import names
from dibs.api.names import Json
from dibs.cluster import kinds
from dibs.model.custom_resource import instant

FIRST_VERSION = 20_000_000  # after those of the replayed lists and events
CHART_CLASSES = {names.HOLD_CLASS: names.HIGHEST_PRIORITY, names.BRIDGE_CLASS: -names.HIGHEST_PRIORITY}
NO_ROOM = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "Insufficient cpu",
}


def merged(old: object, patch: object) -> object:
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = {**old, **{key: merged(old.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in both.items() if value is not None}


def admitted(collection: str, body: Json) -> Json:
    metadata = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": instant(time.time())}
    metadata["namespace"] = collection.partition("/namespaces/")[2].partition("/")[0] or None
    metadata["resourceVersion"] = str(FIRST_VERSION)
    return {**body, "metadata": merged(body.get("metadata"), metadata)}


class FakeStore:
    def __init__(self) -> None:
        self.objects: dict[str, Json] = {}  # by path
        self.events: dict[str, list[tuple[int, bytes]]] = defaultdict(list)  # by plural, with their versions
        self._versions = itertools.count(FIRST_VERSION + 1)
        self._dependents: dict[str, list[str]] = defaultdict(list)  # paths, by their owner's uid

    def create(self, collection: str, body: Json) -> Json:
        path = f"{collection}/{body['metadata'].get('name')}"
        if collection.endswith("/pods"):
            name = body["spec"].get("priorityClassName", "")
            stored = self.objects.get(kinds.PRIORITY_CLASSES.path(name=name), {})
            body["spec"]["priority"] = stored.get("value", CHART_CLASSES.get(name, 0))
        made = self.put(path, admitted(collection, body), "ADDED")
        for owner in made["metadata"].get("ownerReferences", ()):
            self._dependents[owner["uid"]].append(path)
        if collection.endswith("/pods") and not made["spec"].get("nodeName"):
            refusal = {**NO_ROOM, "lastTransitionTime": instant(time.time())}
            candidates = made["metadata"].get("annotations", {}).get(names.PREEMPTS, "").split()
            nomination = {"nominatedNodeName": min(candidates, default=None)}
            self.patch(path, {"status": {"phase": "Pending", "conditions": [refusal], **nomination}})
        return made

    def patch(self, path: str, patch: Json | list[Json]) -> Json:
        old = self.objects[path]
        new = self.put(
            path, jsonpatch.apply_patch(old, patch) if isinstance(patch, list) else merged(old, patch)
        )
        return self.delete(path) if "deletionTimestamp" in new["metadata"] else new

    def delete(self, path: str) -> Json:
        old = self.objects[path]
        if old["metadata"].get("finalizers"):
            return self.put(path, merged(old, {"metadata": {"deletionTimestamp": instant(time.time())}}))
        gone = self.put(path, old, "DELETED")
        del self.objects[path]
        for dependent in self._dependents.pop(old["metadata"]["uid"], ()):
            if dependent in self.objects:
                self.delete(dependent)
        return gone

    def put(self, path: str, body: Json, change: str = "MODIFIED") -> Json:
        version = next(self._versions)
        self.objects[path] = new = {**body, "metadata": {**body["metadata"], "resourceVersion": str(version)}}
        self.events[path.split("/")[-2]].append(
            (version, orjson.dumps({"type": change, "object": new}) + b"\n")
        )
        return new
