# An owner of the reservation in reserve-once.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: default
  labels: {app: report}
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 2, memory: 4Gi}
