{{- if .Values.crds.install }}
# Generated from operator/dibs/api by `./dev generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.scheduling.koordinator.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: scheduling.koordinator.sh
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    singular: reservation
    plural: reservations
    shortNames:
    - rsv
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Node
      type: string
      jsonPath: .status.nodeName
      priority: 0
    - name: Used
      type: string
      jsonPath: .status.usage
      priority: 0
    - name: Expires
      type: string
      jsonPath: .status.expiresAt
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A Reservation keeps an amount of one node's capacity for pods that may not exist
          yet.
        properties:
          apiVersion:
            type: string
            description: scheduling.koordinator.sh/v1alpha1
          kind:
            type: string
            description: Reservation
          metadata:
            type: object
          spec:
            description: What is reserved, for whom, and until when.
            properties:
              template:
                description: The amount and its placement, written as a pod template. Fixed once the reservation
                  has a node.
                properties:
                  metadata:
                    description: How the reservation looks to the affinity and spread rules of pods.
                    properties:
                      namespace:
                        type: string
                        description: The namespace in which the template's affinity terms apply. It does
                          not limit the owners.
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                        description: Labels for affinity and spread rules to select.
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                        description: Annotations, as on a pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Amount and placement, written as for a pod. Its images and commands are
                      never run.
                    properties:
                      containers:
                        items:
                          description: The shape of a container. It needs no name or image, and is never
                            run.
                          properties:
                            resources:
                              description: What this container adds to the reserved amount.
                              properties:
                                requests:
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
                                  description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.'
                                limits:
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
                                  description: Reserved for each resource that has no request, as on a
                                    pod.
                                claims:
                                  items:
                                    description: A claim on devices from dynamic resource allocation.
                                    properties:
                                      name:
                                        type: string
                                        description: The claim's name within the pod.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 0
                                  type: array
                                  description: Not supported, like the resourceClaims that they refer
                                    to.
                              type: object
                            restartPolicy:
                              type: string
                              description: Always makes an init container a sidecar, whose requests add
                                to those of the containers.
                            ports:
                              items:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: object
                              type: array
                              description: The container's ports. Only host ports matter to a reservation.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        description: Containers whose requests add up to the reserved amount. They need
                          no name or image.
                      initContainers:
                        items:
                          description: The shape of a container. It needs no name or image, and is never
                            run.
                          properties:
                            resources:
                              description: What this container adds to the reserved amount.
                              properties:
                                requests:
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
                                  description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.'
                                limits:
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
                                  description: Reserved for each resource that has no request, as on a
                                    pod.
                                claims:
                                  items:
                                    description: A claim on devices from dynamic resource allocation.
                                    properties:
                                      name:
                                        type: string
                                        description: The claim's name within the pod.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 0
                                  type: array
                                  description: Not supported, like the resourceClaims that they refer
                                    to.
                              type: object
                            restartPolicy:
                              type: string
                              description: Always makes an init container a sidecar, whose requests add
                                to those of the containers.
                            ports:
                              items:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                type: object
                              type: array
                              description: The container's ports. Only host ports matter to a reservation.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        description: Init containers and sidecars, counted as Kubernetes counts them for
                          a pod.
                      resources:
                        description: Pod-level amounts, which take the place of the containers' sum.
                        properties:
                          requests:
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
                            description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.'
                          limits:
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
                            description: Reserved for each resource that has no request, as on a pod.
                          claims:
                            items:
                              description: A claim on devices from dynamic resource allocation.
                              properties:
                                name:
                                  type: string
                                  description: The claim's name within the pod.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 0
                            type: array
                            description: Not supported, like the resourceClaims that they refer to.
                        type: object
                      overhead:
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
                        description: Amounts reserved on top of the requests.
                      nodeName:
                        type: string
                        description: The only node that the reservation may use. It must still fit there.
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                        description: Labels that the node must have.
                      affinity:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                        description: Node affinity, pod affinity and pod anti-affinity, as on a pod.
                      tolerations:
                        items:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                        description: The node taints that the reservation tolerates, as on a pod.
                      topologySpreadConstraints:
                        items:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                        description: How reservations spread over the cluster, as on a pod.
                      hostNetwork:
                        type: boolean
                        description: As on a pod, true makes every container port a host port.
                      runtimeClassName:
                        type: string
                        description: The RuntimeClass of the pods that the reservation is for.
                      volumes:
                        items:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                        description: The volumes of the pods that the reservation is for. None is ever
                          mounted.
                      priority:
                        maximum: 1000000000
                        minimum: -2147483648
                        type: integer
                        description: The priority with which the reservation waits for a node; 0 if neither
                          this nor a class is given.
                      priorityClassName:
                        maxLength: 253
                        type: string
                        description: The PriorityClass with which the reservation waits for a node. It
                          may not be a system-* class.
                        x-kubernetes-validations:
                        - message: a reservation may not use a system-* priority class
                          rule: '!self.startsWith(''system-'')'
                      preemptionPolicy:
                        enum:
                        - Never
                        - PreemptLowerPriority
                        type: string
                        description: Never keeps the reservation from evicting pods, even where dibs is
                          set up to allow that.
                      schedulerName:
                        type: string
                        description: Accepted so that Koordinator manifests apply. The cluster's default
                          scheduler places reservations.
                      resourceClaims:
                        items:
                          description: A claim on devices from dynamic resource allocation.
                          properties:
                            name:
                              type: string
                              description: The claim's name within the pod.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        description: 'Not supported: devices from dynamic resource allocation cannot be
                          reserved.'
                        x-kubernetes-validations:
                        - message: 'dibs cannot reserve resource claims: request an extended resource'
                          rule: size(self) == 0
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              owners:
                description: 'Who may use the reservation: any pod that matches one of these entries.
                  From 1 to 256 entries.'
                items:
                  description: Pods that match every part given here. At least one part is needed.
                  minProperties: 1
                  properties:
                    object:
                      description: Matches pods by namespace, name or uid. A field that is absent or empty
                        matches anything.
                      properties:
                        namespace:
                          type: string
                          description: The pod's namespace.
                        name:
                          type: string
                          description: The pod's name.
                        uid:
                          type: string
                          description: The pod's uid.
                        apiVersion:
                          type: string
                          description: The pod's API version, v1.
                        kind:
                          type: string
                          description: 'Not compared: the object is always a pod.'
                        resourceVersion:
                          type: string
                          description: Not compared.
                        fieldPath:
                          type: string
                          description: Not compared.
                      type: object
                    controller:
                      description: Matches the pods of a controller; kind and name suffice. An absent
                        or empty field matches anything.
                      minProperties: 1
                      properties:
                        kind:
                          type: string
                          description: The controller's kind, such as Job or StatefulSet.
                        name:
                          type: string
                          description: The controller's name.
                        namespace:
                          type: string
                          description: The namespace of the controller and its pods.
                        uid:
                          type: string
                          description: The controller's uid.
                        apiVersion:
                          type: string
                          description: The controller's API version, such as batch/v1.
                        controller:
                          type: boolean
                          description: If given, the pod's owner reference must have the same value.
                        blockOwnerDeletion:
                          type: boolean
                          description: Not compared.
                      type: object
                    labelSelector:
                      description: Matches pods by label, in all namespaces unless object.namespace is
                        given too. {} matches every pod.
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                          description: Labels that the pod must have, with these values.
                        matchExpressions:
                          items:
                            description: A condition on one label.
                            properties:
                              key:
                                description: The label's name.
                                minLength: 1
                                type: string
                              operator:
                                description: How the label is compared with the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                                description: At least one for In and NotIn; none for Exists and DoesNotExist.
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .values
                              message: In and NotIn need at least one value; Exists and DoesNotExist take
                                none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                > 0)
                          maxItems: 64
                          type: array
                          description: Conditions that must all hold. At most 64.
                      type: object
                  type: object
                maxItems: 256
                minItems: 1
                type: array
              ttl:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write hours, minutes and seconds, such as
                    90s, 1h30m, or 168h for 7 days'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\\
                    .[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h))+)$') && duration(self) >= duration('0s')"
                description: How long the reservation lasts from its creation, such as 90s, 1h30m or 168h;
                  0 sets no limit. With neither ttl nor expires, it lasts 24h.
              expires:
                format: date-time
                type: string
                description: When the reservation ends, such as 2030-01-31T18:00:00+01:00. With a ttl
                  too, the earlier applies.
              allocateOnce:
                default: true
                description: If true, the first owner to be bound ends the reservation, and the rest is
                  freed. If false, owners come and go, and the share of one that leaves is held again.
                type: boolean
              allocatePolicy:
                enum:
                - Aligned
                - Restricted
                type: string
                description: Aligned, like no policy, lets an owner take what the reservation lacks from
                  the node's free room. Restricted admits only owners that fit in what is left of the
                  reservation.
              unschedulable:
                description: If true, no new owner joins. The capacity stays held.
                type: boolean
              taints:
                items:
                  description: A taint on a reservation.
                  properties:
                    key:
                      description: The key that a toleration must match.
                      minLength: 1
                      type: string
                    value:
                      type: string
                      description: The value that a toleration must match.
                    effect:
                      description: NoSchedule and NoExecute keep pods from joining; PreferNoSchedule does
                        not. Nobody is evicted.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    timeAdded:
                      format: date-time
                      type: string
                      description: When the taint was added. It has no effect.
                  required:
                  - key
                  - effect
                  type: object
                type: array
                description: Taints that a pod with the reservation-affinity annotation must tolerate
                  there.
              preAllocation:
                description: Whether the reservation may take a node whose capacity is still in use.
                type: boolean
              preAllocationPolicy:
                description: How preAllocation chooses pods.
                properties:
                  mode:
                    default: Default
                    description: Default chooses among the pods that match owners. Koordinator's Cluster
                      is not supported.
                    enum:
                    - Default
                    - Cluster
                    type: string
                    x-kubernetes-validations:
                    - message: 'dibs does not support the mode Cluster: use Default'
                      rule: self != 'Cluster'
                  enableMultiple:
                    description: Whether more than one pod may be chosen.
                    type: boolean
                type: object
            required:
            - template
            - owners
            type: object
          status:
            description: Whether the capacity is held, where, and who uses it. Written by dibs.
            properties:
              phase:
                enum:
                - Pending
                - Waiting
                - Available
                - Succeeded
                - Expired
                - Failed
                type: string
                description: 'Pending: it has no node. Waiting: its node has no room yet. Available: owners
                  may use it. Succeeded: its one owner was bound. Expired: its time ran out. Failed: its
                  pinned node is gone, or its spec is unusable. The last three are final.'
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
                      description: When the condition was last written.
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  type: object
                type: array
                description: Scheduled and Ready, each with its cause. Ready is True while the capacity
                  is held.
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeName:
                type: string
                description: The node that the reservation is on.
              previousNodeName:
                type: string
                description: The node that the reservation last had, while it has none.
              nominatedNodeName:
                type: string
                description: The node on which pods of lower priority are leaving for this reservation.
              allocatable:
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
                description: The reserved amount.
              allocated:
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
                description: What the current owners request of the reserved resources.
              shortfall:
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
                description: What is reserved but not held now.
              usage:
                type: string
                description: Allocated and allocatable in short, such as "cpu 1/4, memory 2Gi/8Gi".
              currentOwners:
                items:
                  description: A pod that uses the reservation, or is about to.
                  properties:
                    namespace:
                      type: string
                      description: The pod's namespace.
                    name:
                      type: string
                      description: The pod's name.
                    uid:
                      type: string
                      description: The pod's uid.
                  type: object
                type: array
                description: The pods that use the reservation.
              nominations:
                items:
                  description: A pod that uses the reservation, or is about to.
                  properties:
                    namespace:
                      type: string
                      description: The pod's namespace.
                    name:
                      type: string
                      description: The pod's name.
                    uid:
                      type: string
                      description: The pod's uid.
                  type: object
                type: array
                description: The pods for which owners of lower priority are being evicted, in the order
                  of their claims.
              expiresAt:
                format: date-time
                type: string
                description: When the reservation expires; absent if it never does.
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.template
          message: 'cannot be changed once the reservation has a node: create a new reservation instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || ([oldSelf.spec.template.?spec] == [self.spec.template.?spec]
            && [self.spec.template.?spec] == [oldSelf.spec.template.?spec] && [self.spec.template.?metadata.?__namespace__]
            == [oldSelf.spec.template.?metadata.?__namespace__] && [self.spec.template.?metadata.?labels]
            == [oldSelf.spec.template.?metadata.?labels] && [self.spec.template.?metadata.?annotations]
            == [oldSelf.spec.template.?metadata.?annotations])
        - fieldPath: .status.phase
          message: cannot be changed once it is Succeeded, Expired or Failed
          reason: FieldValueForbidden
          rule: '!(oldSelf.?status.?phase.orValue('''') in [''Succeeded'', ''Expired'', ''Failed'']) ||
            self.?status.?phase.orValue('''') == oldSelf.status.phase'
{{- end }}
