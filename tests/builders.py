"""Manifests as a user would apply them, for the decision tests and the end-to-end tests alike."""

from typing import Any

Manifest = dict[str, Any]

IMAGE = "registry.k8s.io/pause:3.10"


def _metadata(**fields: Any) -> Manifest:
    return {key: value for key, value in fields.items() if value}


def _pod_spec(requests: dict[str, Any] | None) -> Manifest:
    container: Manifest = {"name": "main", "image": IMAGE}
    amounts = {name: str(value) for name, value in ({"cpu": 1} if requests is None else requests).items()}
    if amounts:
        container["resources"] = {"requests": amounts, "limits": dict(amounts)}
    return {"containers": [container]}


def pod(name, requests=None, *, labels=None, annotations=None, namespace="default", **spec) -> Manifest:
    """A pod of one container. It asks for 1 CPU unless told otherwise; `{}` asks for nothing."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(name=name, namespace=namespace, labels=labels, annotations=annotations),
        "spec": _pod_spec(requests) | spec,
    }


def owner(
    name, requests=None, *, app="app", labels=None, annotations=None, namespace="default", **spec
) -> Manifest:
    """A pod that dibs schedules, and that owns the reservations of the same `app`."""
    return pod(
        name,
        requests,
        labels={"app": app} | (labels or {}),
        annotations=annotations,
        namespace=namespace,
        **{"schedulerName": "dibs"} | spec,
    )


def room_borrower(name, requests=None, *, grace=5, labels=None, **fields) -> Manifest:
    """A pod that may borrow reserved room."""
    labels = {"dibs.dev/borrow": "true"} | (labels or {})
    return pod(name, requests, labels=labels, terminationGracePeriodSeconds=grace, **fields)


def borrower(name, millicores=1000, mebibytes=256, *, domain="dibs.dev/batch-", **fields) -> Manifest:
    return pod(name, {f"{domain}cpu": millicores, f"{domain}memory": f"{mebibytes}Mi"}, **fields)


def reservation(
    name,
    requests=None,
    *,
    app="app",
    labels=None,
    annotations=None,
    template=None,
    template_metadata=None,
    **spec,
) -> Manifest:
    """A reservation for the pods of `app`. The keys of `template` go into the template's pod spec."""
    pod_template = {"spec": _pod_spec(requests) | (template or {})}
    if template_metadata:
        pod_template["metadata"] = template_metadata
    return {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": _metadata(name=name, labels=labels, annotations=annotations),
        "spec": {"template": pod_template, "owners": [{"labelSelector": {"matchLabels": {"app": app}}}]}
        | spec,
    }


def task(name="work", replicas=1, requests=None, *, app=None, template=None, **fields) -> Manifest:
    owners = {"owners": [{"labelSelector": {"matchLabels": {"app": app}}}]} if app else {}
    pod_template = {"spec": _pod_spec(requests) | (template or {})}
    return {"name": name, "replicas": replicas, "template": pod_template} | owners | fields


def reservation_set(name, *tasks, app="app", labels=None, **spec) -> Manifest:
    return {
        "apiVersion": "dibs.dev/v1alpha1",
        "kind": "ReservationSet",
        "metadata": _metadata(name=name, labels=labels),
        "spec": {"tasks": [*tasks] or [task()], "owners": [{"labelSelector": {"matchLabels": {"app": app}}}]}
        | spec,
    }


def booking(name, *tasks, namespace="default", annotations=None, **spec) -> Manifest:
    return {
        "apiVersion": "dibs.dev/v1alpha1",
        "kind": "Booking",
        "metadata": _metadata(name=name, namespace=namespace, annotations=annotations),
        "spec": {"tasks": [*tasks] or [task()]} | spec,
    }


def queue(name, limit=None, **spec) -> Manifest:
    return {
        "apiVersion": "dibs.dev/v1alpha1",
        "kind": "ReservationQueue",
        "metadata": {"name": name},
        "spec": ({"limit": limit} if limit else {}) | spec,
    }


def workload(kind, name, like, replicas=1) -> Manifest:
    """A Deployment, StatefulSet or Job whose pods are like this one."""
    metadata = {key: like["metadata"][key] for key in ("labels", "annotations") if key in like["metadata"]}
    spec = {"template": {"metadata": metadata, "spec": like["spec"]}}
    if kind == "Job":
        spec["template"]["spec"] = like["spec"] | {"restartPolicy": "Never"}
        spec |= {"parallelism": replicas, "completions": replicas}
    else:
        spec |= {"replicas": replicas, "selector": {"matchLabels": metadata["labels"]}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": like["metadata"]["namespace"]},
        "spec": spec,
    }


GPU_CLASS = "gpu.example.com"


def device_request(count=1, *selectors, name="gpu", device_class=GPU_CLASS, **exactly) -> Manifest:
    stated = {"selectors": [{"cel": {"expression": each}} for each in selectors]} if selectors else {}
    return {"name": name, "exactly": {"deviceClassName": device_class, "count": count, **stated, **exactly}}


def first_available(*alternatives, name="gpu") -> Manifest:
    """A request for one of these, each as `device_request` makes it."""
    return {"name": name, "firstAvailable": [{"name": a["name"], **a["exactly"]} for a in alternatives]}


def taint_rule(name, effect="NoSchedule", **selector) -> Manifest:
    """Its taint has the key example.com/NAME."""
    return {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": name},
        "spec": {"deviceSelector": selector, "taint": {"key": f"example.com/{name}", "effect": effect}},
    }


def resource_claim(name, *requests, namespace="default", **devices) -> Manifest:
    """For one GPU, unless told otherwise."""
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"devices": {"requests": [*requests] or [device_request()], **devices}},
    }


def claim_template(name, *requests, **fields) -> Manifest:
    claim = resource_claim(name, *requests, **fields)
    return claim | {"kind": "ResourceClaimTemplate", "spec": {"spec": claim["spec"]}}


def claiming(*templates, shared=None) -> Manifest:
    """For a pod's spec: a claim from each of these templates, and the one that is `shared` by name."""
    claims = [{"name": f"c{number}", "resourceClaimTemplateName": n} for number, n in enumerate(templates)]
    return {"resourceClaims": claims + ([{"name": "shared", "resourceClaimName": shared}] if shared else [])}
