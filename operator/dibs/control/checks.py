"""Whether the cluster suits dibs. Everything here is a read or a dry run."""

from dataclasses import replace

from dibs.api import names
from dibs.api.names import Json, Role
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.control import manifests
from dibs.control.settings import Settings
from dibs.model import amounts
from dibs.model.reservations import NOTHING
from dibs.model.state import State
from dibs.scheduling.steps import Create

TRIAL = replace(NOTHING, uid="trial", name="dibs-trial")
SIZE = amounts.parse({"cpu": "1", "memory": "1Gi"})


class Checks:
    """Each returns a complaint, or nothing."""

    def __init__(self, client: Client, state: State, settings: Settings) -> None:
        self._client = client
        self._state = state
        self._settings = settings

    async def crd(self) -> str:
        name = f"reservations.{names.GROUP}"
        try:
            crd = await self._client.get(kinds.CRDS.path(name=name))
        except ApiError as error:
            return f"cannot read the CRD {name}: {error}"
        (schema,) = (
            v["schema"]["openAPIV3Schema"] for v in crd["spec"]["versions"] if v["name"] == names.VERSION
        )
        if "shortfall" not in schema.get("properties", {}).get("status", {}).get("properties", {}):
            return (
                f"the CRD {name} is not dibs's. If Koordinator runs here, dibs cannot run beside it; "
                "if not, apply crds/. Until then dibs leaves all reservations alone"
            )
        return ""

    async def pods(self) -> str:
        for role in (Role.HOLD, Role.BRIDGE):
            step = Create(role, TRIAL, "", SIZE, TRIAL, node="dibs-trial")
            try:
                made = await self._try(step)
            except ApiError as error:
                return f"the cluster refuses a {role}, so nothing can be reserved or handed over: {error}"
            if damage := manifests.damage(step, made, self._settings):
                return damage
        return ""

    async def webhook(self) -> str:
        """A webhook that fails open fails in silence, so send a pod through it and look for its mark."""
        marked = replace(TRIAL, labels={names.PROBE: "true"})
        try:
            made = await self._try(Create(Role.HOLD, TRIAL, "", SIZE, marked, node="dibs-trial"))
        except ApiError as error:
            return f"cannot test the webhook: {error}"
        return (
            ""
            if names.PROBE in made["metadata"]["annotations"]
            else "the API server cannot reach the webhook"
        )

    async def _try(self, step: Create) -> Json:
        manifest = manifests.pod(step, self._state, self._settings)
        return await self._client.create(
            kinds.PODS.path(self._settings.holds_namespace), manifest, dryRun="All"
        )
