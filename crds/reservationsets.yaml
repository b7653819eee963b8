# Generated from operator/dibs/api by `./dev generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservationsets.dibs.dev
spec:
  group: dibs.dev
  scope: Cluster
  names:
    kind: ReservationSet
    listKind: ReservationSetList
    singular: reservationset
    plural: reservationsets
    shortNames:
    - rsvset
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Replicas
      type: integer
      jsonPath: .status.replicas
      priority: 0
    - name: Held
      type: integer
      jsonPath: .status.available
      priority: 0
    - name: Used
      type: integer
      jsonPath: .status.used
      priority: 0
    - name: Next
      type: string
      jsonPath: .status.nextWindow.start
      priority: 0
    - name: Expires
      type: string
      jsonPath: .status.expiresAt
      priority: 0
    - name: In-Use
      type: integer
      jsonPath: .status.inUse
      priority: 0
    - name: Window-End
      type: string
      jsonPath: .status.currentWindow.end
      priority: 0
    - name: Confirmed
      type: string
      jsonPath: .status.conditions[?(@.type=="Confirmed")].status
      priority: 0
    - name: Lending
      type: integer
      jsonPath: .status.lending
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Min
      type: integer
      jsonPath: .status.minAvailable
      priority: 1
    - name: Next-End
      type: string
      jsonPath: .status.nextWindow.end
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A ReservationSet owns Reservations, as a ReplicaSet owns pods.
        properties:
          apiVersion:
            type: string
            description: dibs.dev/v1alpha1
          kind:
            type: string
            description: ReservationSet
          metadata:
            type: object
          spec:
            description: Which reservations to keep, and when.
            properties:
              tasks:
                description: Up to 16 shapes of member, with up to 10,000 members in all. A member is
                  a Reservation named SET-TASK-INDEX-HASH, and is idle while it has no owner. It has the
                  set's labels, dibs.dev/set and dibs.dev/task, and the set's annotations for yielding,
                  autoscalers, adoption, protection and restricted options. A deleted member is made again
                  if it was idle, but not if it was used.
                items:
                  description: Members of one shape.
                  properties:
                    name:
                      description: Tells the task from the others. A DNS label.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    replicas:
                      default: 1
                      description: How many members it has, up to 5,000. Scaling down removes idle members
                        first.
                      maximum: 5000
                      minimum: 0
                      type: integer
                    template:
                      description: The amount and placement of each member, as on a Reservation. An edit
                        to either replaces the idle members, and where a member's node suits the new template,
                        its replacement gets the room with no gap. An edit to any other part, such as
                        the image, leaves the members as they are.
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
                          description: Amount and placement, written as for a pod. Its images and commands
                            are never run.
                          properties:
                            containers:
                              items:
                                description: The shape of a container. It needs no name or image, and
                                  is never run.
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
                                        description: 'The amounts to reserve, such as cpu: 500m or memory:
                                          1.5Gi. With pods: N, at most N owners use the reservation at
                                          a time. A node''s own limit on pods applies too.'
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
                                        description: Reserved for each resource that has no request, as
                                          on a pod.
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
                                        description: As on a pod. All resourceClaims are reserved, whether
                                          a container lists them or not.
                                        nullable: true
                                    type: object
                                    nullable: true
                                  restartPolicy:
                                    type: string
                                    description: Always makes an init container a sidecar, whose requests
                                      add to those of the containers.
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
                                          description: The port to reserve on the node, for the first
                                            owner that asks for it. It needs the chart value holds.hostPorts.
                                          nullable: true
                                        hostIP:
                                          type: string
                                          description: The node's address on which to reserve it; all
                                            of them by default.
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
                              description: Containers whose requests add up to the reserved amount. They
                                need no name or image.
                              nullable: true
                            initContainers:
                              items:
                                description: The shape of a container. It needs no name or image, and
                                  is never run.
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
                                        description: 'The amounts to reserve, such as cpu: 500m or memory:
                                          1.5Gi. With pods: N, at most N owners use the reservation at
                                          a time. A node''s own limit on pods applies too.'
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
                                        description: Reserved for each resource that has no request, as
                                          on a pod.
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
                                        description: As on a pod. All resourceClaims are reserved, whether
                                          a container lists them or not.
                                        nullable: true
                                    type: object
                                    nullable: true
                                  restartPolicy:
                                    type: string
                                    description: Always makes an init container a sidecar, whose requests
                                      add to those of the containers.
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
                                          description: The port to reserve on the node, for the first
                                            owner that asks for it. It needs the chart value holds.hostPorts.
                                          nullable: true
                                        hostIP:
                                          type: string
                                          description: The node's address on which to reserve it; all
                                            of them by default.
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
                              description: Init containers and sidecars, counted as Kubernetes counts
                                them for a pod.
                              nullable: true
                            resources:
                              description: Pod-level amounts, which take the place of the containers'
                                sum.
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
                              description: The only node that the reservation may use. It must still fit
                                there.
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
                              description: Node affinity, pod affinity and pod anti-affinity, as on a
                                pod.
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
                                    description: How long a NoExecute taint is tolerated; for ever by
                                      default.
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
                                    description: With fewer domains than this, the lowest count is taken
                                      to be 0.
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
                              description: The RuntimeClass of the pods that the reservation is for. It
                                adds the class's overhead, node selector and tolerations.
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
                              description: The volumes of the pods that the reservation is for. It goes
                                only to nodes that can use these claims and ephemeral volumes. For an
                                unbound one, that follows from the matching free volumes, the class's
                                allowedTopologies, or the claim's selected node. None is mounted or reserved.
                              nullable: true
                            priority:
                              maximum: 1000000000
                              minimum: -2147483648
                              type: integer
                              description: Its priority in kube-scheduler's queue while it waits for a
                                node, unless a class is given. The label koordinator.sh/priority is the
                                default, or else 0. Like a class, this field lets it preempt where that
                                is enabled.
                              nullable: true
                            priorityClassName:
                              maxLength: 253
                              type: string
                              description: The PriorityClass with which the reservation waits for a node.
                                It may not be a system-* class, nor one of dibs's own.
                              x-kubernetes-validations:
                              - message: a reservation may not use a system-* priority class
                                rule: '!self.startsWith(''system-'')'
                              nullable: true
                            preemptionPolicy:
                              type: string
                              description: Never keeps the reservation from evicting pods, even where
                                dibs is set up to allow that.
                              nullable: true
                              allOf:
                              - enum:
                                - Never
                                - PreemptLowerPriority
                            schedulerName:
                              type: string
                              description: Accepted so that Koordinator manifests apply. The cluster's
                                default scheduler places reservations.
                              nullable: true
                            resourceClaims:
                              items:
                                description: A claim on devices from dynamic resource allocation.
                                properties:
                                  name:
                                    type: string
                                    description: The claim's name within the pod. An owner's claim may
                                      have another.
                                    nullable: true
                                  resourceClaimTemplateName:
                                    maxLength: 253
                                    type: string
                                    description: The ResourceClaimTemplate, in the template's namespace,
                                      whose devices are reserved.
                                    nullable: true
                                  resourceClaimName:
                                    maxLength: 253
                                    type: string
                                    description: The ResourceClaim that the owners share, in the template's
                                      namespace. It must have no devices yet.
                                    nullable: true
                                type: object
                                x-kubernetes-validations:
                                - message: a claim needs resourceClaimTemplateName or resourceClaimName,
                                    but not both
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
                      items:
                        description: Pods that match every part given here. At least one part is needed.
                        properties:
                          object:
                            description: Matches pods by namespace, name or uid. A field that is absent
                              or empty matches anything.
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
                                description: The controller's uid. It is not compared for a Deployment
                                  or a CronJob, which dibs recognises by the name of the pod's ReplicaSet
                                  or Job.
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
                            description: Matches pods by label, in all namespaces unless object.namespace
                              is given too. {} matches every pod.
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
                                      description: At least one for In and NotIn; none for Exists and
                                        DoesNotExist.
                                      nullable: true
                                  required:
                                  - key
                                  - operator
                                  type: object
                                  x-kubernetes-validations:
                                  - fieldPath: .values
                                    message: In and NotIn need at least one value; Exists and DoesNotExist
                                      take none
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
                      maxItems: 64
                      minItems: 1
                      type: array
                      description: Who may use its members, in place of spec.owners.
                      nullable: true
                    nodeNames:
                      items:
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxItems: 1000
                      minItems: 1
                      type: array
                      description: The nodes among which kube-scheduler chooses.
                      nullable: true
                  required:
                  - name
                  - template
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              replicas:
                maximum: 5000
                minimum: 0
                type: integer
                description: Overrides the replicas of the only task. kubectl scale sets it. A HorizontalPodAutoscaler
                  cannot scale a ReservationSet, as that is cluster-scoped.
                nullable: false
              owners:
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
                description: Who may use the members of a task that names no owners of its own.
                nullable: true
              minAvailable:
                minimum: 0
                type: integer
                description: No member takes an owner until this many are held. All of them by default.
                  Once an owner has joined, the other members take owners even if one is lost. An assembled
                  set that is scaled up keeps what it holds, and goes on taking owners.
                nullable: true
              assemblyTimeout:
                default: 5m
                description: If minAvailable members are not held in this time, the set gives everything
                  back. It tries again after 5 s, and then after twice as long each time, up to 5 minutes.
                  If it gave way to a set that ranks higher, by its templates' highest priority and then
                  by age, the first wait is 20 s. 0 means no timeout. It does not apply to a window that
                  is confirmed on nodes.
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
              idleTimeout:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: If it is assembled and has no owner for this long after its start, it is
                  Expired with the reason Idle. A recurring schedule gives up only that window. 0, the
                  default, means never.
                nullable: true
              replenish:
                description: If true, each member that an owner uses is replaced, so that there is always
                  spare room. The calendar cannot confirm such a set, and a Booking may not have this
                  field.
                type: boolean
                nullable: true
              allocateOnce:
                default: true
                description: If true, a member's first owner uses it up. In a window, an owner that finishes
                  early then frees its room for any pod until the next lead time, and an owner whose node
                  dies gets no second member. If false, owners come and go.
                type: boolean
              allocatePolicy:
                type: string
                description: As on a Reservation, for each member.
                nullable: true
                allOf:
                - enum:
                  - Aligned
                  - Restricted
              ttl:
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or 2w'
                  rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\.\\\
                    d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') && duration(self.replace('d',\
                    \ 'h').replace('w', 'h')) >= duration('0s')"
                description: How long it lasts from its creation; 0 sets no limit. With no ttl, expires
                  or schedule, 24h. Members have no time limit of their own.
                nullable: true
              expires:
                format: date-time
                type: string
                description: When the set ends. With a ttl too, the earlier applies.
                nullable: true
              schedule:
                description: Holds the members only during a window, which the calendar confirms. After
                  downtime, dibs resumes a window that is still open and skips those that have ended.
                  An edit is checked like a new request, unless it only shortens the window, skips a window,
                  moves the first day later or changes the owners. While owners run, an edit must keep
                  the start of their window and the size of their members, so scaling down gives up only
                  idle members. Once a member is used up, allocateOnce must stay. While an edit is refused,
                  the confirmed spec stays in force.
                properties:
                  startsAt:
                    format: date-time
                    type: string
                    description: 'The start of the only window. With cron: no window starts before this
                      time.'
                    nullable: true
                  cron:
                    maxLength: 128
                    type: string
                    description: 'The start of each window, written as for a CronJob, such as ''0 2 *
                      * *''. The macros @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually
                      work. @every, TZ= and CRON_TZ= are refused. Days of the week are 0 to 6 from Sunday,
                      or sun to sat, and 7 is Sunday too. A day must match either the day of month or
                      the day of week, unless one of them is `*` or `?`: so `0 2 */2 * mon` means odd
                      days and Mondays. When the clocks change, starts in a skipped hour become one start,
                      at the change. A start in a repeated hour happens once, unless the schedule names
                      every hour.'
                    x-kubernetes-validations:
                    - message: must be minute, hour, day of month, month and day of week, such as '0 2
                        * * mon-fri', or @daily. In place of @every, name the times, as in '0 */6 * *
                        *'. In place of TZ=, set timeZone
                      rule: self.matches(r'(?i)^\s*(@hourly|@daily|@midnight|@weekly|@monthly|@yearly|@annually|([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/0*[1-9][0-9]*)?)*)\s*$')
                    nullable: true
                  timeZone:
                    maxLength: 64
                    type: string
                    description: The IANA zone in which cron is read, such as Europe/Berlin. Required
                      with cron.
                    x-kubernetes-validations:
                    - message: must be an IANA time zone, such as Europe/Berlin or UTC
                      rule: self.matches('^[A-Z]') && self != 'Local' && timestamp('2030-01-01T00:00:00Z').getHours(self)
                        >= 0
                    nullable: true
                  skip:
                    items:
                      maxLength: 80
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date such as 2030-03-19, a window's start such as 2030-03-19T07:45,
                          or a range such as 2030-03-18/2030-03-22
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.]0+)?)?([Zz]|[+-][0-9]{2}:[0-9]{2})?)?(
                          *(?:/|[.][.]) *[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.]0+)?)?([Zz]|[+-][0-9]{2}:[0-9]{2})?)?)?$')
                    maxItems: 100
                    type: array
                    description: 'With cron: up to 100 entries for windows to leave out, by their start.
                      Each is a date (2030-03-19), a time (2030-03-19T07:45 or 2030-03-19 07:45) or an
                      inclusive range (2030-03-18/2030-03-22 or 2030-03-18..2030-03-22), in timeZone unless
                      it has an offset. Skipping an open window ends it at once. A date that does not
                      exist is InvalidSpec.'
                    nullable: true
                  duration:
                    description: How long a window lasts, in elapsed time. At its end the idle members
                      go. Each window begins with no member used. If it ends within the next window or
                      that one's lead time, the members that have not ended carry over with their owners,
                      also with DRA devices. With allocateOnce, an owner that runs on into a window that
                      follows without a break keeps its member's place there until it leaves.
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or
                        2w'
                      rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\\
                        .\\d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') &&\
                        \ duration(self.replace('d', 'h').replace('w', 'h')) >= duration('0s')"
                  leadTime:
                    default: 5m
                    description: How long before the start dibs begins to clear the nodes and hold the
                      members. Owners may join as soon as enough are held. If members are missing at the
                      start, the set gets the Warning Event NotWhole.
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or
                        2w'
                      rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\\
                        .\\d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') &&\
                        \ duration(self.replace('d', 'h').replace('w', 'h')) >= duration('0s')"
                  atEnd:
                    type: string
                    description: 'What happens to owners at the end of a window: Keep, unless the queue
                      requires Evict. With Keep they run on unprotected, and count against their queue
                      until they leave, so their team cannot book that part of its limit for any later
                      time. With Evict they get the Event WindowEnding 10 minutes before the end, which
                      the Event WindowChanged withdraws. They are evicted at the end, with their grace
                      period and within their PodDisruptionBudget. Evict needs no chart value. If an open
                      window is skipped, Evict applies at once, without notice.'
                    nullable: true
                    allOf:
                    - enum:
                      - Keep
                      - Evict
                required:
                - duration
                type: object
                x-kubernetes-validations:
                - message: needs startsAt or cron
                  rule: has(self.startsAt) || has(self.cron)
                - fieldPath: .skip
                  message: is allowed only with cron
                  rule: has(self.cron) || !has(self.skip) || size(self.skip) == 0
                - fieldPath: .timeZone
                  message: is required with cron, and allowed only with it
                  rule: has(self.cron) == has(self.timeZone)
                - fieldPath: .duration
                  message: must be more than 0
                  rule: type(self.duration) == string && self.duration.matches('[1-9]')
                nullable: true
            required:
            - tasks
            type: object
            x-kubernetes-validations:
            - fieldPath: .owners
              message: is needed unless every task has its own
              rule: has(self.owners) || self.tasks.all(t, has(t.owners))
            - fieldPath: .replicas
              message: only a set with one task can be scaled
              rule: '!has(self.replicas) || size(self.tasks) == 1'
            - fieldPath: .minAvailable
              message: exceeds the replicas
              rule: '!has(self.minAvailable) || self.minAvailable <= (has(self.replicas) ? self.replicas
                : self.tasks.map(t, t.replicas).sum())'
            - fieldPath: .tasks
              message: 'the set was scaled, so spec.replicas overrides the task''s: change that, or remove
                it'
              rule: '!has(self.replicas) || self.tasks[0].replicas in [self.replicas, oldSelf.tasks[0].replicas]'
            - fieldPath: .replenish
              message: needs allocateOnce
              rule: '!self.?replenish.orValue(false) || self.allocateOnce'
          status:
            description: How many members are held and used. Written by dibs.
            properties:
              replicas:
                type: integer
                description: How many members there should be.
              available:
                type: integer
                description: Members that are held now.
              pending:
                type: integer
                description: Members that are wanted but not held.
              used:
                type: integer
                description: Members that an owner has taken, and that are not replaced.
              failed:
                type: integer
                description: Members whose only node is gone.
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
                description: 'Pending: no member of the present template is held. Waiting: some are, but
                  too few. Available: owners may take members. Succeeded: all were used, which never happens
                  with cron or replenish, and does if you scale down to the used members. Expired: its
                  time, its only window or its idleTimeout is over. Failed: too many members were pinned
                  to nodes that have been deleted. The last three are final, and a later edit only prints
                  a warning.'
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
                description: Assembled (members may take owners) and Ready (at least minAvailable are
                  held or used). With a schedule, Confirmed (the room is promised). Warning is there only
                  while the spec will not do what it says.
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              inUse:
                type: integer
                description: 'Members that have owners now. Only a set with allocateOnce: false has this.'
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
                description: What borrowers have of its members.
              lending:
                type: integer
                description: Members that have borrowers now. Only a set that lends has this.
              minAvailable:
                type: integer
                description: The minAvailable that applies.
              selector:
                type: string
                description: The label selector of its members. It names their queue, by which a request
                  to scale is judged.
              tasks:
                items:
                  description: The members of one task.
                  properties:
                    replicas:
                      type: integer
                      description: How many members there should be.
                    available:
                      type: integer
                      description: Members that are held now.
                    pending:
                      type: integer
                      description: Members that are wanted but not held.
                    used:
                      type: integer
                      description: Members that an owner has taken, and that are not replaced.
                    failed:
                      type: integer
                      description: Members whose only node is gone.
                    name:
                      type: string
                      description: The task's name.
                    usedIndexes:
                      type: string
                      description: The record of which members were used, such as 0-3,7. They are never
                        made again.
                  type: object
                type: array
                description: The counts for each task.
              assemblingSince:
                format: date-time
                type: string
                description: When the present attempt began.
              failedAttempts:
                type: integer
                description: How often in a row it has given everything back.
              retryAt:
                format: date-time
                type: string
                description: When the next attempt begins.
              mayPreempt:
                type: boolean
                description: Whether, by dibs's estimate, evictions would let minAvailable members fit.
                  Otherwise the set evicts nobody. Sets preempt one after the other. The estimate puts
                  each member on the first node that suits its requests, node rules, spread and anti-affinity.
                  It can be wrong either way, and assemblyTimeout then ends the attempt.
              tooBig:
                type: boolean
                description: 'Whether minAvailable members would not fit on today''s nodes, or in the
                  one zone or rack that they must share, even if those were empty. The set''s asks and
                  holds then have priority -10: autoscalers still see what it lacks, and its holds give
                  way to any pod or reservation above that.'
              topologyDomain:
                additionalProperties:
                  type: string
                type: object
                description: 'The node labels of the zone or rack in which a gang that must stay together
                  assembles. dibs picks one that fits the gang whole: with free room, or else by preempting,
                  or else once pods have left.'
              taskDomains:
                additionalProperties:
                  additionalProperties:
                    type: string
                  type: object
                type: object
                description: The same by task, for tasks that each stay together and repel each other.
              currentWindow:
                description: The window whose lead time has begun.
                properties:
                  start:
                    format: date-time
                    type: string
                    description: When it begins. A set should be whole by then.
                  end:
                    format: date-time
                    type: string
                    description: When it ends. A set's idle members go then.
                type: object
              started:
                type: boolean
                description: Whether that window's start has passed.
              nextWindow:
                description: The first window that has yet to start. Absent if the set expires before
                  it.
                properties:
                  start:
                    format: date-time
                    type: string
                    description: When it begins. A set should be whole by then.
                  end:
                    format: date-time
                    type: string
                    description: When it ends. A set's idle members go then.
                type: object
              expiresAt:
                format: date-time
                type: string
                description: When the set expires; absent if it never does.
              placeInLine:
                description: 'Only after a restore from a backup, or for a Booking that replaces another:
                  what dibs has granted.'
                properties:
                  askedAt:
                    description: When it was first made, before any restore.
                    format: date-time
                    type: string
                  restoredAt:
                    format: date-time
                    type: string
                    description: When it was made again from a backup.
                  confirmedAt:
                    format: date-time
                    type: string
                    description: When it was confirmed, before the backup.
                  confirmedUntil:
                    format: date-time
                    type: string
                    description: 'For a recurring schedule: the end of the last window that was confirmed
                      then, unless all were.'
                  digest:
                    type: string
                    description: Of the spec that was confirmed then. Absent once it is confirmed again.
                  confirmedSet:
                    type: string
                    description: 'If its last edit was not confirmed then: the ReservationSet that was,
                      as JSON.'
                  replaces:
                    type: string
                    description: NAMESPACE/NAME of the Booking whose room it may take. Absent once it
                      is confirmed or edited.
                  ended:
                    type: boolean
                    description: Whether it had ended before the backup.
                required:
                - askedAt
                type: object
              idleSince:
                format: date-time
                type: string
                description: 'With an idleTimeout: since when it has had no owner.'
              firstFreeAt:
                format: date-time
                type: string
                description: 'After a no: the first later startsAt that fits with nothing moved, if there
                  is one within a year. While it is tentative: the first that would be firm, if one is
                  known. For a recurring schedule: the first window from which all fit.'
              confirmedUntil:
                format: date-time
                type: string
                description: 'For a recurring schedule: the end of the last confirmed window. Absent if
                  all or none are. dibs checks a year ahead, or to the schedule''s end or the queue''s
                  maxAdvance, and moves this on each day. Later requests respect all the windows that
                  the schedule claims, at any date.'
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have 63 characters at most
          rule: size(self.metadata.name) <= 63
