"""Whether the cluster suits dibs. Everything here is a read or a dry run."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from dibs.api import Json, Purpose, Role, names
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.control.settings import Settings
from dibs.control.writers import placeholder_spec
from dibs.model import Cache, amounts
from dibs.model.reservations import BLANK_POD
from dibs.scheduling.actions import Create

CRD = f"reservations.{names.GROUP}"
NEWEST_FIELDS = {CRD: "heldUntil", f"reservationsets.{names.OWN_GROUP}": "confirmedUntil"}
TRIAL = replace(BLANK_POD, uid="trial", name="dibs-trial")
ASK = Create(Role.ASK, TRIAL, "", {}, TRIAL, priority=0)
TRIAL_RESOURCE = "dibs.dev/trial"
HOLD = Create(Role.HOLD, TRIAL, "", {}, TRIAL, node="dibs-trial")
BRIDGE = replace(HOLD, role=Role.BRIDGE, purpose=Purpose.SWAP)
# A ResourceQuota or a LimitRange may refuse one size and admit another.
SIZES = [
    amounts.parse(size) for size in ({"cpu": "1", "memory": "1Gi"}, {"cpu": "250m", "memory": "256Mi"}, {})
]


class Refused(Exception):
    """The API server turns a trial pod down at every size."""


def is_own(crd: Json) -> bool:
    """Whether the Reservation CRD is dibs's. Koordinator's has the same name."""
    return _has_status(crd, "shortfall")


def is_outdated(crd: Json) -> bool:
    """The API server would prune the newest field from each status, and dibs would write it for ever."""
    return not _has_status(crd, NEWEST_FIELDS[crd["metadata"]["name"]])


def _has_status(crd: Json, field: str) -> bool:
    schemas = (v["schema"]["openAPIV3Schema"] for v in crd["spec"]["versions"] if v["name"] == names.VERSION)
    return any(field in s.get("properties", {}).get("status", {}).get("properties", {}) for s in schemas)


class Checks:
    """A check returns "" for a pass, the cause of a failure, or None if it cannot tell."""

    def __init__(
        self, client: Client, cache: Cache, settings: Settings, adapt: Callable[[Json], Json] = dict
    ) -> None:
        """`adapt` has the last word on each trial pod's manifest."""
        self._client = client
        self._cache = cache
        self._settings = settings
        self._adapt = adapt

    async def crd(self) -> str | None:
        for name in NEWEST_FIELDS:
            try:
                crd = await self._client.get(kinds.CRDS.path(name=name))
            except ApiError as error:
                return None if error.transient else f"cannot read the CRD {name}: {error}"
            if name == CRD and not is_own(crd):
                return (
                    f"the CRD {CRD} is not dibs's. If Koordinator runs here, dibs cannot run beside it; "
                    "if not, apply crds/. Until then dibs leaves all reservations alone"
                )
            if is_outdated(crd):
                return (
                    f"the CRD {name} is outdated: apply crds/. Until then dibs leaves all reservations alone"
                )
        return ""

    async def pods(self) -> str | None:
        outcome: str | None = ""
        for action in (HOLD, BRIDGE, ASK):
            try:
                if mutation := placeholder_spec.mutation(*await self.dry_run(action), self._settings):
                    return mutation
            except Refused as error:
                what = "an ask" if action is ASK else f"a {action.role}"
                return f"the cluster refuses {what}, so nothing can be reserved or handed over: {error}"
            except ApiError:
                outcome = None
        return outcome

    async def webhook(self) -> str | None:
        """A webhook that fails open fails in silence, so send a pod through it and look for its mark."""
        try:
            _, made = await self.dry_run(ASK, {names.PROBE: "true"})
        except (Refused, ApiError):
            return None
        reached = names.PROBE in made["metadata"].get("annotations", ())
        return "" if reached else "the API server cannot reach the webhook"

    async def tolerates_extended(self) -> bool:
        """Whether a pod is given tolerations for its extended resources. GKE, EKS and AKS all do that."""
        try:
            _, made = await self.dry_run(replace(ASK, requests={TRIAL_RESOURCE: amounts.ONE}))
        except (Refused, ApiError):
            return True
        return any(each.get("key") == TRIAL_RESOURCE for each in made["spec"].get("tolerations") or ())

    async def dry_run(self, action: Create, labels: dict[str, str] | None = None) -> tuple[Create, Json]:
        """The action at the first size that is admitted, and its pod. An `ApiError` decides nothing."""
        namespace, causes = self._settings.holds_namespace, []
        for size in SIZES:
            sized = replace(action, requests={**size, **action.requests})
            manifest = placeholder_spec.pod(sized, self._cache, self._settings)
            manifest["metadata"]["labels"].update(labels or {})
            try:
                return sized, await self._client.create(
                    kinds.PODS.path(namespace), self._adapt(manifest), dryRun="All"
                )
            except ApiError as error:
                if error.ambiguous:  # If etcd is the cause, this read fails too.
                    await self._client.find(kinds.PODS.path(namespace, sized.name))
                elif not error.refused:
                    raise
                causes.append(str(error))
        # A cause that has nothing to do with the size is the one that repeats.
        raise Refused(statistics.mode(causes))
