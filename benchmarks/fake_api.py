"""A fake API server on loopback: python -m benchmarks.fake_api PORT NODES PODS RESERVATIONS MORE

MORE is a JSON file of further objects, by the path of their list. GET /rewritten tells which of dibs's own
kinds among those were written to.
POST /replay?events=N sends N more events down the pod watch, and answers once they have been taken in.
GET /listed tells when the middle of each kind's list was served. Only watches include what was written.
"""

import asyncio
import bisect
import gc
import sys
import time
from pathlib import Path

import orjson
from aiohttp import web

from benchmarks.fake_cluster import LISTED_VERSION, FakeCluster
from benchmarks.fake_store import FakeStore, admitted
from dibs.api import crds, names
from dibs.api.names import Json
from dibs.sandbox import versions

EVENTS_PER_WRITE = 8


def discovery() -> dict[str, Json]:
    def resources(version: str, *kinds: tuple[str, str]) -> Json:
        common = {"namespaced": False, "verbs": ["get", "list", "watch", "patch"]}
        entries = [
            {"name": name, "singularName": kind.lower(), "kind": kind, **common} for name, kind in kinds
        ]
        return {"groupVersion": version, "resources": entries}

    def group(name: str) -> Json:
        version = {"groupVersion": f"{name}/{names.VERSION}", "version": names.VERSION}
        return {"name": name, "versions": [version], "preferredVersion": version}

    def served(group: str) -> Json:
        kinds = [(kind.plural, kind.model.__name__) for kind in crds.KINDS if kind.group == group]
        return resources(f"{group}/{names.VERSION}", *kinds)

    major, minor, _ = versions.KUBERNETES.split(".")
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    groups = names.GROUP, names.OWN_GROUP
    return {
        "/version": {"major": major, "minor": minor, "gitVersion": f"v{versions.KUBERNETES}"},
        **{f"{definitions}/{kind.plural}.{kind.group}": crds.definition(kind) for kind in crds.KINDS},
        "/api": {"versions": ["v1"]},
        "/api/v1": resources("v1", ("namespaces", "Namespace")),
        "/apis": {"groups": [group(name) for name in groups]},
        **{f"/apis/{name}/{names.VERSION}": served(name) for name in groups},
    }


def is_collection(path: str) -> bool:
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return len(parts) == 1 or (len(parts) == 3 and parts[0] == "namespaces")


def object_path(collection: str, body: Json) -> str:
    (prefix, _, plural), metadata = collection.rpartition("/"), body["metadata"]
    within = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"{prefix}{within}/{plural}/{metadata['name']}"


def reply(body: object, status: int = 200) -> web.Response:
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    return web.Response(body=data, status=status, content_type="application/json")


def refusal(code: int, reason: str) -> web.Response:
    return reply({"kind": "Status", "code": code, "reason": reason, "message": reason}, code)


