# Holds four slots each night from 01:45 to 04:00 in Berlin, for pods labelled app: nightly.
apiVersion: dibs.dev/v1alpha1
kind: ReservationSet
metadata:
  name: nightly
spec:
  schedule:
    cron: "0 2 * * *"
    timeZone: Europe/Berlin
    duration: 2h
    leadTime: 15m
  owners:
    - object: {namespace: default}
      labelSelector:
        matchLabels: {app: nightly}
  tasks:
    - name: batch
      replicas: 4
      template:
        spec:
          containers:
            - resources:
                requests: {cpu: 2, memory: 4Gi}
