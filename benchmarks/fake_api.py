"""A fake API server on loopback: python -m benchmarks.fake_api PORT NODES PODS RESERVATIONS

POST /replay?events=N sends N more events down the pod watch, and answers once they have been taken in.
"""

import asyncio
import sys
import uuid
from contextlib import suppress

import orjson
from aiohttp import web

from benchmarks.fake_cluster import LISTED_VERSION, FakeCluster
from dibs.api import crds, names, reservation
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
    crd = crds.definition(reservation.KIND)
    groups = names.GROUP, names.OWN_GROUP
    return {
        "/version": {"major": major, "minor": minor, "gitVersion": f"v{versions.KUBERNETES}"},
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/reservations.{names.GROUP}": crd,
        "/api": {"versions": ["v1"]},
        "/api/v1": resources("v1", ("namespaces", "Namespace")),
        "/apis": {"groups": [group(name) for name in groups]},
        **{f"/apis/{name}/{names.VERSION}": served(name) for name in groups},
    }


def is_collection(path: str) -> bool:
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return len(parts) == 1 or (len(parts) == 3 and parts[0] == "namespaces")


def reply(body: object, status: int = 200) -> web.Response:
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    return web.Response(body=data, status=status, content_type="application/json")


class FakeApi:
    def __init__(self, cluster: FakeCluster) -> None:
        self._cluster = cluster
        self._objects = discovery()  # by path; what is written joins them
        self._writes: list[str] = []
        self._released = 0  # pod events
        self._taken = 0
        self._progress = asyncio.Condition()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/")
        if path == "/replay":
            return await self._replay(int(request.query["events"]))
        if request.method != "GET":
            return await self._echo(request, path)
        if path in self._objects:
            return reply(self._objects[path])
        if not is_collection(path):
            return reply({"kind": "Status", "code": 404, "reason": "NotFound", "message": "not found"}, 404)
        if request.query.get("watch") in ("1", "true"):
            return await self._watch(request, path)
        return self._page(request, path)

    def _page(self, request: web.Request, path: str) -> web.Response:
        count, item = self._cluster.collections.get(path, (0, bytes))
        first = int(request.query.get("continue", 0))
        end = min(count, first + int(request.query.get("limit", count)))
        metadata = {"resourceVersion": str(LISTED_VERSION), **({"continue": str(end)} if end < count else {})}
        items = b",".join(map(item, range(first, end)))
        return reply(b'{"metadata":%b,"items":[%b]}' % (orjson.dumps(metadata), items))

    async def _watch(self, request: web.Request, path: str) -> web.StreamResponse:
        """A pod watch ends after its events. The version of the next one shows how far the client got."""
        stream = web.StreamResponse(headers={"Content-Type": "application/json"})
        await stream.prepare(request)
        seconds = float(request.query.get("timeoutSeconds", 300))
        if path != "/api/v1/pods":
            await asyncio.sleep(seconds)
            return stream
        async with self._progress:
            self._taken = int(request.query["resourceVersion"]) - LISTED_VERSION
            self._progress.notify_all()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._progress.wait_for(lambda: self._released > self._taken)
        for first in range(self._taken, self._released, EVENTS_PER_WRITE):
            numbers = range(first, min(first + EVENTS_PER_WRITE, self._released))
            await stream.write(b"".join(map(self._cluster.event, numbers)))
        return stream

    async def _replay(self, events: int) -> web.Response:
        async with self._progress:
            self._released += events
            self._progress.notify_all()
            await self._progress.wait_for(lambda: self._taken == self._released)
        return reply({"writes": self._writes, "pod_bytes": self._cluster.mean_pod_bytes()})

    async def _echo(self, request: web.Request, path: str) -> web.Response:
        body = orjson.loads(await request.read() or b"{}")
        real = "dryRun" not in request.query
        if real and {"pods", "reservations"} & set(path.split("/")):
            self._writes.append(f"{request.method} {path}")
        if isinstance(body, dict):
            made = {"uid": str(uuid.uuid4()), "resourceVersion": str(LISTED_VERSION)}
            made["namespace"] = path.partition("/namespaces/")[2].partition("/")[0]
            body["metadata"] = {**made, **body.get("metadata", {})}
            if real and request.method in ("POST", "PUT"):
                self._objects[f"{path}/{body['metadata'].get('name')}" if is_collection(path) else path] = (
                    body
                )
        return reply(body, 201 if request.method == "POST" else 200)


def main(port: int, nodes: int, pods: int, reservations: int) -> None:
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", FakeApi(FakeCluster(nodes, pods, reservations)).handle)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, handler_cancellation=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
