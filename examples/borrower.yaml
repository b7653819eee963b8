# Best-effort work that runs on lent capacity, and is evicted when that is taken back. It needs the chart value
# colocation.enabled=true, and a node labelled dibs.dev/colocation=true that has room to lend.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcode
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: {app: transcode}
  template:
    metadata:
      labels: {app: transcode}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            limits:
              dibs.dev/batch-cpu: 500  # millicores
              dibs.dev/batch-memory: 256Mi
