"""The page's web application: its files, and the endpoints of the table."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, get_type_hints

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from dibs.api import Json
from dibs.cli.connection import Connection
from dibs.cli.ui import changes, endpoints, guards, inputs, refusals
from dibs.cli.ui.logins import Login
from dibs.cluster.client import ApiError

M = TypeVar("M", bound=BaseModel)

PAGE = Path(__file__).parent / "page"
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEALTH = "/healthz"
MOST_BODY_BYTES = 256 * 1024
LONGEST_CALL_SECONDS = 90


def build(site: guards.Site, login: Login) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path != HEALTH:  # The kubelet calls the pod by its address.
                guards.check_sender(site, request)
            return await handler(request)
        except Exception as error:
            refusal = refusals.of(error)
            return _reply(refusal.as_json(), refusal.status)

    application = web.Application(middlewares=[guarded], client_max_size=MOST_BODY_BYTES)
    application.on_response_prepare.append(guards.add_headers)
    routes: dict[str, Callable[[web.Request], Awaitable[web.StreamResponse]]] = {
        **{f"GET {path}": partial(_file, file) for path, file in _files().items()},
        **{call: partial(_call, site, login, endpoint) for call, endpoint in endpoints.TABLE.items()},
        "GET api/changes": partial(_changes, site, login),
    }
    for call, handler in routes.items():
        method, _, path = call.partition(" ")
        for prefix in {"", site.prefix}:  # Some proxies take the prefix off.
            application.router.add_route(method, f"{prefix}/{path}", handler)
    application.router.add_get(HEALTH, _healthy)
    if site.prefix:  # The page's relative paths need the slash.
        application.router.add_get(site.prefix, partial(_redirect, f"{site.prefix}/"))
    return application


def _files() -> dict[str, Path]:
    found = {file.relative_to(PAGE).as_posix(): file for file in PAGE.rglob("*")}
    return {"": PAGE / "index.html"} | {
        path: file for path, file in found.items() if file.suffix in CONTENT_TYPES
    }


async def _file(file: Path, request: web.Request) -> web.Response:
    return web.Response(body=file.read_bytes(), content_type=CONTENT_TYPES[file.suffix], charset="utf-8")


async def _healthy(request: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _redirect(path: str, request: web.Request) -> web.Response:
    return web.Response(status=302, headers={"Location": path})


async def _call(
    site: guards.Site, login: Login, endpoint: endpoints.Endpoint, request: web.Request
) -> web.Response:
    guards.check_call(site, request)
    async with asyncio.timeout(LONGEST_CALL_SECONDS):
        stated = await _input(request)
        asked = _parsed(get_type_hints(endpoint)["asked"], stated)
        async with login.visit(request) as cluster:
            return _reply(await endpoint(_in_namespace(cluster, stated), asked))


async def _changes(site: guards.Site, login: Login, request: web.Request) -> web.StreamResponse:
    guards.check_call(site, request)
    stated = await _input(request)
    # nginx would otherwise hold the lines back.
    stream = web.StreamResponse(headers={"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"})

    async def tell(line: Json) -> None:
        await stream.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    async with login.visit(request) as cluster:
        with suppress(ConnectionError):  # The page has gone.
            await stream.prepare(request)
            try:
                await changes.follow(_in_namespace(cluster, stated), tell)
            except ApiError as error:
                await tell(refusals.of(error).as_json())
    return stream


async def _input(request: web.Request) -> Json:
    """With its namespace checked, and as Kubernetes has it."""
    try:
        stated = orjson.loads(await request.read()) if request.method == "POST" else dict(request.query)
    except orjson.JSONDecodeError:
        stated = None
    if not isinstance(stated, dict):
        raise refusals.Refusal(400, "the body must be a JSON object")
    return stated | _parsed(inputs.InNamespace, stated).model_dump(exclude_unset=True)


def _in_namespace(cluster: Connection, stated: Json) -> Connection:
    return cluster._replace(namespace=stated.get("namespace", cluster.namespace) or "")


def _parsed(model: type[M], stated: Json) -> M:
    try:
        return model.model_validate(stated)
    except ValidationError as error:
        raise refusals.of_input(error) from None


def _reply(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")
