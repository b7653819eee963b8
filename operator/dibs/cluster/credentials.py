"""Where the API server is and who dibs is to it."""

import os
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from dibs.cluster import contexts, proxies
from dibs.cluster.exec_plugin import ExecPlugin


class NoCluster(Exception):
    pass


async def load(context: str | None = None, kubeconfig: str | None = None) -> Configuration:
    """From a kubeconfig, or else from the pod that dibs runs in."""
    found = Configuration()
    path = kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not path and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=found)  # type: ignore[no-untyped-call]
        else:
            path = path or str(Path.home() / ".kube/config")
            if not any(Path(each).expanduser().exists() for each in path.split(os.pathsep)):
                raise FileNotFoundError("no such file")
            await _read_kubeconfig(path, contexts.choose(context, path).name, found)
        found.proxy = found.proxy or proxies.choose(found.host, os.environ)
    except Exception as error:
        raise NoCluster(
            f"cannot use {f'the kubeconfig {path}' if path else 'in-cluster credentials'}: {error}"
        ) from error
    return _tuned(found)


def of_token(server: str, authority: Path | None, token: str) -> Configuration:
    """With this bearer token, and nothing from a kubeconfig or from the pod."""
    found = Configuration(host=server, api_key={"BearerToken": f"Bearer {token}"})
    found.ssl_ca_cert = str(authority) if authority else None
    found.proxy = proxies.choose(server, os.environ)
    return _tuned(found)


def _tuned(found: Configuration) -> Configuration:
    # aiohttp would look for a proxy and a .netrc in two threads on every call, which doubles a call's cost.
    found.client_session_kwargs = {"trust_env": False}
    # Python 3.13 wants X.509 extensions that older clusters' authorities lack, and that kubectl does without.
    found.disable_strict_ssl_verification = True
    return found


async def _read_kubeconfig(path: str, context: str | None, found: Configuration) -> None:
    merged = KubeConfigMerger(path).config  # type: ignore[no-untyped-call]
    loader = KubeConfigLoader(merged, context, config_base_path=None)  # type: ignore[no-untyped-call]
    entry = merged["users"].get_with_name(loader.current_context["context"].get("user"), safe=True)
    # Taken out, so that the loader does not run the plugin too.
    plugin = entry and (entry.value.get("user") or {}).pop("exec", None)
    await loader.load_and_set(found)  # type: ignore[no-untyped-call]
    if plugin and not found.api_key:  # As for kubectl, a token in the file comes first.
        found.refresh_api_key_hook = refresh = ExecPlugin(plugin, Path(entry.path))  # type: ignore[assignment]
        await refresh(found)
