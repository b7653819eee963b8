"""A loopback proxy in front of the API server. It records each call, and can meddle with any of them.

    rule = proxy.after(lambda call: call.writes("binding"), HOLD)   # applied, but not answered yet
    rule.wait()
    kube.operator.kill()
    rule.release(DROP)

An action is `HOLD`, `DROP`, `GONE`, an HTTP status, or a function of the call. A function runs in a
thread while the call waits, and may return one of the others.
"""

import asyncio
import math
import ssl
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from http import HTTPStatus

import aiohttp
import orjson
import uvloop
from aiohttp import web

from tests.harness.waiting import until

# HOLD waits for `release()`, DROP closes the connection, and GONE ends a watch as too old.
HOLD, DROP, GONE = Fault = Enum("Fault", "HOLD DROP GONE")
FORWARDED = ("Authorization", "Content-Type", "Accept", "User-Agent", "Impersonate-User")


@dataclass(eq=False)
class Call:
    sort: str  # write, lease, event, calendar, standing or dry-run; get, list or watch
    method: str
    resource: str  # such as pods
    name: str
    subresource: str
    path: str
    body: object = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # the API server's answer, if the call got that far

    @classmethod
    def parse(cls, request, data):
        parts = request.path.split("/")[3 if request.path.startswith("/api/") else 4 :]
        scoped = parts[2:] if parts[:1] == ["namespaces"] and parts[2:] else parts
        resource, name, subresource = [*scoped, "", "", ""][:3]
        body = orjson.loads(data) if data and "protobuf" not in request.content_type else None
        if request.method == "GET":
            sort = "watch" if "watch" in request.query else "list" if resource and not name else "get"
        elif "dryRun" in request.query:
            sort = "dry-run"
        else:
            sort = {"leases": "lease", "events": "event", "standings": "standing"}.get(resource, "write")
            name = name or (body or {}).get("metadata", {}).get("name", "")
            sort = "calendar" if name == "dibs-calendar" else sort  # It follows the others at its own pace.
        return cls(sort, request.method, resource, name, subresource, request.path, body)

    def writes(self, what=None):
        """Whether it is a real write: any, one to this resource or subresource, or one making this role."""
        return self.sort == "write" and what in (None, self.resource, self.subresource, self.role)

    @property
    def role(self):
        """The role of the pod of dibs's own that it creates, if it does."""
        made = self.body if self.method == "POST" else {}
        return made.get("metadata", {}).get("labels", {}).get("dibs.dev/role", "")

    def __str__(self):
        return f"{self.method} {self.resource}/{self.name} {self.subresource}".strip()


class Rule:
    """Acts on `times` matching calls in a row, from the `nth` on. `hits` has those that it has dealt with."""

    def __init__(self, match, action, nth, times):
        self.hits = []
        self._match, self._action, self._first, self._end = match, action, nth, nth + times
        self._count = 0
        self._verdict = Future()

    def wait(self, seconds=15):
        __tracebackhide__ = True
        return until(lambda: self.hits, "a call meets the rule", seconds)[0]

    def release(self, fault=None):
        """End the rule. The calls that it holds go on, or meet this fault."""
        self._end = 0
        if not self._verdict.done():
            self._verdict.set_result(fault)

    def applies(self, call):
        if self._count + 1 >= self._end or not self._match(call):
            return False
        self._count += 1
        return self._count >= self._first

    async def act(self, call, pool):
        fault = self._action
        if callable(fault):
            fault = await asyncio.get_running_loop().run_in_executor(pool, fault, call)
        self.hits.append(call)
        if fault is HOLD:
            return await asyncio.shield(asyncio.wrap_future(self._verdict))
        return fault if type(fault) in (Fault, int) else None


