"""The steps that tests beside Kueue are written in. They use only the API, so they suit Kueue itself too."""

from tests.harness.facts import condition
from tests.harness.kueue import api, manifests, status
from tests.harness.waiting import until

# A Workload that dibs has turned away comes back after 10 s, and then after 20 s.
SECONDS = 45


class Kueue:
    def __init__(self, kube):
        self.kube = kube

    def set_up(self, queue, flavors, *namespaces):
        """The ClusterQueue becomes Active only once dibs has said that of its check."""
        name = queue["metadata"]["name"]
        local = [manifests.local_queue(namespace, name) for namespace in namespaces]
        for each in (manifests.admission_check(), manifests.topology(), *flavors, queue, *local):
            self.kube.create(each)
        until(
            lambda: status.holds(self.kube.get("ClusterQueue", name), "Active"),
            lambda: f"{name} is Active: {self.kube.list('AdmissionCheck')}",
            SECONDS,
        )

    def workload(self, namespace, owner):
        listed = self.kube.api.call("GET", api.path("Workload", namespace=namespace))["items"]
        mine = (each for each in listed if each["metadata"]["ownerReferences"][0]["name"] == owner)
        return {"status": {}} | next(mine, {})

    def until(self, namespace, owner, check, what):
        __tracebackhide__ = True
        return until(
            lambda: check(found := self.workload(namespace, owner)) and found,
            lambda: f"{owner} {what}: {self.workload(namespace, owner)['status']}",
            SECONDS,
        )

    def turned_away(self, namespace, owner):
        """Wait until the Workload has given its quota back after a Retry, and return why it had to."""
        __tracebackhide__ = True
        found = self.until(namespace, owner, gave_quota_back, "has given its quota back")
        return condition(found, "Evicted")["message"]

    def pods(self, namespace, job):
        return self.kube.list("Pod", namespace, {"job-name": job})

    def runs(self, namespace, job, count=1):
        """Wait until so many pods of the Job run, and return their names."""
        __tracebackhide__ = True

        def running():
            pods = [each for each in self.pods(namespace, job) if each["status"]["phase"] == "Running"]
            return len(pods) == count and [each["metadata"]["name"] for each in pods]

        def report():
            states = [each["status"] for each in self.pods(namespace, job)]
            return f"{count} pods of {job} run: {self.workload(namespace, job)['status']}, {states}"

        return until(running, report, SECONDS)

    def room_of(self, namespace, owner):
        """The sets that dibs has made for the Workload."""
        uid = self.workload(namespace, owner)["metadata"]["uid"]
        return self.kube.list("ReservationSet", labels={"dibs.dev/workload-uid": uid})


def gave_quota_back(workload):
    retried = (
        status.holds(workload, "Evicted") and condition(workload, "Evicted")["reason"] == "AdmissionCheck"
    )
    return retried and not status.holds(workload, "QuotaReserved")
