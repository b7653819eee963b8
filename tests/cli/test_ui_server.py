"""The page's server: its guards, its logins, its stream of changes and its calendar. All on loopback."""

import asyncio
import json
import logging
import socket
import time
from urllib.parse import urlencode, urlsplit

import pytest

from dibs.cli.errors import Failure
from dibs.cli.ui import app, changes, endpoints, guards, logins, serving
from dibs.cluster import exec_plugin
from dibs.model.bookings import records
from dibs.model.bookings.outlook import Outlook
from dibs.model.custom_resource import instant
from tests.builders import booking
from tests.fake.bookings import GPU, HOUR, gpus
from tests.fake.loopback_api import LoopbackApi
from tests.harness.page_server import Caller
from tests.harness.waiting import until

CALLS = [*endpoints.TABLE, "GET api/changes"]
DAY = 24 * HOUR
MIDNIGHT = time.time() // DAY * DAY
WEEK = {"from": instant(MIDNIGHT - 5 * DAY), "to": instant(MIDNIGHT + 2 * DAY)}


@pytest.fixture
def api(monkeypatch):
    for pace in ("HEARTBEAT_SECONDS", "GATHER_SECONDS", "POLL_SECONDS"):
        monkeypatch.setattr(changes, pace, 0.05)
    server = LoopbackApi()
    yield server
    server.stop()


@pytest.fixture
def address(api, tmp_path):
    with serving.locally(kubeconfig=api.kubeconfig(tmp_path / "config", token="good")) as found:
        api.seen.clear()
        yield found


@pytest.fixture
def page(address):
    return Caller.of(address)


def statuses(caller, calls=CALLS):
    found = set()
    for call in calls:
        with caller.open(*call.split(), "{}") as response:
            found.add(response.status)
    return found


def refusal_among(lines):
    return next(line["error"] for line, _ in zip(lines, range(500), strict=False) if "error" in line)


def test_it_listens_on_loopback_alone(api, tmp_path, monkeypatch):
    bound, bind = [], socket.socket.bind
    monkeypatch.setattr(socket.socket, "bind", lambda self, to: (bound.append(to[0]), bind(self, to)))
    with serving.locally(kubeconfig=api.kubeconfig(tmp_path / "config", token="good")):
        assert bound == ["127.0.0.1"]


def test_no_call_reaches_the_cluster_without_the_launch_token(api, page):
    for token in (None, "", "é", page.headers["X-Dibs-Token"][:-1]):
        assert statuses(page.having({"X-Dibs-Token": token})) == {401}
    assert not api.seen
    assert page.read("api/session")["user"] == "good"


def test_the_address_for_the_browser_lacks_the_token_and_works_once(address, page):
    given = urlsplit(serving.for_one_use(address))
    assert page.headers["X-Dibs-Token"] not in given.geturl()
    assert page.send("GET", "open?wrong").status == 401
    assert address.endswith(page.send("GET", f"open?{given.query}").headers["Location"])
    assert [page.send("GET", path).status for path in (f"open?{given.query}", "open")] == [401, 401]


def test_another_host_or_origin_is_refused(api, page):
    for host in ("other.example", "127.0.0.1.other.example", "localhost:1@other.example"):
        assert statuses(page.having({"Host": host}), [*CALLS, "GET index.html"]) == {403}
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert statuses(page.having({"Origin": origin})) == {403}
    assert not api.seen
    assert page.having({"Host": "localhost:9", "Origin": "http://localhost:9"}).read("api/session")


def test_a_post_is_a_small_json_object(api, page):
    posts = [call for call in CALLS if call.startswith("POST")]
    assert statuses(page.having({"Content-Type": "text/plain"}), posts) == {415}
    assert [page.send("POST", "api/maintenance", body).status for body in ("[]", "{", "")] == [400] * 3
    assert page.post("api/maintenance", name="x" * app.MOST_BODY_BYTES).status == 413
    assert not api.seen


def test_every_reply_has_the_policy_and_grants_no_other_site_anything(page):
    for call in ("GET ", "GET api/session", "GET missing", "OPTIONS api/book"):
        headers = page.send(*call.split(" ")).headers
        assert {"default-src 'none'", "frame-ancestors 'none'"} < set(
            headers["Content-Security-Policy"].split("; ")
        )
        assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
        assert not [name for name in headers if name.startswith("Access-Control")]