class Proxy:
    """A context manager. Give `url` to `operator.start(server=...)`.

    With `https` it has the API server's certificate, as Kubernetes' own programs send no token without TLS.
    """

    def __init__(self, control_plane, https=False):
        self.calls = []
        self.watches = {}  # the open ones: Call to its transport
        self._server = control_plane.server
        self._tls = ssl.create_default_context(cafile=control_plane.ca)
        self._own_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if https else None
        if https:
            self._own_tls.load_cert_chain(control_plane.ca, control_plane.ca.with_suffix(".key"))
        self._before, self._after, self._silent, self._errors = [], [], set(), []
        self._pool = ThreadPoolExecutor(32)
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def before(self, match, action, nth=1, times=1):
        """Act before the API server sees the call. A fault here means that it never does."""
        self._before.append(rule := Rule(match, action, nth, times))
        return rule

    def after(self, match, action, nth=1, times=1):
        """Act once the API server has answered, and before the caller knows. Not for watches."""
        self._after.append(rule := Rule(match, action, nth, times))
        return rule

    def always(self, match, action):
        return self.before(match, action, times=math.inf)

    def release(self, fault=None):
        """End every rule."""
        rules, self._before, self._after = self._before + self._after, [], []
        for rule in rules:
            rule.release(fault)

    def writes(self, since=0, sorts=("write",)):
        """The writes that have arrived since that `time.monotonic()`, whether they were applied or not."""
        return [call for call in self.calls if call.sort in sorts and call.at >= since]

    def silence(self, *resources):
        """The open watches of these resources, or of all, stay open and bring nothing more."""
        self._silent.update(call for call, _ in self._watching(resources))

    def cut(self, *resources):
        """Break the open watches of these resources, or of all."""
        self.silence(*resources)
        for _, transport in self._watching(resources):
            self._loop.call_soon_threadsafe(transport.abort)

    def _watching(self, resources):
        return [
            each for each in self.watches.copy().items() if each[0].resource in resources or not resources
        ]

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        self.release(DROP)
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._pool.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._errors:
            raise self._errors[0]

    async def _start(self):
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self._own_tls).start()
        self.url = f"{'https' if self._own_tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        fault = DROP
        with suppress(aiohttp.ClientError, ConnectionError):
            data = await request.read()
            self.calls.append(call := Call.parse(request, data))
            # A write goes on even if its caller has gone, as it would in the API server.
            work = self._forward(request, call, data)
            fault = await (work if call.method == "GET" else asyncio.shield(work))
        if isinstance(fault, web.StreamResponse):
            return fault
        if fault is GONE:
            return web.json_response(text=_json({"type": "ERROR", "object": _status(410)}) + "\n")
        if fault == HTTPStatus.TOO_MANY_REQUESTS:  # Priority and fairness sends no Status.
            return web.Response(status=fault, text="Too many requests, says the proxy")
        if fault is not DROP:
            return web.json_response(_status(fault), status=fault, dumps=_json)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request, call, data):
        if fault := await self._meddle(self._before, call):
            return fault
        headers = {key: request.headers[key] for key in FORWARDED if key in request.headers}
        url, headers["Accept-Encoding"] = self._server + request.path_qs, "identity"
        try:
            async with self._session.request(call.method, url, data=data or None, headers=headers) as reply:
                call.status = reply.status
                head = {
                    key: reply.headers[key] for key in ("Content-Type", "Retry-After") if key in reply.headers
                }
                if call.sort == "watch":
                    return await self._stream(request, call, reply, head)
                answer = web.Response(body=await reply.read(), status=reply.status, headers=head)
        except aiohttp.ClientError:
            return DROP
        return await self._meddle(self._after, call) or answer

    async def _stream(self, request, call, reply, head):
        stream = web.StreamResponse(status=reply.status, headers=head)
        await stream.prepare(request)
        self.watches[call] = request.transport
        try:
            async for chunk in reply.content.iter_any():
                if call not in self._silent:
                    await stream.write(chunk)
            if call in self._silent:
                await asyncio.Event().wait()
            return stream
        finally:
            del self.watches[call]

    async def _meddle(self, rules, call):
        for rule in [rule for rule in rules if rule.applies(call)]:
            try:
                if fault := await rule.act(call, self._pool):
                    return fault
            except Exception as error:
                self._errors.append(error)
        return None


def _status(code):
    reason = "Expired" if code == 410 else HTTPStatus(code).phrase.replace(" ", "")
    told = {"status": "Failure", "code": code, "reason": reason, "message": f"{reason}, says the proxy"}
    return {"apiVersion": "v1", "kind": "Status", **told}


def _json(value):
    return orjson.dumps(value).decode()
