{{- if .Values.crds.install }}
# Generated from operator/dibs/api by `./dev generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: standings.dibs.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: dibs.dev
  scope: Namespaced
  names:
    kind: Standing
    listKind: StandingList
    singular: standing
    plural: standings
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Queue
      type: string
      jsonPath: .limits.queue
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Message
      type: string
      jsonPath: .limits.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A Standing shows a team its own limits and usage. dibs keeps one, named dibs, in
          each namespace that a queue lists or that has usage. It is only a copy: dibs undoes any edit,
          and makes it again.'
        properties:
          apiVersion:
            type: string
            description: dibs.dev/v1alpha1
          kind:
            type: string
            description: Standing
          metadata:
            type: object
          limits:
            description: What the namespace may book.
            properties:
              queue:
                type: string
                description: The ReservationQueue that lists the namespace.
              message:
                type: string
                description: Why the namespace cannot book, if it cannot.
              amounts:
                items:
                  description: The limit that one queue sets on one resource.
                  properties:
                    queue:
                      description: The namespace's queue, or an ancestor of it, whose limit the namespace
                        shares with other queues.
                      type: string
                    resource:
                      description: The name of the resource. `pods` counts reservations.
                      type: string
                    limit:
                      description: The most that the queue and its descendants may reserve.
                      type: string
                    admitted:
                      description: How much of the limit is taken now. Windows that have not begun take
                        none.
                      type: string
                  required:
                  - queue
                  - resource
                  - limit
                  - admitted
                  type: object
                type: array
                description: The limits on resources, those of the namespace's own queue first.
              maxDurationSeconds:
                type: integer
                description: The longest window that is confirmed.
              maxAdvanceSeconds:
                type: integer
                description: How far ahead a window may start to be confirmed.
              maxPriority:
                type: integer
                description: The highest priority at which reservations wait, ask or preempt.
              atEnd:
                type: string
                description: Evict if a queue requires that owners are evicted at the end of their window.
                enum:
                - Evict
              evict:
                enum:
                - Never
                - Later
                - Any
                type: string
                description: Whom dibs may evict for a window of this namespace, as in a ReservationQueue.
              reclaimWithinSeconds:
                type: integer
                description: 'If the queue lends idle room: the longest that an owner waits to get it
                  back.'
            type: object
          usage:
            description: What the namespace has reserved and used.
            properties:
              records:
                description: Its rows of the accounting records of the last 90 days, as JSON. `dibs report`
                  adds them up.
                type: string
            required:
            - records
            type: object
        required:
        - limits
        - usage
        type: object
{{- end }}