class FakeApi:
    def __init__(self, cluster: FakeCluster) -> None:
        self._cluster = cluster
        self._objects = discovery()  # by path
        self._store = FakeStore()
        self._given = {
            object_path(path, given): given for path, objects in cluster.more.items() for given in objects
        }
        self._store.objects.update(self._given)
        self._listed: dict[str, list[float]] = {}  # by path, on the monotonic clock
        self._writes: list[str] = []
        self._released = 0  # pod events
        self._taken = 0
        self._progress = asyncio.Condition()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/")
        if path == "/replay":
            return await self._replay(int(request.query["events"]))
        if path == "/listed":
            return reply(self._listed)
        if path == "/rewritten":
            own = (path for path in self._given if path.startswith(f"/apis/{names.OWN_GROUP}/"))
            return reply({"paths": [path for path in own if self._stored(path) is not self._given[path]]})
        if request.method != "GET":
            return await self._write(request, path)
        if found := self._objects.get(path) or self._stored(path):
            return reply(found)
        if not is_collection(path):
            return refusal(404, "NotFound")
        if request.query.get("watch") in ("1", "true"):
            return await self._watch(request, path)
        return self._page(request, path)

    def _stored(self, path: str) -> Json | None:
        """A listed pod joins the store when it is first asked for. Its name ends with its number."""
        if "/namespaces/team-" in path and "/pods/" in path and path not in self._store.objects:
            self._store.objects[path] = orjson.loads(self._cluster.pod(int(path.rpartition("-")[2])))
        return self._store.objects.get(path)

    def _page(self, request: web.Request, path: str) -> web.Response:
        count, item = self._cluster.collections.get(path, (0, bytes))
        first = int(request.query.get("continue", 0))
        end = min(count, first + int(request.query.get("limit", count)))
        if first <= count // 2 < end:
            self._listed.setdefault(path, []).append(time.monotonic())
        metadata = {"resourceVersion": str(LISTED_VERSION), **({"continue": str(end)} if end < count else {})}
        items = b",".join(map(item, range(first, end)))
        return reply(b'{"metadata":%b,"items":[%b]}' % (orjson.dumps(metadata), items))

    async def _watch(self, request: web.Request, path: str) -> web.StreamResponse:
        """A watch ends after replayed events. The version of the next one shows how far the client got."""
        stream = web.StreamResponse(headers={"Content-Type": "application/json"})
        await stream.prepare(request)
        version, plural = int(request.query.get("resourceVersion", 0)), path.rpartition("/")[2]
        events = self._store.events[plural]
        sent = bisect.bisect_right(events, version, key=lambda each: each[0])
        if plural == "pods":
            self._taken = version - LISTED_VERSION
            await self._notify()

        def replays() -> bool:
            return plural == "pods" and self._released > self._taken

        deadline = asyncio.get_running_loop().time() + float(request.query.get("timeoutSeconds", 300))
        while not replays():
            fresh, sent = events[sent:], len(events)
            if fresh:
                await stream.write(b"".join(line for _, line in fresh))
            try:
                async with asyncio.timeout_at(deadline), self._progress:
                    await self._progress.wait_for(lambda sent=sent: replays() or len(events) > sent)
            except TimeoutError:
                return stream
        for first in range(self._taken, self._released, EVENTS_PER_WRITE):
            numbers = range(first, min(first + EVENTS_PER_WRITE, self._released))
            await stream.write(b"".join(map(self._cluster.event, numbers)))
        return stream

    async def _notify(self) -> None:
        async with self._progress:
            self._progress.notify_all()

    async def _replay(self, events: int) -> web.Response:
        async with self._progress:
            self._released += events
            self._progress.notify_all()
            await self._progress.wait_for(lambda: self._taken == self._released)
        return reply({"writes": self._writes, "pod_bytes": self._cluster.mean_pod_bytes()})

    async def _write(self, request: web.Request, path: str) -> web.Response:
        body, store = orjson.loads(await request.read() or b"{}"), self._store
        path, method = path.removesuffix("/status"), request.method
        if "dryRun" in request.query or "events" in path.split("/"):
            return reply(admitted(path, body), 201)
        if {"pods", "reservations"} & set(path.split("/")):
            self._writes.append(f"{method} {path}")
        if method == "POST":
            if f"{path}/{body['metadata'].get('name')}" in store.objects:
                return refusal(409, "AlreadyExists")
            answer = store.create(path, body)
        elif not self._stored(path):
            return refusal(404, "NotFound")
        elif method == "DELETE":
            answer = store.delete(path)
        else:
            answer = store.patch(path, body) if method == "PATCH" else store.put(path, body)
        await self._notify()
        return reply(answer, 201 if method == "POST" else 200)


def main(port: int, nodes: int, pods: int, reservations: int, more: Path) -> None:
    cluster = FakeCluster(nodes, pods, reservations, orjson.loads(more.read_bytes()))
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", FakeApi(cluster).handle)
    gc.freeze()  # A collection that visits all those objects would count as the operator's time.
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, handler_cancellation=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:-1]), Path(sys.argv[-1]))
