# Restricted admits an owner only if it fits in what is left of the reservation. The annotation narrows that
# to CPU and memory, so this pod joins with 8 widgets: 4 reserved ones, and 4 from the node's free room.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: widget-floor
  annotations:
    scheduling.koordinator.sh/reservation-restricted-options: '{"resources": ["cpu", "memory"]}'
spec:
  ttl: 0s
  allocateOnce: false
  allocatePolicy: Restricted
  owners:
    - labelSelector:
        matchLabels: {app: assembler}
  template:
    spec:
      containers:
        - resources:
            requests: {cpu: 4, memory: 8Gi, example.com/widget: 4}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: assembler
  namespace: default
spec:
  selector:
    matchLabels: {app: assembler}
  template:
    metadata:
      labels: {app: assembler}
    spec:
      schedulerName: koord-scheduler
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: 1, memory: 1Gi, example.com/widget: 8}
