# Two reservations with priorities. `spare` gives its idle room to anything above priority 100.
# With the chart value preemption.enabled=true, `urgent` evicts pods below 1000 if it fits nowhere.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: spare
  annotations:
    dibs.dev/preemptible: "true"
spec:
  owners:
    - labelSelector:
        matchLabels: {app: notebook}
  template:
    spec:
      priority: 100
      containers:
        - resources:
            limits: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: urgent
spec:
  ttl: 30m
  owners:
    - labelSelector:
        matchLabels: {app: hotfix}
  template:
    spec:
      priority: 1000
      containers:
        - resources:
            limits: {nvidia.com/gpu: 8}
