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
                description: The amount and its placement, written as a pod template. Once the reservation
                  has a node, only the parts that dibs does not use, such as images, can be edited.
                properties:
                  metadata:
                    description: How the reservation looks to the affinity and spread rules of pods.
                    properties:
                      namespace:
                        type: string
                        description: The namespace of the template's claims, and in which its affinity
                          terms apply. It does not limit the owners.
                        nullable: true
                      labels:
                        additionalProperties:
                          type: string
                          nullable: true
                        maxProperties: 512
                        type: object
                        description: Labels for affinity and spread rules to select. The reservation's
                          own labels override these.
                        nullable: true
                      annotations:
                        additionalProperties:
                          type: string
                          nullable: true
                        type: object
                        description: Annotations, as on a pod.
                        nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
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
                                    nullable: true
                                  type: object
                                  description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.
                                    With pods: N, at most N owners use the reservation at a time. A node''s
                                    own limit on pods applies too.'
                                  nullable: true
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
                                    nullable: true
                                  type: object
                                  description: Reserved for each resource that has no request, as on a
                                    pod.
                                  nullable: true
                                claims:
                                  items:
                                    description: A container's use of one of the pod's resourceClaims.
                                    properties:
                                      name:
                                        type: string
                                        description: The claim's name within the pod.
                                        nullable: true
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  description: As on a pod. All resourceClaims are reserved, whether a
                                    container lists them or not.
                                  nullable: true
                              type: object
                              nullable: true
                            restartPolicy:
                              type: string
                              description: Always makes an init container a sidecar, whose requests add
                                to those of the containers.
                              nullable: true
                            ports:
                              items:
                                description: A container's port.
                                properties:
                                  containerPort:
                                    type: integer
                                    description: With hostNetwork, the port to reserve on the node.
                                    nullable: true
                                  hostPort:
                                    type: integer
                                    description: The port to reserve on the node, for the first owner
                                      that asks for it. It needs the chart value holds.hostPorts.
                                    nullable: true
                                  hostIP:
                                    type: string
                                    description: The node's address on which to reserve it; all of them
                                      by default.
                                    nullable: true
                                  protocol:
                                    type: string
                                    description: TCP by default.
                                    nullable: true
                                    allOf:
                                    - enum:
                                      - ''
                                      - TCP
                                      - UDP
                                      - SCTP
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                              type: array
                              description: The container's ports. Only host ports matter to a reservation.
                              nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                        description: Containers whose requests add up to the reserved amount. They need
                          no name or image.
                        nullable: true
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
                                    nullable: true
                                  type: object
                                  description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.
                                    With pods: N, at most N owners use the reservation at a time. A node''s
                                    own limit on pods applies too.'
                                  nullable: true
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
                                    nullable: true
                                  type: object
                                  description: Reserved for each resource that has no request, as on a
                                    pod.
                                  nullable: true
                                claims:
                                  items:
                                    description: A container's use of one of the pod's resourceClaims.
                                    properties:
                                      name:
                                        type: string
                                        description: The claim's name within the pod.
                                        nullable: true
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  description: As on a pod. All resourceClaims are reserved, whether a
                                    container lists them or not.
                                  nullable: true
                              type: object
                              nullable: true
                            restartPolicy:
                              type: string
                              description: Always makes an init container a sidecar, whose requests add
                                to those of the containers.
                              nullable: true
                            ports:
                              items:
                                description: A container's port.
                                properties:
                                  containerPort:
                                    type: integer
                                    description: With hostNetwork, the port to reserve on the node.
                                    nullable: true
                                  hostPort:
                                    type: integer
                                    description: The port to reserve on the node, for the first owner
                                      that asks for it. It needs the chart value holds.hostPorts.
                                    nullable: true
                                  hostIP:
                                    type: string
                                    description: The node's address on which to reserve it; all of them
                                      by default.
                                    nullable: true
                                  protocol:
                                    type: string
                                    description: TCP by default.
                                    nullable: true
                                    allOf:
                                    - enum:
                                      - ''
                                      - TCP
                                      - UDP
                                      - SCTP
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                              type: array
                              description: The container's ports. Only host ports matter to a reservation.
                              nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                        description: Init containers and sidecars, counted as Kubernetes counts them for
                          a pod.
                        nullable: true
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
                              nullable: true
                            type: object
                            description: 'The amounts to reserve, such as cpu: 500m or memory: 1.5Gi.
                              With pods: N, at most N owners use the reservation at a time. A node''s
                              own limit on pods applies too.'
                            nullable: true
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
                              nullable: true
                            type: object
                            description: Reserved for each resource that has no request, as on a pod.
                            nullable: true
                          claims:
                            items:
                              description: A container's use of one of the pod's resourceClaims.
                              properties:
                                name:
                                  type: string
                                  description: The claim's name within the pod.
                                  nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                            description: As on a pod. All resourceClaims are reserved, whether a container
                              lists them or not.
                            nullable: true
                        type: object
                        nullable: true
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
                          nullable: true
                        type: object
                        description: Amounts reserved on top of the requests.
                        nullable: true
                      nodeName:
                        type: string
                        description: The only node that the reservation may use. It must still fit there.
                        nullable: true
                      nodeSelector:
                        additionalProperties:
                          type: string
                          nullable: true
                        maxProperties: 512
                        type: object
                        description: Labels that the node must have.
                        nullable: true
                      affinity:
                        description: Node affinity, pod affinity and pod anti-affinity, as on a pod.
                        properties:
                          nodeAffinity:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                            type: object
                            description: The nodes to use.
                            nullable: true
                          podAffinity:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                            type: object
                            description: The pods to be near.
                            nullable: true
                          podAntiAffinity:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                            type: object
                            description: The pods to keep away from.
                            nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                      tolerations:
                        items:
                          description: A toleration, as on a pod.
                          properties:
                            key:
                              type: string
                              description: The taint's key; any, if empty.
                              nullable: true
                            operator:
                              type: string
                              description: How the value is compared; Equal by default.
                              nullable: true
                            value:
                              type: string
                              description: The taint's value.
                              nullable: true
                            effect:
                              type: string
                              description: The taint's effect; any, if empty.
                              nullable: true
                            tolerationSeconds:
                              type: integer
                              description: How long a NoExecute taint is tolerated; for ever by default.
                              nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 512
                        type: array
                        description: The node taints that the reservation tolerates, as on a pod.
                        nullable: true
                      topologySpreadConstraints:
                        items:
                          description: A topology spread constraint, as on a pod.
                          properties:
                            maxSkew:
                              type: integer
                              description: By how much the domains' counts may differ.
                              nullable: true
                            minDomains:
                              type: integer
                              description: With fewer domains than this, the lowest count is taken to
                                be 0.
                              nullable: true
                            topologyKey:
                              type: string
                              description: The node label whose values are the domains.
                              nullable: true
                            whenUnsatisfiable:
                              type: string
                              description: DoNotSchedule or ScheduleAnyway.
                              nullable: true
                            labelSelector:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                nullable: true
                              type: object
                              description: The pods and reservations to count.
                              nullable: true
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                              description: Labels that those must share with the template.
                              nullable: true
                            nodeAffinityPolicy:
                              type: string
                              description: 'Honor or Ignore: whether only the nodes that the template
                                selects count.'
                              nullable: true
                            nodeTaintsPolicy:
                              type: string
                              description: 'Honor or Ignore: whether only the nodes that the template
                                tolerates count.'
                              nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 512
                        type: array
                        description: How reservations spread over the cluster, as on a pod.
                        nullable: true
                      hostNetwork:
                        type: boolean
                        description: As on a pod, true makes every container port a host port.
                        nullable: true
                      runtimeClassName:
                        type: string
                        description: The RuntimeClass of the pods that the reservation is for. It adds
                          the class's overhead, node selector and tolerations.
                        nullable: true
                      volumes:
                        items:
                          description: A volume. Only claims matter to a reservation.
                          properties:
                            persistentVolumeClaim:
                              description: A claim whose volume the node must reach.
                              properties:
                                claimName:
                                  type: string
                                  description: The claim's name, in the template's namespace.
                                  nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                            ephemeral:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                                nullable: true
                              type: object
                              description: A claim that is made for each pod.
                              nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 512
                        type: array
                        description: The volumes of the pods that the reservation is for. It goes only
                          to nodes that can use these claims and ephemeral volumes. For an unbound one,
                          that follows from the matching free volumes, the class's allowedTopologies,
                          or the claim's selected node. None is mounted or reserved.
                        nullable: true
                      priority:
                        maximum: 1000000000
                        minimum: -2147483648
                        type: integer
                        description: Its priority in kube-scheduler's queue while it waits for a node,
                          unless a class is given. The label koordinator.sh/priority is the default, or
                          else 0. Like a class, this field lets it preempt where that is enabled.
                        nullable: true
                      priorityClassName:
                        maxLength: 253
                        type: string
                        description: The PriorityClass with which the reservation waits for a node. It
                          may not be a system-* class, nor one of dibs's own.
                        x-kubernetes-validations:
                        - message: a reservation may not use a system-* priority class
                          rule: '!self.startsWith(''system-'')'
                        nullable: true
                      preemptionPolicy:
                        type: string
                        description: Never keeps the reservation from evicting pods, even where dibs is
                          set up to allow that.
                        nullable: true
                        allOf:
                        - enum:
                          - Never
                          - PreemptLowerPriority
                      schedulerName:
                        type: string
                        description: Accepted so that Koordinator manifests apply. The cluster's default
                          scheduler places reservations.
                        nullable: true
                      resourceClaims:
                        items:
                          description: A claim on devices from dynamic resource allocation.
                          properties:
                            name:
                              type: string
                              description: The claim's name within the pod. An owner's claim may have
                                another.
                              nullable: true
                            resourceClaimTemplateName:
                              maxLength: 253
                              type: string
                              description: The ResourceClaimTemplate, in the template's namespace, whose
                                devices are reserved.
                              nullable: true
                            resourceClaimName:
                              maxLength: 253
                              type: string
                              description: The ResourceClaim that the owners share, in the template's
                                namespace. It must have no devices yet.
                              nullable: true
                          type: object
                          x-kubernetes-validations:
                          - message: a claim needs resourceClaimTemplateName or resourceClaimName, but
                              not both
                            rule: (self.?resourceClaimTemplateName.orValue('') == '') != (self.?resourceClaimName.orValue('')
                              == '')
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 32
                        type: array
                        description: The devices to reserve, by dynamic resource allocation.
                        nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              owners:
                description: 'Who may use the reservation: any pod that matches one of these entries.
                  From 1 to 256 entries.'
                items:
                  description: Pods that match every part given here. At least one part is needed.
                  properties:
                    object:
                      description: Matches pods by namespace, name or uid. A field that is absent or empty
                        matches anything.
                      properties:
                        namespace:
                          type: string
                          description: The pod's namespace.
                          nullable: true
                        name:
                          type: string
                          description: The pod's name.
                          nullable: true
                        uid:
                          type: string
                          description: The pod's uid.
                          nullable: true
                        apiVersion:
                          type: string
                          description: The pod's API version, v1.
                          nullable: true
                        kind:
                          type: string
                          description: 'Not compared: the object is always a pod.'
                          nullable: true
                        resourceVersion:
                          type: string
                          description: Not compared.
                          nullable: true
                        fieldPath:
                          type: string
                          description: Not compared.
                          nullable: true
                      type: object
                      nullable: true
                    controller:
                      description: Matches the pods of a controller; kind and name suffice. An absent
                        or empty field matches anything.
                      properties:
                        kind:
                          type: string
                          description: The controller's kind, such as Job or StatefulSet.
                          nullable: true
                        name:
                          type: string
                          description: The controller's name.
                          nullable: true
                        namespace:
                          type: string
                          description: The namespace of the controller and its pods.
                          nullable: true
                        uid:
                          type: string
                          description: The controller's uid. It is not compared for a Deployment or a
                            CronJob, which dibs recognises by the name of the pod's ReplicaSet or Job.
                          nullable: true
                        apiVersion:
                          type: string
                          description: The controller's API version, such as batch/v1.
                          nullable: true
                        controller:
                          type: boolean
                          description: If given, the pod's owner reference must have the same value.
                          nullable: true
                        blockOwnerDeletion:
                          type: boolean
                          description: Not compared.
                          nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: needs at least 1 of kind, name, namespace, uid, apiVersion, controller,
                          blockOwnerDeletion
                        rule: has(self.kind) || has(self.name) || has(self.__namespace__) || has(self.uid)
                          || has(self.apiVersion) || has(self.controller) || has(self.blockOwnerDeletion)
                      nullable: true
                    labelSelector:
                      description: Matches pods by label, in all namespaces unless object.namespace is
                        given too. {} matches every pod.
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                            nullable: true
                          type: object
                          description: Labels that the pod must have, with these values.
                          nullable: true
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
                                  nullable: true
                                  type: string
                                type: array
                                description: At least one for In and NotIn; none for Exists and DoesNotExist.
                                nullable: true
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
                          nullable: true
                      type: object
                      nullable: true
                  type: object
                  x-kubernetes-validations:
                  - message: needs at least 1 of object, controller, labelSelector
                    rule: has(self.object) || has(self.controller) || has(self.labelSelector)
                maxItems: 256
                minItems: 1
                type: array
              ttl:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: How long the reservation lasts from its creation, such as 90s, 1h30m, 30d
                  or 2w, like every duration in dibs's kinds. A day is 24 hours, and 0 sets no limit.
                  With neither ttl nor expires, it lasts 24h.
                nullable: true
              expires:
                format: date-time
                type: string
                description: When the reservation ends, such as 2030-01-31T18:00:00+01:00. With a ttl
                  too, the earlier applies.
                nullable: true
              allocateOnce:
                default: true
                description: If true, the first owner to be bound ends the reservation, and the rest is
                  freed. If false, owners come and go, and the share of one that leaves is held again.
                type: boolean
              allocatePolicy:
                type: string
                description: Aligned, like no policy, lets an owner take what the reservation lacks from
                  the node's free room. Restricted admits only owners that fit in what is left of the
                  reservation. Resources that are not reserved come from the node under both.
                nullable: true
                allOf:
                - enum:
                  - Aligned
                  - Restricted
              unschedulable:
                description: If true, no new owner joins. The capacity stays held.
                type: boolean
                nullable: true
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
                      nullable: true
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
                      nullable: true
                  required:
                  - key
                  - effect
                  type: object
                type: array
                description: Taints that a pod with the reservation-affinity annotation must tolerate
                  there. Other pods ignore them.
                nullable: true
              preAllocation:
                description: Whether the reservation may take a node whose capacity is still in use.
                type: boolean
                nullable: true
              preAllocationPolicy:
                description: How preAllocation chooses pods.
                properties:
                  mode:
                    default: Default
                    description: Default chooses among the pods that match owners, and Cluster among those
                      labelled pod.koordinator.sh/is-pre-allocatable.
                    enum:
                    - Default
                    - Cluster
                    type: string
                  enableMultiple:
                    description: Whether it may adopt as many pods as it takes to fit, and not only one.
                    type: boolean
                    nullable: true
                type: object
                nullable: true
            required:
            - template
            - owners
            type: object
          status:
            description: Whether the capacity is held, where, and who uses it. Written by dibs.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status is about.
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
                description: 'Scheduled says whether it has a node. Ready is True while an owner could
                  run in it: at once, or after reclaimWithin at the latest. Warning reports a mistake,
                  a controller that dibs cannot follow, or maintenance that it cannot move away from.'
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
                description: What the current owners request of the reserved resources, which can be more
                  than is reserved. After the end, this, allocatable and usage stay as they were.
              lent:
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
                description: What borrowers have of the rest.
              reclaimWithin:
                type: string
                description: The longest that an owner waits for lent room, such as 60s. Absent while
                  it does not lend.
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
                description: Allocated and allocatable in short, such as "cpu 1/4 (2 lent), memory 2Gi/8Gi".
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
              heldUntil:
                format: date-time
                type: string
                description: 'When it gives up its room before it expires: a confirmed window needs the
                  room, or its set ends. Members of a confirmed set lack it.'
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.template
          message: 'the requests and limits cannot be changed once the reservation has a node: create
            a new reservation instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?containers.hasValue() ? self.spec.template.spec.containers.map(x,
            [[dyn(x).?resources.?requests.orValue({}), dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name,
            name in m)) == size(m) ? [dyn([''cpu'', ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'',
            ''amd.com/gpu''].map(name, m[?name].orValue(null))), dyn({})] : [dyn([]), m])] != [[dyn({}).?resources.?requests.orValue({}),
            dyn({}).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])], [dyn([dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m]))] + []) : [])] == [(oldSelf.spec.template.?spec.?containers.hasValue()
            ? oldSelf.spec.template.spec.containers.map(x, [[dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])] != [[dyn({}).?resources.?requests.orValue({}),
            dyn({}).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])], [dyn([dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m]))] + []) : [])] && [(self.spec.template.?spec.?initContainers.hasValue()
            ? self.spec.template.spec.initContainers.map(x, [[dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])] != [[dyn({}).?resources.?requests.orValue({}),
            dyn({}).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])], [dyn([dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m]))] + [dyn(x).?restartPolicy.orValue(null)])
            : [])] == [(oldSelf.spec.template.?spec.?initContainers.hasValue() ? oldSelf.spec.template.spec.initContainers.map(x,
            [[dyn(x).?resources.?requests.orValue({}), dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name,
            name in m)) == size(m) ? [dyn([''cpu'', ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'',
            ''amd.com/gpu''].map(name, m[?name].orValue(null))), dyn({})] : [dyn([]), m])] != [[dyn({}).?resources.?requests.orValue({}),
            dyn({}).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])], [dyn([dyn(x).?resources.?requests.orValue({}),
            dyn(x).?resources.?limits.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m]))] + [dyn(x).?restartPolicy.orValue(null)])
            : [])] && [[dyn(self.spec.template).?spec.?resources.?requests.orValue({}), dyn(self.spec.template).?spec.?resources.?limits.orValue({}),
            dyn(self.spec.template).?spec.?overhead.orValue({})].map(m, size([''cpu'', ''memory'', ''ephemeral-storage'',
            ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name, name in m)) == size(m) ? [dyn([''cpu'',
            ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].map(name,
            m[?name].orValue(null))), dyn({})] : [dyn([]), m])] == [[dyn(oldSelf.spec.template).?spec.?resources.?requests.orValue({}),
            dyn(oldSelf.spec.template).?spec.?resources.?limits.orValue({}), dyn(oldSelf.spec.template).?spec.?overhead.orValue({})].map(m,
            size([''cpu'', ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu''].filter(name,
            name in m)) == size(m) ? [dyn([''cpu'', ''memory'', ''ephemeral-storage'', ''pods'', ''nvidia.com/gpu'',
            ''amd.com/gpu''].map(name, m[?name].orValue(null))), dyn({})] : [dyn([]), m])])'
        - fieldPath: .spec.template
          message: 'the host ports cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?containers.hasValue() ? self.spec.template.spec.containers.map(x,
            has(x.ports) && x.ports.exists(p, (p.?hostPort.orValue(0) != 0 || self.spec.template.spec.?hostNetwork.orValue(false))),
            [dyn(x.ports.map(p, (p.?hostPort.orValue(0) != 0 || self.spec.template.spec.?hostNetwork.orValue(false)),
            [dyn(p.?hostPort.orValue(0) != 0 ? p.hostPort : p.?containerPort.orValue(0)), dyn(p.?hostIP.orValue('''')),
            dyn(p.?protocol.orValue(''TCP''))]))] + []) : [])] == [(oldSelf.spec.template.?spec.?containers.hasValue()
            ? oldSelf.spec.template.spec.containers.map(x, has(x.ports) && x.ports.exists(p, (p.?hostPort.orValue(0)
            != 0 || oldSelf.spec.template.spec.?hostNetwork.orValue(false))), [dyn(x.ports.map(p, (p.?hostPort.orValue(0)
            != 0 || oldSelf.spec.template.spec.?hostNetwork.orValue(false)), [dyn(p.?hostPort.orValue(0)
            != 0 ? p.hostPort : p.?containerPort.orValue(0)), dyn(p.?hostIP.orValue('''')), dyn(p.?protocol.orValue(''TCP''))]))]
            + []) : [])] && [[dyn(self.spec.template).?spec.?hostNetwork.orValue(false)]] == [[dyn(oldSelf.spec.template).?spec.?hostNetwork.orValue(false)]])'
        - fieldPath: .spec.template
          message: 'the host ports of init containers cannot be changed once the reservation has a node:
            create a new reservation instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?initContainers.hasValue() ? self.spec.template.spec.initContainers.map(x,
            has(x.ports) && x.ports.exists(p, (p.?hostPort.orValue(0) != 0 || self.spec.template.spec.?hostNetwork.orValue(false))),
            [dyn(x.ports.map(p, (p.?hostPort.orValue(0) != 0 || self.spec.template.spec.?hostNetwork.orValue(false)),
            [dyn(p.?hostPort.orValue(0) != 0 ? p.hostPort : p.?containerPort.orValue(0)), dyn(p.?hostIP.orValue('''')),
            dyn(p.?protocol.orValue(''TCP''))]))] + [dyn(x).?restartPolicy.orValue(null)]) : [])] == [(oldSelf.spec.template.?spec.?initContainers.hasValue()
            ? oldSelf.spec.template.spec.initContainers.map(x, has(x.ports) && x.ports.exists(p, (p.?hostPort.orValue(0)
            != 0 || oldSelf.spec.template.spec.?hostNetwork.orValue(false))), [dyn(x.ports.map(p, (p.?hostPort.orValue(0)
            != 0 || oldSelf.spec.template.spec.?hostNetwork.orValue(false)), [dyn(p.?hostPort.orValue(0)
            != 0 ? p.hostPort : p.?containerPort.orValue(0)), dyn(p.?hostIP.orValue('''')), dyn(p.?protocol.orValue(''TCP''))]))]
            + [dyn(x).?restartPolicy.orValue(null)]) : [])])'
        - fieldPath: .spec.template
          message: 'the namespace cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ([[dyn(self.spec.template).?metadata.?__namespace__.orValue('')]] == [[dyn(oldSelf.spec.template).?metadata.?__namespace__.orValue('')]])
        - fieldPath: .spec.template
          message: 'the labels cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ((!self.spec.template.?metadata.?labels.hasValue() || self.spec.template.metadata.labels.all(key,
            [dyn(self.spec.template.metadata.labels[key])] == [dyn(oldSelf.spec.template).?metadata.?labels[?key].orValue(null)]))
            && (!oldSelf.spec.template.?metadata.?labels.hasValue() || oldSelf.spec.template.metadata.labels.all(key,
            [dyn(oldSelf.spec.template.metadata.labels[key])] == [dyn(self.spec.template).?metadata.?labels[?key].orValue(null)])))
        - fieldPath: .spec.template
          message: 'nodeName cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ([[dyn(self.spec.template).?spec.?nodeName.orValue('')]] == [[dyn(oldSelf.spec.template).?spec.?nodeName.orValue('')]])
        - fieldPath: .spec.template
          message: 'nodeSelector cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ((!self.spec.template.?spec.?nodeSelector.hasValue() || self.spec.template.spec.nodeSelector.all(key,
            [dyn(self.spec.template.spec.nodeSelector[key])] == [dyn(oldSelf.spec.template).?spec.?nodeSelector[?key].orValue(null)]))
            && (!oldSelf.spec.template.?spec.?nodeSelector.hasValue() || oldSelf.spec.template.spec.nodeSelector.all(key,
            [dyn(oldSelf.spec.template.spec.nodeSelector[key])] == [dyn(self.spec.template).?spec.?nodeSelector[?key].orValue(null)])))
        - fieldPath: .spec.template
          message: 'affinity cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ([[dyn(self.spec.template).?spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(self.spec.template).?spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(self.spec.template).?spec.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(self.spec.template).?spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(self.spec.template).?spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(self.spec.template).?spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null)]]
            == [[dyn(oldSelf.spec.template).?spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(oldSelf.spec.template).?spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(oldSelf.spec.template).?spec.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(oldSelf.spec.template).?spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(oldSelf.spec.template).?spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null),
            dyn(oldSelf.spec.template).?spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue(null)]])
        - fieldPath: .spec.template
          message: 'tolerations cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?tolerations.hasValue() ? self.spec.template.spec.tolerations.map(x,
            true, [dyn(x).?key.orValue(null), dyn(x).?operator.orValue(null), dyn(x).?value.orValue(null),
            dyn(x).?effect.orValue(null), dyn(x).?tolerationSeconds.orValue(null)]) : [])] == [(oldSelf.spec.template.?spec.?tolerations.hasValue()
            ? oldSelf.spec.template.spec.tolerations.map(x, true, [dyn(x).?key.orValue(null), dyn(x).?operator.orValue(null),
            dyn(x).?value.orValue(null), dyn(x).?effect.orValue(null), dyn(x).?tolerationSeconds.orValue(null)])
            : [])])'
        - fieldPath: .spec.template
          message: 'topologySpreadConstraints cannot be changed once the reservation has a node: create
            a new reservation instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?topologySpreadConstraints.hasValue() ? self.spec.template.spec.topologySpreadConstraints.map(x,
            true, [dyn(x).?maxSkew.orValue(null), dyn(x).?minDomains.orValue(null), dyn(x).?topologyKey.orValue(null),
            dyn(x).?whenUnsatisfiable.orValue(null), dyn(x).?labelSelector.orValue(null), dyn(x).?matchLabelKeys.orValue(null),
            dyn(x).?nodeAffinityPolicy.orValue(null), dyn(x).?nodeTaintsPolicy.orValue(null)]) : [])]
            == [(oldSelf.spec.template.?spec.?topologySpreadConstraints.hasValue() ? oldSelf.spec.template.spec.topologySpreadConstraints.map(x,
            true, [dyn(x).?maxSkew.orValue(null), dyn(x).?minDomains.orValue(null), dyn(x).?topologyKey.orValue(null),
            dyn(x).?whenUnsatisfiable.orValue(null), dyn(x).?labelSelector.orValue(null), dyn(x).?matchLabelKeys.orValue(null),
            dyn(x).?nodeAffinityPolicy.orValue(null), dyn(x).?nodeTaintsPolicy.orValue(null)]) : [])])'
        - fieldPath: .spec.template
          message: 'runtimeClassName cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ([[dyn(self.spec.template).?spec.?runtimeClassName.orValue('')]] == [[dyn(oldSelf.spec.template).?spec.?runtimeClassName.orValue('')]])
        - fieldPath: .spec.template
          message: 'the priority and preemptionPolicy cannot be changed once the reservation has a node:
            create a new reservation instead'
          reason: FieldValueForbidden
          rule: oldSelf.?status.?nodeName.orValue('') == '' || [self.?status] != [oldSelf.?status] ||
            ([[dyn(self.spec.template).?spec.?priority.orValue(''), dyn(self.spec.template).?spec.?priorityClassName.orValue(''),
            dyn(self.spec.template).?spec.?preemptionPolicy.orValue('')]] == [[dyn(oldSelf.spec.template).?spec.?priority.orValue(''),
            dyn(oldSelf.spec.template).?spec.?priorityClassName.orValue(''), dyn(oldSelf.spec.template).?spec.?preemptionPolicy.orValue('')]])
        - fieldPath: .spec.template
          message: 'resourceClaims cannot be changed once the reservation has a node: create a new reservation
            instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?resourceClaims.hasValue() ? self.spec.template.spec.resourceClaims.map(x,
            true, [dyn(x).?resourceClaimTemplateName.orValue(null), dyn(x).?resourceClaimName.orValue(null)])
            : [])] == [(oldSelf.spec.template.?spec.?resourceClaims.hasValue() ? oldSelf.spec.template.spec.resourceClaims.map(x,
            true, [dyn(x).?resourceClaimTemplateName.orValue(null), dyn(x).?resourceClaimName.orValue(null)])
            : [])])'
        - fieldPath: .spec.template
          message: 'the volume claims cannot be changed once the reservation has a node: create a new
            reservation instead'
          reason: FieldValueForbidden
          rule: 'oldSelf.?status.?nodeName.orValue('''') == '''' || [self.?status] != [oldSelf.?status]
            || ([(self.spec.template.?spec.?volumes.hasValue() ? self.spec.template.spec.volumes.map(x,
            has(x.persistentVolumeClaim) || dyn(x).?ephemeral.hasValue(), [dyn(x).?persistentVolumeClaim.?claimName.orValue(null),
            dyn(x).?ephemeral.?volumeClaimTemplate.orValue(null)]) : [])] == [(oldSelf.spec.template.?spec.?volumes.hasValue()
            ? oldSelf.spec.template.spec.volumes.map(x, has(x.persistentVolumeClaim) || dyn(x).?ephemeral.hasValue(),
            [dyn(x).?persistentVolumeClaim.?claimName.orValue(null), dyn(x).?ephemeral.?volumeClaimTemplate.orValue(null)])
            : [])])'
        - fieldPath: .status.phase
          message: cannot be changed once it is Succeeded, Expired or Failed
          reason: FieldValueForbidden
          rule: '!(oldSelf.?status.?phase.orValue('''') in [''Succeeded'', ''Expired'', ''Failed'']) ||
            self.?status.?phase.orValue('''') == oldSelf.status.phase'
{{- end }}
