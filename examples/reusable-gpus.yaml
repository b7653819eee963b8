# Keeps 4 GPUs for one Deployment, with no time limit. When a replica goes, its GPU is held for the next.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: inference
spec:
  ttl: 0s
  allocateOnce: false
  owners:
    - controller: {kind: Deployment, name: inference, namespace: default}
  template:
    spec:
      containers:
        - resources:
            limits: {nvidia.com/gpu: 4}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  namespace: default
spec:
  replicas: 3
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {nvidia.com/gpu: 1}
