"""The rules that refuse an edit to the parts of a placed template that dibs uses.

CEL reads a null field as absent, but counts it when it compares two objects. So the rules compare field by
field. They do that inside lists, because the API server can put no bound on the cost of comparing bare
values, and through dyn(), because CEL's types leave out what the schema does not type, such as quantities.
"""

from collections.abc import Callable, Iterable

from dibs.api.fields import Json, rule

# Each takes `self` or `oldSelf`, and returns a CEL expression about its template.
Reading = Callable[[str], str]

_WHEN = ("requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution")
_AFFINITY = [
    f"{kind}.{when}" for kind in ("nodeAffinity", "podAffinity", "podAntiAffinity") for when in _WHEN
]
_USUAL = ["cpu", "memory", "ephemeral-storage", "pods", "nvidia.com/gpu", "amd.com/gpu"]
_TOLERATION = ("key", "operator", "value", "effect", "tolerationSeconds")
_SPREAD = (
    "maxSkew",
    "minDomains",
    "topologyKey",
    "whenUnsatisfiable",
    "labelSelector",
    "matchLabelKeys",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
)


def _optional(root: str, path: str) -> str:
    return f"{root}.?{path.replace('.', '.?')}"


def _value(root: str, path: str, absent: str = "null") -> str:
    return f"{_optional(f'dyn({root})', path)}.orValue({absent})"


def _values(root: str, paths: Iterable[str], absent: str = "null") -> str:
    return f"[{', '.join(_value(root, path, absent) for path in paths)}]"


def _amounts(root: str, *paths: str) -> str:
    """No rule can go through a map of quantities, so nulls are passed over only among the usual resources."""
    usual = f"size({_USUAL}.filter(name, name in m)) == size(m)"
    by_name = f"{_USUAL}.map(name, m[?name].orValue(null))"
    # Both results have one shape, as CEL takes two lists for equal if it cannot compare their items.
    either = f"{usual} ? [dyn({by_name}), dyn({{}})] : [dyn([]), m]"
    return f"{_values(root, paths, '{}')}.map(m, {either})"


def _each(template: str, path: str, item: str, where: str = "true") -> str:
    """The list at `path`, with each entry `x` that meets `where` turned into `item`."""
    return f"({_optional(template, path)}.hasValue() ? {template}.{path}.map(x, {where}, {item}) : [])"


def _fields(*paths: str, absent: str = "null") -> Reading:
    return lambda template: _values(template, paths, absent)


def _items(path: str, fields: Iterable[str], where: str = "true") -> Reading:
    return lambda template: _each(template, path, _values("x", fields), where)


def _entries(path: str) -> str:
    """Whether the map at `path` has the same entries as before, apart from those that are null."""
    new, old = "self.spec.template", "oldSelf.spec.template"
    return " && ".join(
        f"(!{_optional(one, path)}.hasValue() || {one}.{path}.all(key,"
        f" [dyn({one}.{path}[key])] == [{_optional(f'dyn({other})', path)}[?key].orValue(null)]))"
        for one, other in ((new, old), (old, new))
    )


def _sidecar(kind: str) -> str:
    return f"[{_value('x', 'restartPolicy')}]" if kind == "initContainers" else "[]"


def _requests(kind: str) -> Reading:
    stated, nothing = (_amounts(each, "resources.requests", "resources.limits") for each in ("x", "{}"))
    item, where = f"[dyn({stated})] + {_sidecar(kind)}", f"[{stated}] != [{nothing}]"
    return lambda template: _each(template, f"spec.{kind}", item, where)


def _host_ports(kind: str) -> Reading:
    def read(template: str) -> str:
        on_host = f"(p.?hostPort.orValue(0) != 0 || {template}.spec.?hostNetwork.orValue(false))"
        number = "p.?hostPort.orValue(0) != 0 ? p.hostPort : p.?containerPort.orValue(0)"
        port = f"[dyn({number}), dyn(p.?hostIP.orValue('')), dyn(p.?protocol.orValue('TCP'))]"
        item = f"[dyn(x.ports.map(p, {on_host}, {port}))] + {_sidecar(kind)}"
        return _each(template, f"spec.{kind}", item, f"has(x.ports) && x.ports.exists(p, {on_host})")

    return read


def _same(*readings: Reading) -> str:
    return " && ".join(
        f"[{read('self.spec.template')}] == [{read('oldSelf.spec.template')}]" for read in readings
    )


_UNCHANGED = {
    "the requests and limits": _same(
        _requests("containers"),
        _requests("initContainers"),
        lambda template: _amounts(
            template, "spec.resources.requests", "spec.resources.limits", "spec.overhead"
        ),
    ),
    "the host ports": _same(_host_ports("containers"), _fields("spec.hostNetwork", absent="false")),
    "the host ports of init containers": _same(_host_ports("initContainers")),
    "the namespace": _same(_fields("metadata.__namespace__", absent="''")),
    "the labels": _entries("metadata.labels"),
    "nodeName": _same(_fields("spec.nodeName", absent="''")),
    "nodeSelector": _entries("spec.nodeSelector"),
    "affinity": _same(_fields(*(f"spec.affinity.{part}" for part in _AFFINITY))),
    "tolerations": _same(_items("spec.tolerations", _TOLERATION)),
    "topologySpreadConstraints": _same(_items("spec.topologySpreadConstraints", _SPREAD)),
    "runtimeClassName": _same(_fields("spec.runtimeClassName", absent="''")),
    "the priority and preemptionPolicy": _same(
        _fields("spec.priority", "spec.priorityClassName", "spec.preemptionPolicy", absent="''")
    ),
    "resourceClaims": _same(
        _items("spec.resourceClaims", ["resourceClaimTemplateName", "resourceClaimName"])
    ),
    "the volume claims": _same(
        _items(
            "spec.volumes",
            ("persistentVolumeClaim.claimName", "ephemeral.volumeClaimTemplate"),
            "has(x.persistentVolumeClaim) || dyn(x).?ephemeral.hasValue()",
        )
    ),
}

# A write that changes the status cannot change the spec, so it is spared the comparisons.
_EXEMPT = "oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status]"

FIXED_ONCE_PLACED: list[Json] = [
    rule(
        f"{_EXEMPT} || ({unchanged})",
        f"{part} cannot be changed once the reservation has a node: create a new reservation instead",
        "spec.template",
        forbidden=True,
    )
    for part, unchanged in _UNCHANGED.items()
]
