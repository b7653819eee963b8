# Research may reserve 16 GPUs, and its vision team 4 of those, never on the node group "serving".
# The set keeps three idle 1-GPU slots for that team's notebooks, and replaces each one that is taken.
apiVersion: dibs.dev/v1alpha1
kind: ReservationQueue
metadata:
  name: research
spec:
  limit: {nvidia.com/gpu: 16}
  affinity:
    nodeGroupAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [serving]
---
apiVersion: dibs.dev/v1alpha1
kind: ReservationQueue
metadata:
  name: vision
spec:
  parent: research
  limit: {nvidia.com/gpu: 4}
---
apiVersion: dibs.dev/v1alpha1
kind: ReservationSet
metadata:
  name: notebooks
  labels:
    dibs.dev/queue: vision
spec:
  ttl: 0s
  replenish: true
  minAvailable: 1
  owners:
    - labelSelector:
        matchLabels: {app: notebook}
  tasks:
    - name: gpu
      replicas: 3
      template:
        spec:
          containers:
            - resources:
                limits: {nvidia.com/gpu: 1}
