"""Where the API server is and who dibs is to it."""

import os
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration

from dibs.cluster import contexts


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
            context = contexts.choose(context, path).name
            await config.load_kube_config(path, context, found, persist_config=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise NoCluster(
            f"cannot use {f'the kubeconfig {path}' if path else 'in-cluster credentials'}: {error}"
        ) from error
    # aiohttp would look for a proxy and a .netrc in two threads on every call, which doubles a call's cost.
    found.client_session_kwargs = {"trust_env": False}
    if not found.proxy and not urllib.request.proxy_bypass(urlsplit(found.host).netloc):
        found.proxy = urllib.request.getproxies().get(urlsplit(found.host).scheme)
    return found
