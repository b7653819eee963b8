# Generated from operator/dibs/api by `./dev generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservationqueues.dibs.dev
spec:
  group: dibs.dev
  scope: Cluster
  names:
    kind: ReservationQueue
    listKind: ReservationQueueList
    singular: reservationqueue
    plural: reservationqueues
    shortNames:
    - rsvq
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parent
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Admitted
      type: string
      jsonPath: .status.usage
      priority: 0
    - name: Waiting
      type: integer
      jsonPath: .status.waiting
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Evict
      type: string
      jsonPath: .status.evict
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A ReservationQueue limits the Reservations and sets that name it in the label dibs.dev/queue,
          and the Bookings of the namespaces that it lists.
        properties:
          apiVersion:
            type: string
            description: dibs.dev/v1alpha1
          kind:
            type: string
            description: ReservationQueue
          metadata:
            type: object
          spec:
            description: The queue's place in the tree, and its rules.
            properties:
              parent:
                maxLength: 63
                type: string
                description: The queue whose limit and maxPriority also apply, and whose affinity applies
                  if this one has none.
                nullable: true
              limit:
                additionalProperties:
                  maxItems: 0
                  maxLength: 64
                  maxProperties: 0
                  minimum: 0
                  not:
                    enum:
                    - true
                    - false
                    - []
                    - {}
                  pattern: ^\+?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                type: object
                description: The most that this queue and its descendants may reserve. `pods` counts reservations.
                  CLASS.deviceclass.resource.k8s.io/devices counts DRA devices. A resource that is not
                  named has no limit.
                nullable: true
              maxPriority:
                maximum: 1000000000
                minimum: -2147483648
                type: integer
                description: The highest priority at which reservations and sets wait, ask for a node,
                  preempt or make another set give way, here and in its descendants. The API server refuses
                  a higher `priority` in a template, or in the label koordinator.sh/priority. One that
                  comes from a class, or was stored earlier, is capped. Lowering it takes nothing away
                  that is held. It does not bound the priority of owners, which a ResourceQuota can. At
                  any priority, idle room is kept against all users' pods, and preAllocation keeps new
                  pods off what it gathers.
                nullable: true
              affinity:
                description: The node groups where its reservations go. These rules add to the template's
                  own, so required anti-affinity wins even over a nodeName. By default as in the nearest
                  ancestor that has some; {} means anywhere. An edit moves nothing that is held. A Booking
                  gets a tainted control-plane node only if nodeGroupAffinity lists that node's group,
                  as required or as preferred. That holds in autoscaled queues too, but not for plain
                  Reservations and sets.
                properties:
                  nodeGroupAffinity:
                    description: The groups to use.
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        maxItems: 256
                        type: array
                        description: A rule that must hold.
                        nullable: true
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        maxItems: 256
                        type: array
                        description: A preference.
                        nullable: true
                    type: object
                    nullable: true
                  nodeGroupAntiAffinity:
                    description: The groups to keep off. The required ones win over any affinity.
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        maxItems: 256
                        type: array
                        description: A rule that must hold.
                        nullable: true
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        maxItems: 256
                        type: array
                        description: A preference.
                        nullable: true
                    type: object
                    nullable: true
                type: object
                nullable: true
              namespaces:
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                description: The namespaces whose Bookings count against this queue. A namespace may be
                  in only one queue.
                nullable: true
              maxDuration:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: The longest window that is confirmed for a Booking or scheduled set, here
                  and in its descendants. Owners may join in the lead time, so the part of that beyond
                  5m counts too. Windows of one schedule that run into each other count as one, but two
                  Bookings in a row each count alone.
                nullable: true
              maxAdvance:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: How far ahead a window may start to be confirmed, here and in its descendants.
                  A recurring schedule has only the windows that start within it, and asks for each later
                  one when its time comes. Lowering it takes nothing away. A schedule that was confirmed
                  with no maxAdvance, or by dibs 0.2, keeps all its windows until it is edited to ask
                  for more.
                nullable: true
              atEnd:
                type: string
                description: Evict requires that owners are evicted at the end of their window, here and
                  in its descendants. That holds even if their Booking is deleted or moved, and nothing
                  that asks for Keep is confirmed.
                nullable: true
                allOf:
                - enum:
                  - Keep
                  - Evict
              evict:
                type: string
                description: 'Whom dibs may evict for a window. Never: nobody. Later: pods that came after
                  the request and that a controller replaces, up to maxPriority or else priority 0. Any:
                  any pod up to maxPriority. By default as in the parent, or else Later, or Any with the
                  chart value preemption.enabled. A set with no queue has Never, or Any with that value.
                  preemptionPolicy: Never in a template or its class acts like Never. A pod counts as
                  replaced if it belongs to a ReplicaSet, ReplicationController, StatefulSet, or a Job
                  that has enough retries left in its backoffLimit. With cluster-autoscaler.kubernetes.io/safe-to-evict:
                  "true" any controller will do. With "false", or with karpenter.sh/do-not-disrupt, none
                  does.'
                nullable: true
                allOf:
                - enum:
                  - Never
                  - Later
                  - Any
              minNotice:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: 'Under evict: Any, the least notice for a pod that was there first. By default
                  the parent''s, or 10m. A set with no queue gives none.'
                nullable: true
              reclaimWithin:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: 'Lends the idle room of all that is in this queue: the longest that an owner
                  waits to get it back. 0 lends nothing. By default as in the parent. The annotation dibs.dev/reclaim-within
                  overrides it.'
                nullable: true
              autoscaled:
                description: Whether a node autoscaler backs it and its descendants. Then only limits
                  decide what is confirmed.
                type: boolean
                nullable: true
              showHolders:
                type: boolean
                description: 'Lets every team see the Bookings of this queue''s namespaces, so that it
                  can ask for a swap: their namespace, name, times, amount and GPU model. By default as
                  in the parent, or else false.'
                nullable: true
            type: object
            nullable: true
          status:
            description: How much of its limit is taken. Written by dibs.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status is about.
              conditions:
                items:
                  description: One aspect of the object's state.
                  properties:
                    type:
                      description: Which aspect, such as Ready.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    lastProbeTime:
                      format: date-time
                      type: string
                      description: When the status, reason or message last changed.
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The metadata.generation that the condition is about.
                  required:
                  - type
                  - status
                  type: object
                type: array
                description: Ready is False if a parent is missing or the parents form a cycle. Warning
                  is there only while the limit names a resource that no node has, or covers only some
                  GPUs.
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              admitted:
                additionalProperties:
                  maxItems: 0
                  maxLength: 64
                  maxProperties: 0
                  minimum: 0
                  not:
                    enum:
                    - true
                    - false
                    - []
                    - {}
                  pattern: ^\+?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                type: object
                description: What this queue and its descendants hold or are asking for, and what their
                  pods take besides.
              usage:
                type: string
                description: That and the limit in short, such as "nvidia.com/gpu 8/16".
              maxPriority:
                type: integer
                description: The lowest maxPriority of this queue and its ancestors.
              evict:
                enum:
                - Never
                - Later
                - Any
                type: string
                description: 'The spec.evict that applies: its own, an ancestor''s or the default.'
              waiting:
                type: integer
                description: How many reservations and sets of this queue wait for their turn.
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name may have 63 characters at most
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.parent
          message: cannot be the queue itself
          rule: self.?spec.?parent.orValue('') != self.metadata.name
