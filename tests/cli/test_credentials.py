"""How dibs reaches an API server: proxies, credential plugins and old authorities. All on loopback."""

import asyncio
import ipaddress
import json
import ssl
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import aiohttp
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kopf._cogs.clients.auth import APIContext

from dibs.cluster import credentials, proxies
from dibs.cluster.client import ApiError, Client
from dibs.control import handlers

PEM = serialization.Encoding.PEM
PAST = "2000-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("192.0.2.1", "", False),
        ("192.0.2.1", "example.com, 192.0.2.0/24", True),
        ("192.0.2.1", "192.0.2.9/24", True),
        ("192.0.3.1", "192.0.2.0/24,bad/99,,:", False),
        ("192.0.2.1:6443", "192.0.2.1:6443", True),
        ("192.0.2.1", "192.0.2.1:6443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "192.0.2.0/24", False),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
        ("api.example.com", "EXAMPLE.com", True),
        ("example.com", "example.com:443", True),
        ("example.com", ".example.com", False),
        ("api.example.com", "*.example.com", True),
        ("notexample.com", "example.com", False),
        ("example.com", "a,*", True),
        ("localhost:6443", "", True),
        ("127.3.2.1", "", True),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, direct):
    chosen = proxies.choose(f"https://{host}", {"HTTPS_PROXY": "http://proxy.example", "no_proxy": no_proxy})
    assert chosen == (None if direct else "http://proxy.example")


def test_the_variable_follows_the_scheme_and_upper_case_comes_first():
    variables = {"HTTPS_PROXY": "upper.example:3128", "https_proxy": "lower.example"}
    assert proxies.choose("https://example.com", variables) == "http://upper.example:3128"
    assert proxies.choose("http://example.com", variables) is None


class Authority:
    """As old as those of early EKS clusters: no key identifiers, and no key usage."""

    def __init__(self, folder):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "ca.crt"
        self.file.write_text(self._sign("ca", self._key, x509.BasicConstraints(True, None)))

    def issue(self, name):
        key = ec.generate_private_key(ec.SECP256R1())
        plain = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return {"clientCertificateData": self._sign(name, key, address), "clientKeyData": plain.decode()}

    def _sign(self, name, key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        now, day = datetime.now(UTC), timedelta(days=1)
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
        return (
            draft.add_extension(extension, True).sign(self._key, hashes.SHA256()).public_bytes(PEM).decode()
        )


class WhoAmI(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        subject = (self.connection.getpeercert() or {}).get("subject")
        who = subject[0][0][1] if subject else self.headers.get("Authorization", "").removeprefix("Bearer ")
        body = json.dumps({"who": who}).encode()
        self.send_response(401 if who == "revoked" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(authority, folder):
    (folder / "server.pem").write_text("".join(authority.issue("server").values()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    tls.load_verify_locations(authority.file)
    tls.verify_mode = ssl.CERT_OPTIONAL
    with ThreadingHTTPServer(("127.0.0.1", 0), WhoAmI) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


# Prints the next of the statuses in a file, and fails when none is left.
PLUGIN = f"""#!{sys.executable}
import json, os, pathlib, sys
file = pathlib.Path(os.environ["STATUSES"])
statuses = json.loads(file.read_text())
print("Open the browser to log in", file=sys.stderr)
if not statuses:
    sys.exit(3)
file.write_text(json.dumps(statuses[1:]))
print(json.dumps({{**json.loads(os.environ["KUBERNETES_EXEC_INFO"]), "status": statuses[0]}}))
"""


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def visit(tmp_path, authority):
    """Run an action with a client whose plugin, named relative to the kubeconfig, prints these statuses."""
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)

    def run(action, *statuses, **fields):
        (tmp_path / "statuses").write_text(json.dumps(statuses))
        variables = [{"name": "STATUSES", "value": str(tmp_path / "statuses")}]
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "env": variables}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": url, "certificate-authority": "ca.crt"}}],
            "users": [{"name": "u", "user": {"exec": plugin | fields}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))

        async def connect():
            client = Client(await credentials.load(kubeconfig=str(tmp_path / "config")))
            try:
                return await action(client)
            finally:
                await client.close()

        return asyncio.run(connect())

    with serving(authority, tmp_path) as url:
        yield run


async def thrice(client):
    return [(await client.get("/"))["who"] for _ in range(3)]


async def through_kopf(client):
    context = APIContext(
        await handlers.login(
            memo=SimpleNamespace(operator=SimpleNamespace(client=client, hear=print, list_anew=print))
        )
    )
    async with context.session as session, session.get(context.server) as reply:
        return json.loads(await reply.read())["who"]


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_a_credential_is_replaced_when_it_has_expired_and_only_then(visit, authority, capfd, kind):
    a, b, c = (authority.issue(name) if kind == "certificate" else {"token": name} for name in "abc")
    expired, lasting = {"expirationTimestamp": PAST}, {"expirationTimestamp": "2999-01-01T00:00:00Z"}
    assert visit(thrice, a | expired, b | expired, c | lasting) == ["b", "c", "c"]
    assert capfd.readouterr().err.count("Open the browser") == 3
    assert visit(through_kopf, a | expired, b) == "b"


def test_a_refused_token_is_replaced_once_for_all_calls(visit):
    async def together(client):
        return {each["who"] for each in await asyncio.gather(*(client.get("/") for _ in range(5)))}

    assert visit(together, {"token": "revoked"}, {"token": "new"}) == {"new"}
    with pytest.raises(ApiError) as refusal:
        visit(thrice, *[{"token": "revoked"}] * 2)
    assert refusal.value.code == 401


def test_a_plugin_that_fails_is_named(visit):
    with pytest.raises(credentials.NoCluster, match="plugin exited with status 3"):
        visit(thrice)
    with pytest.raises(credentials.NoCluster, match="plugin printed no ExecCredential"):
        visit(thrice, {})
    with pytest.raises(credentials.NoCluster, match=r"absent cannot be run: No such file.* Install it"):
        visit(thrice, command="./absent", installHint="Install it")
    with pytest.raises(ApiError, match="plugin exited with status 3") as later:
        visit(thrice, {"token": "a", "expirationTimestamp": PAST})
    assert later.value.transient


def test_loopback_is_reached_without_the_proxy(visit, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert visit(through_kopf, {"token": "a"}) == "a"
    assert visit(thrice, {"token": "a"}) == ["a"] * 3


def test_an_old_authority_is_trusted_under_the_flags_of_python_3_13(visit, authority, monkeypatch, tmp_path):
    def strict(*args, usual=ssl.create_default_context, **kwargs):
        context = usual(*args, **kwargs)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def with_the_defaults(client):
        async with aiohttp.ClientSession() as session:
            await session.get(client.configuration.host, ssl=strict(cafile=authority.file))

    monkeypatch.setattr(ssl, "create_default_context", strict)
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        visit(with_the_defaults, {"token": "a"})
    assert visit(thrice, {"token": "a"}) == ["a"] * 3
    assert visit(through_kopf, {"token": "a"}) == "a"

    Authority(tmp_path)  # The kubeconfig now names another authority, so the server is not to be trusted.
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        visit(through_kopf, {"token": "a"})
