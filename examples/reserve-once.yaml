# Keeps 2 CPUs and 4Gi for an hour. The first pod labelled app=report takes them, and that ends it.
# Apply this, then owner-pod.yaml.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: report
spec:
  ttl: 1h
  owners:
    - object: {namespace: default}
      labelSelector:
        matchLabels: {app: report}
  template:
    spec:
      containers:
        - resources:
            requests: {cpu: 2, memory: 4Gi}