def test_only_the_pages_own_files_are_served(api, page):
    kinds = [page.get(path).headers["Content-Type"].partition(";")[0] for path in ("", "main.js", "icon.svg")]
    assert kinds == ["text/html", "text/javascript", "image/svg+xml"]
    others = ("api.d.ts", "../app.py", "%2e%2e/app.py", "api/v1/secrets", "apis/dibs.dev/v1alpha1/bookings")
    assert statuses(page, [f"GET {path}" for path in others]) == {404}
    assert not api.seen


@pytest.mark.parametrize(
    ("path", "query", "field"),
    [
        ("api/changes", {"namespace": "a/secrets?"}, "namespace"),
        ("api/calendar", {"namespace": "..", **WEEK}, "namespace"),
        ("api/booking", {"namespace": "a", "name": "../../secrets/x"}, "name"),
        ("api/calendar", {**WEEK, "to": "soon"}, "to"),
        ("api/calendar", {**WEEK, "to": instant(MIDNIGHT + 100 * DAY)}, None),
        ("api/calendar", {**WEEK, "to": WEEK["from"]}, None),
    ],
)
def test_bad_input_names_its_field_and_is_not_sent_on(api, page, path, query, field):
    with page.open("GET", f"{path}?{urlencode(query)}") as response:
        assert response.status == 400
        assert json.load(response).get("field") == field
    assert not api.seen


def test_a_namespace_is_taken_as_people_type_it(api, page):
    with page.changes("%20Vision%20"):
        until(lambda: "/api/v1/namespaces/vision/pods" in api.watches, "its pods are watched")


