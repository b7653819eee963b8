"""The oracle's rule that the pods of a gang start together or not at all."""

from collections import defaultdict

from tests.weeks import room
from tests.weeks.rules import annotations_of

TOGETHER = 10


class Gangs:
    def __init__(self, server, oracle):
        self._server, self._oracle = server, oracle
        self._bound_at = defaultdict(list)  # by the namespace and name of a group: when each pod was bound
        self._judged = set()
        self._troubled_at = 0
        server.watchers.append(self._watch)

    def check(self):
        """Call this when dibs has come to rest. A node that fails in the middle of a start is an excuse."""
        for (namespace, name), times in self._bound_at.items():
            if name in self._judged or self._server.clock() < times[0] + TOGETHER:
                continue
            self._judged.add(name)
            group = self._server.find("podgroups", name, namespace)
            wanted = group["spec"]["schedulingPolicy"]["gang"]["minCount"]
            if len(times) >= wanted:
                self._oracle.counts["gangs that started whole"] += 1
            elif self._troubled_at < times[0] - TOGETHER:
                self._oracle.fail("split gang", f"{len(times)} of the {wanted} pods of {name} were bound")

    def _watch(self, plural, old, new):
        if plural == "nodes" and old and (not new or room.is_troubled(new)):
            self._troubled_at = self._server.clock()
        if plural == "pods" and old and new and new["spec"].get("nodeName") != old["spec"].get("nodeName"):
            stated = new["spec"].get("schedulingGroup", {}).get("podGroupName")
            if name := stated or annotations_of(new).get("dibs.dev/pod-group"):
                self._bound_at[new["metadata"]["namespace"], name].append(self._server.clock())
