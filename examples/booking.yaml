# Books 16 GPUs for the pods of one namespace, each Tuesday from 09:00 to 17:00 in Berlin.
# A pod with the label `dibs.dev/booking: weekly-training` waits for the next window, and runs in it.
# `kubectl get bookings` shows the answer. An administrator makes the queue; the team makes the Booking.
apiVersion: dibs.dev/v1alpha1
kind: ReservationQueue
metadata:
  name: default-team
spec:
  namespaces: [default]
  limit: {nvidia.com/gpu: 16}
  maxDuration: 24h
---
apiVersion: dibs.dev/v1alpha1
kind: Booking
metadata:
  name: weekly-training
  namespace: default
spec:
  schedule:
    cron: "0 9 * * tue"  # For one window, write startsAt: "2027-03-02T09:00:00+01:00" and no timeZone.
    timeZone: Europe/Berlin
    duration: 8h
    leadTime: 15m
    atEnd: Evict
  idleTimeout: 1h
  allocateOnce: false  # Pods come and go for the whole window.
  tasks:
    - name: workers
      replicas: 2
      template:
        spec:
          containers:
            - resources:
                requests: {nvidia.com/gpu: 8}  # Their share of the node's CPU and memory comes with them.
