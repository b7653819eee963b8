"""The webhook's certificate: one Secret for all replicas, and the bundle that the API server trusts.

It is self-signed and lasts 365 days, and is renewed with 90 left.
"""

import base64
import ipaddress
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import STRATEGIC, ApiError, Client

log = logging.getLogger(__name__)

LIFE = timedelta(days=365)
RENEW_BEFORE = timedelta(days=90)
PEM = serialization.Encoding.PEM


def _subject(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(host: str, now: datetime, life: timedelta = LIFE) -> dict[str, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"dibs-{serial:x}")])
    valid, hosts = (now - timedelta(hours=1), now + life), x509.SubjectAlternativeName([_subject(host)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, *valid)
    signed = builder.add_extension(hosts, False).sign(key, hashes.SHA256())
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"tls.crt": signed.public_bytes(PEM), "tls.key": private, "ca.crt": signed.public_bytes(PEM)}


def renewed(files: dict[str, bytes], host: str, now: datetime) -> dict[str, bytes]:
    """The Secret's content as it should be. The old certificate stays trusted, for replicas that lag."""
    try:
        current = x509.load_pem_x509_certificate(files["tls.crt"])
        key = serialization.load_pem_private_key(files["tls.key"], None)
        hosts = current.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (KeyError, ValueError, TypeError, x509.ExtensionNotFound):
        return issue(host, now)
    whole = key.public_key() == current.public_key() and files["tls.crt"] in files.get("ca.crt", b"")
    if whole and _subject(host) in hosts and now < current.not_valid_after_utc - RENEW_BEFORE:
        return files
    fresh = issue(host, now)
    return {**fresh, "ca.crt": fresh["tls.crt"] + files["tls.crt"]}


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Certificates:
    def __init__(self, client: Client, namespace: str, host: str, file: Path) -> None:
        self._client = client
        self._namespace = namespace
        self._host = host
        self._file = file

    async def refresh(self) -> None:
        """Have the API server trust the Secret's certificate, and only then serve it."""
        files = await self._secret()
        path = kinds.MUTATING_WEBHOOKS.path(name=names.WEBHOOK)
        bundle = encode(files["ca.crt"])
        hooks: list[Json] = (await self._client.find(path) or {}).get("webhooks") or []
        if stale := [hook["name"] for hook in hooks if hook["clientConfig"].get("caBundle") != bundle]:
            trusting = [{"name": name, "clientConfig": {"caBundle": bundle}} for name in stale]
            await self._client.patch(path, {"webhooks": trusting}, STRATEGIC)
        pem = files["tls.key"] + files["tls.crt"]
        if not self._file.exists() or self._file.read_bytes() != pem:
            self._file.write_bytes(pem)

    async def _secret(self) -> dict[str, bytes]:
        path = kinds.SECRETS.path(self._namespace, names.WEBHOOK_SECRET)
        while True:
            found = await self._client.find(path)
            files = {name: base64.b64decode(text) for name, text in ((found or {}).get("data") or {}).items()}
            if (wanted := renewed(files, self._host, datetime.now(UTC))) == files:
                return files
            blank = {"metadata": {"name": names.WEBHOOK_SECRET, "labels": names.MADE_BY_DIBS}}
            secret = {**(found or blank), "data": {name: encode(data) for name, data in wanted.items()}}
            try:
                await self._client.call(
                    *(("PUT", path) if found else ("POST", kinds.SECRETS.path(self._namespace))), secret
                )
            except ApiError as error:
                if error.code != 409:  # Otherwise another replica was first.
                    raise
            else:
                log.info("Made a certificate for the webhook", extra={"host": self._host})
                return wanted
