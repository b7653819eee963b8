"""The lab's bookings, pods and maintenance, laid out around the present."""

from datetime import datetime, timedelta

from dibs.api import names
from dibs.sandbox.api import Json
from dibs.sandbox.lab.cluster import A100, GPU, H100, MODEL_LABEL, create, wait_until
from dibs.sandbox.sandbox import Sandbox

IMAGE = "registry.k8s.io/pause:3.10"


def fill(box: Sandbox, now: datetime) -> None:
    """`now` is in the IANA zone whose days and hours the bookings keep to."""
    week = _Week(box, now)
    # dibs may not evict a pod that no controller replaces, so a booking that needs this node is tentative.
    week.run("default", "benchmark", _pod_spec(8, {"kubernetes.io/hostname": "h100-3"}))
    _begun(week)
    _recurring(week)
    _ahead(week)


def _begun(week: "_Week") -> None:
    lends = {names.RECLAIM_WITHIN: "60s"}
    running = [
        week.book("vision", "pretrain", H100, 8, week.once(day=-1, hour=9, hours=57), nodes=2, notes=lends),
        week.book("speech", "transcribe", A100, 8, week.once(day=0, hour=week.now.hour - 3, hours=20)),
        week.book("search", "notebooks", A100, 4, week.once(day=-3, hour=8, hours=130)),
    ]
    for path in running:
        wait_until(week.box, path, "Ready")
    for team, booking, model, sizes in (
        ("vision", "pretrain", H100, (8, 4)),
        ("speech", "transcribe", A100, (4, 4)),
        ("search", "notebooks", A100, (1,)),
    ):
        for number, gpus in enumerate(sizes):
            spec = _pod_spec(gpus, {MODEL_LABEL: model})
            week.run(team, f"{booking}-{number}", spec, {names.BOOKING: booking})
    # No H100 is free by now, so it runs in the idle part of pretrain.
    week.run("search", "embeddings", _pod_spec(2, {MODEL_LABEL: H100}), {names.BORROW: "true"})


def _recurring(week: "_Week") -> None:
    zone = str(week.now.tzinfo)
    week.book("search", "reindex", A100, 8, {"cron": "0 22 * * *", "timeZone": zone, "duration": "8h"})
    week.book("vision", "course", A100, 4, {"cron": "0 9 * * mon-fri", "timeZone": zone, "duration": "8h"})


def _ahead(week: "_Week") -> None:
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "finetune"}
    template = {"spec": _pod_spec(8, {MODEL_LABEL: H100}) | {"restartPolicy": "Never"}}
    body = {"metadata": {"name": "finetune"}, "spec": {"suspend": True, "template": template}}
    week.box.api.call("POST", "/apis/batch/v1/namespaces/speech/jobs", body)
    week.book("speech", "finetune", H100, 8, week.once(day=2, hour=9, hours=36), workload=job)
    week.book("speech", "evaluate", H100, 8, week.once(day=3, hour=6, hours=30), nodes=2, answer="Unknown")
    week.book("vision", "ablation", A100, 8, week.once(day=2, hour=12, hours=32))
    week.book("vision", "distill", H100, 8, week.once(day=5, hour=8, hours=40))
    downtime = {"nodeNames": ["a100-3", "a100-4"], "schedule": week.once(day=4, hour=7, hours=20)}
    wait_until(week.box, create(week.box, "MaintenanceWindow", {"name": "firmware"}, downtime), "Ready")


class _Week:
    def __init__(self, box: Sandbox, now: datetime) -> None:
        self.box, self.now = box, now

    def once(self, day: int, hour: int, hours: int) -> Json:
        """The schedule of one window, on a day that is counted from today."""
        start = self.now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=day, hours=hour)
        return {"startsAt": start.isoformat(), "duration": f"{hours}h"}

    def book(
        self,
        team: str,
        name: str,
        model: str,
        gpus_each: int,
        schedule: Json,
        *,
        nodes: int = 1,
        notes: Json | None = None,
        workload: Json | None = None,
        answer: str = "True",
    ) -> str:
        """Wait until the condition Confirmed has this answer, and return the Booking's path."""
        shape = {"nodeSelector": {MODEL_LABEL: model}, "containers": [{"resources": _resources(gpus_each)}]}
        spec = {
            "schedule": schedule | {"atEnd": "Evict"},
            "allocateOnce": False,
            "tasks": [{"name": "workers", "replicas": nodes, "template": {"spec": shape}}],
            **({"workload": workload} if workload else {}),
        }
        path = create(self.box, "Booking", {"namespace": team, "name": name, "annotations": notes}, spec)
        wait_until(self.box, path, "Confirmed", answer)
        return path

    def run(self, namespace: str, name: str, spec: Json, labels: Json | None = None) -> None:
        pods = f"/api/v1/namespaces/{namespace}/pods"
        self.box.wait_for_namespace(namespace)
        self.box.api.call("POST", pods, {"metadata": {"name": name, "labels": labels}, "spec": spec})
        wait_until(self.box, f"{pods}/{name}", "Ready")


def _resources(gpus: int) -> Json:
    return {"limits": {GPU: gpus}}


def _pod_spec(gpus: int, node_selector: Json) -> Json:
    container = {"name": "main", "image": IMAGE, "resources": _resources(gpus)}
    return {"nodeSelector": node_selector, "containers": [container]}