def test_a_token_in_a_broken_request_is_not_logged(page, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_connection(("127.0.0.1", page.port)) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer precious\x00\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    assert "precious" not in caplog.text


def test_an_expired_login_is_a_401_until_the_user_logs_in_again(api, page, tmp_path):
    with page.changes("a") as lines:
        api.tokens = {"new"}
        assert "log in again" in refusal_among(lines)
    assert page.get("api/calendar", **WEEK).status == 401
    api.kubeconfig(tmp_path / "config", token="new")
    assert page.read("api/session")["user"] == "new"


def test_a_credential_plugin_that_fails_is_a_401_and_is_run_again(api, tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "FAILURE_SECONDS", 0)
    printed = tmp_path / "credential"
    printed.write_text('{"status": {"token": "good"}}')
    config = api.kubeconfig(tmp_path / "config", exec={"command": "cat", "args": [str(printed)]})
    with serving.locally(kubeconfig=config) as address:
        api.tokens, page = {"new"}, Caller.of(address)
        printed.unlink()
        refused = page.get("api/session")
        assert (refused.status, "credential plugin" in refused.json["error"]) == (401, True)
        printed.write_text('{"status": {"token": "new"}}')
        assert page.read("api/session")["user"] == "new"


def test_a_cluster_that_hangs_is_a_502_until_it_is_back(api, page, monkeypatch):
    with monkeypatch.context() as impatient, page.changes("a") as lines:
        for module in (logins, changes):
            impatient.setattr(module, "PATIENCE_SECONDS", 0.2)
        api.answers.clear()
        assert "no answer from" in refusal_among(lines)
        assert page.get("api/calendar", **WEEK).status == 502
    api.answers.set()
    assert page.get("api/calendar", **WEEK).status == 200


def test_a_change_is_told_and_no_watch_outlives_the_page(api, page):
    with page.changes("a") as lines:
        assert next(line for line in lines if line["changed"])
        until(lambda: len(api.watches) == 4, "bookings, pods, sets and maintenance are watched")
        until(lambda: [next(lines), next(lines), next(lines)] == [{"changed": False}] * 3, "it is quiet")
        api.announce("bookings")
        until(lambda: next(lines)["changed"], "the change is told")
    until(lambda: not api.watches, "the watches have ended")


def test_a_taken_port_and_a_dead_cluster_are_clear_errors(api, tmp_path):
    config = api.kubeconfig(tmp_path / "config", token="good")
    with (
        pytest.raises(Failure, match="address already in use"),
        serving.locally(api.server_port, None, config),
    ):
        pass
    api.stop()
    with pytest.raises(Failure, match=f"no answer from {api.url}"), serving.locally(0, None, config):
        pass


def behind_a_proxy(api, visit):
    async def serve():
        application = app.build(
            guards.Public("https://Tools.example:443/dibs/"), logins.Forwarded(api.url, None)
        )
        async with serving.listening(application, "127.0.0.1", 0) as port:
            await asyncio.to_thread(
                visit, Caller(port, {"Host": "tools.example", "X-Dibs-Token": ""}, "/dibs")
            )

    asyncio.run(serve())


def test_behind_a_proxy_only_the_requests_own_token_is_used(api, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", api.kubeconfig(tmp_path / "config", token="good"))
    api.tokens |= {"red", "blue"}

    def visit(nobody):
        red = nobody.having({"Authorization": "bearer red"})
        blue = nobody.having({"Authorization": "Basic eDp5", "X-Forwarded-Access-Token": "blue"})
        assert [each.read("api/session")["user"] for each in (red, blue, red)] == ["red", "blue", "red"]
        api.seen.clear()
        assert statuses(nobody, ["GET api/session", "GET api/changes"]) == {401}
        assert statuses(red.having({"X-Dibs-Token": None})) == {401}
        assert not api.seen

    behind_a_proxy(api, visit)


def test_behind_a_proxy_it_answers_only_at_its_public_address(api):
    def visit(nobody):
        user = nobody.having({"Authorization": "Bearer good", "Origin": "https://tools.example"})
        stripped = Caller(user.port, user.headers)
        assert user.read("api/session") == stripped.read("api/session")
        assert stripped.get("dibs").headers["Location"] == "/dibs/"
        assert statuses(user.having({"Host": "other.example"})) == {403}
        assert statuses(user.having({"Origin": "http://tools.example"})) == {403}
        assert Caller(user.port, {}).get("healthz").status == 200

    behind_a_proxy(api, visit)


def stored(name, schedule, made, ended=None):
    raw = booking(name, gpus(8), namespace="a", schedule=schedule)
    raw["metadata"] |= {
        "uid": name,
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": instant(made),
    }
    said = [{"type": "Confirmed", "status": "True", "reason": "Confirmed"}]
    if ended:
        said.append({"type": "Ready", "status": "False", "lastProbeTime": instant(ended)})
    phase = "Expired" if ended else "Pending"
    return raw | {"status": {"phase": phase, "conditions": said, "confirmedGeneration": 1}}


def test_the_past_has_the_windows_that_there_were_and_nothing_free(api, page):
    began, daily = MIDNIGHT - 2 * DAY, {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "1h"}
    api.lists["bookings"] = [
        stored("daily", daily, made=began),
        stored("cut", {"startsAt": instant(began), "duration": "8h"}, made=began, ended=began + HOUR),
    ]
    api.outlook, asked_at = Outlook(capacity={GPU: 16000}, steps=[(0, (8000,))]), instant(time.time())
    seen = page.read("api/calendar", **WEEK)
    assert [(each["name"], each["end"], each["amount"]) for each in seen["windows"]] == [
        *(("daily", instant(began + day * DAY + 10 * HOUR), 8) for day in range(4)),
        ("cut", instant(began + HOUR), 8),
    ]
    [step] = seen["free"][0]["steps"]
    assert (step["start"] >= asked_at, step["free"]) == (True, 8)


def test_bookings_that_cannot_be_read_leave_the_others_in_the_calendar(api, page, monkeypatch):
    once, read = {"startsAt": instant(MIDNIGHT + DAY), "duration": "1h"}, records._read
    api.lists["bookings"] = [
        stored("bad", once | {"duration": "long"}, MIDNIGHT),
        stored("fatal", once, MIDNIGHT),
        stored("good", once, MIDNIGHT),
    ]
    monkeypatch.setattr(
        records, "_read", lambda record, raw: 1 / (record.name != "fatal") and read(record, raw)
    )
    seen = page.read("api/calendar", **WEEK)
    assert [each["name"] for each in seen["windows"]] == ["good"]
    assert [each.split()[1] for each in seen["warnings"] if "cannot be read" in each] == ["a/bad", "a/fatal"]
