"""One role of a workload, and the refusal for a workload whose roles cannot be told."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dibs.api import Json, names
from dibs.cli.errors import Failure
from dibs.model import amounts

GPU = "nvidia.com/gpu"
# In a patch, these lists are merged by name. Any other is replaced.
MERGED_LISTS = ("replicatedJobs", "containers", "initContainers", "volumes")
# The containers that KubeRay and Knative put beside the workload's own.
HELPERS = ("autoscaler", "collector", "ray-job-submitter", "queue-proxy")


class Template(NamedTuple):
    name: str  # a DNS label, which no other template of the workload has
    metadata: Json
    spec: Json
    pods: int = 1  # how many run at once
    claims: tuple[Json, ...] = ()  # volumeClaimTemplates
    selector: Json | None = None  # tells its pods from the workload's others
    added_labels: Json | None = None  # by the controller
    notes: tuple[str, ...] = ()  # for the user
    is_admitted: bool = False  # whether its containers are those of a pod that exists

    @classmethod
    def of(cls, name: str, raw: Json, pods: int = 1) -> "Template":
        """From a PodTemplateSpec."""
        if not raw["spec"]["containers"]:
            raise ValueError(f"the template of {name} has no containers")
        return cls(name, raw.get("metadata") or {}, raw["spec"], pods)

    @property
    def labels(self) -> Json:
        return {**(self.metadata.get("labels") or {}), **(self.added_labels or {})}

    @property
    def requests(self) -> amounts.Amounts:
        """Without a RuntimeClass's overhead, which the operator adds itself."""
        return amounts.requested({**self.spec, "overhead": None})

    @property
    def incidental(self) -> set[str]:
        """The resources that it requests only for init containers, or for a controller's helpers."""
        own = [each for each in self.spec["containers"] if each.get("name") not in HELPERS]
        mine = self.stating(containers=own, overhead=None)
        return {*amounts.only_at_start(mine.spec), *(self.requests.keys() - mine.requests.keys())}

    def labelled(self, labels: Json) -> "Template":
        return self._replace(added_labels={**(self.added_labels or {}), **labels})

    def known_by(self, labels: Json) -> "Template":
        """With labels that the controller adds, and that tell its pods from the others."""
        selector = self.selector or {}
        selector = {**selector, "matchLabels": {**selector.get("matchLabels", {}), **labels}}
        return self.labelled(labels)._replace(selector=selector)

    def stating(self, **fields: object) -> "Template":
        return self._replace(spec={**self.spec, **fields})

    def adding(self, field: str, *entries: Json) -> "Template":
        """With more entries in a list of its spec."""
        return self.stating(**{field: [*(self.spec.get(field) or ()), *entries]}) if entries else self

    def noting(self, note: str) -> "Template":
        return self._replace(notes=(*self.notes, note))


def container(name: str, resources: Json) -> Json:
    """One that a controller adds. A dry run needs an image, though it pulls none."""
    return {"name": name, "image": "registry.k8s.io/pause:3.10", "resources": resources}


def merged(old: Any, patch: Any, field: str = "") -> Any:
    """A strategic merge patch, as far as it bears on a template."""
    if isinstance(old, dict) and isinstance(patch, dict):
        return old | {key: merged(old.get(key), value, key) for key, value in patch.items()}
    if old and field in MERGED_LISTS:
        by_name = {each["name"]: each for each in old}
        for each in patch:
            by_name[each["name"]] = merged(by_name.get(each["name"]), each)
        return list(by_name.values())
    return patch


def scheduler_of(pod: Json) -> str:
    """A pod that dibs's webhook has routed was meant for kube-scheduler."""
    is_routed = names.ROUTED in (pod["metadata"].get("labels") or {})
    return (not is_routed and pod["spec"].get("schedulerName")) or names.DEFAULT_SCHEDULER


class Unknown(Failure):
    """dibs cannot hold room that this workload is sure to use. `like` is what is known of its pods."""

    def __init__(self, cause: str, like: Sequence[Template] = (), first: str = "") -> None:
        advice = f"{first}, or book" if first else "Book"
        super().__init__(f"{cause}. {advice} by amount: kubectl dibs book {_amount(like)} --for LENGTH")
        self.cause = cause


class OtherScheduler(Unknown):
    def __init__(self, cause: str, like: Sequence[Template]) -> None:
        without = (
            "only pods that go to kube-scheduler or to dibs can use held room, even room booked by amount"
        )
        super().__init__(
            f"{cause}, and {without}",
            like,
            "First change it to run without that scheduler. Only then try again",
        )


def _amount(like: Sequence[Template]) -> str:
    """A part for each pod with devices, or else for each pod, as large as the largest."""
    counted = [each for each in like if any("/" in name for name in amounts.resources(each.requests))] or like
    pods = sum(each.pods for each in counted)
    largest: amounts.Amounts = {}
    for each in counted:
        largest = amounts.max_each(largest, each.requests)
    if not (whole := amounts.render(amounts.times(largest, pods))):
        return "--gpus TOTAL --nodes PODS"
    flags = (
        f"--gpus {value}" if name == GPU else f"--resource {name}={value}" for name, value in whole.items()
    )
    return f"{' '.join(sorted(flags))} --nodes {pods}"
