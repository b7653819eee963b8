"""How Kueue changes a Workload's status. Each function edits the object that it is given."""

import time
from datetime import UTC, datetime

from tests.harness.facts import condition


def stamp(seconds=None):
    return datetime.fromtimestamp(seconds or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def holds(obj, kind):
    return condition(obj, kind).get("status") == "True"


def say(obj, kind, true, reason, message=""):
    old, status = condition(obj, kind), str(true)
    since = old["lastTransitionTime"] if old.get("status") == status else stamp()
    new = {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since}
    if old:
        old.update(new)
    else:
        obj.setdefault("status", {}).setdefault("conditions", []).append(new)


def checks(workload, state=None):
    return [each for each in workload["status"].get("admissionChecks", []) if state in (None, each["state"])]


def has_quota(workload):
    return holds(workload, "QuotaReserved") and not holds(workload, "Finished")


def waits_for_quota(workload):
    resting = condition(workload, "Requeued").get("status") == "False"
    over = holds(workload, "Finished") or not workload["spec"]["active"]
    return not (holds(workload, "QuotaReserved") or resting or over)


def place_in_queue(workload):
    """A Retry sends a Workload to the back of those that have its priority."""
    evicted = condition(workload, "Evicted")
    retried = holds(workload, "Evicted") and evicted["reason"] == "AdmissionCheck"
    since = evicted["lastTransitionTime"] if retried else workload["metadata"]["creationTimestamp"]
    return -workload["spec"]["priority"], since


def list_checks(workload, names):
    known = {each["name"]: each for each in checks(workload)}
    fresh = {"state": "Pending", "message": "", "lastTransitionTime": stamp()}
    if known.keys() != set(names):
        workload["status"]["admissionChecks"] = [known.get(name, {"name": name, **fresh}) for name in names]


def reserve(workload, admission):
    workload["status"]["admission"] = admission
    say(workload, "QuotaReserved", True, "QuotaReserved")
    if holds(workload, "Evicted"):
        say(workload, "Evicted", False, "QuotaReserved")


def evict(workload, reason, message=""):
    """The quota stays reserved until the pods have stopped. A check that is Pending stays as it is."""
    say(workload, "Evicted", True, reason, message)
    for check in checks(workload):
        if (state := check["state"]) != "Pending":
            retries = check.pop("retryCount", 0)
            check.pop("podSetUpdates", None)
            check.update(state="Pending", message=f"It was {state}", lastTransitionTime=stamp())
            check.update({"retryCount": retries + 1} if state == "Retry" else {})


def release(workload):
    reason = condition(workload, "Evicted")["reason"]
    del workload["status"]["admission"]
    say(workload, "QuotaReserved", False, "Pending")
    say(workload, "Admitted", False, "NoReservation")
    say(workload, "Requeued", reason == "Preempted", reason)


def follow_checks(workload):
    """One step. The time of a requeue is only ever put off."""
    status = workload["status"]
    for check in checks(workload, "Retry"):
        since = datetime.fromisoformat(check["lastTransitionTime"]).timestamp()
        due = stamp(since + check.get("requeueAfterSeconds", 0))
        if due > max(stamp(), status.get("requeueState", {}).get("requeueAt", "")):
            status["requeueState"] = {"requeueAt": due}
    if not workload["spec"]["active"]:
        status.pop("requeueState", None)
        if not holds(workload, "Evicted"):
            evict(workload, "Deactivated")
    elif status.get("requeueState", {}).get("requeueAt", "") > stamp():
        return  # Even before it has evicted the Workload, which so keeps its quota.
    elif not holds(workload, "QuotaReserved"):
        if condition(workload, "Requeued").get("status") == "False":
            status.pop("requeueState", None)
            say(workload, "Requeued", True, "BackoffFinished")
    elif not holds(workload, "Evicted"):
        if retries := checks(workload, "Retry"):
            evict(workload, "AdmissionCheck", "; ".join(each["message"] for each in retries))
        elif checks(workload) == checks(workload, "Ready"):
            say(workload, "Admitted", True, "Admitted")
