{{- if .Values.crds.install }}
# Generated from operator/dibs/api by `./dev generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancewindows.dibs.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: dibs.dev
  scope: Cluster
  names:
    kind: MaintenanceWindow
    listKind: MaintenanceWindowList
    singular: maintenancewindow
    plural: maintenancewindows
    shortNames:
    - maint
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
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Nodes
      type: integer
      jsonPath: .status.nodeCount
      priority: 0
    - name: Start
      type: string
      jsonPath: .status.window.start
      priority: 0
    - name: End
      type: string
      jsonPath: .status.window.end
      priority: 0
    - name: Displaced
      type: integer
      jsonPath: .status.displacedCount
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
        description: A MaintenanceWindow takes nodes out of the calendar for a time. It drains nothing.
          dibs never refuses one for lack of room. Windows may overlap, and every field can be edited
          at any time. During a window, kube-scheduler still places pods on the nodes, and owners still
          join a reservation that could not move.
        properties:
          apiVersion:
            type: string
            description: dibs.dev/v1alpha1
          kind:
            type: string
            description: MaintenanceWindow
          metadata:
            type: object
          spec:
            description: Which nodes are down, and when.
            properties:
              nodeNames:
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                description: Up to 5,000 nodes, by name. A node may be down, or may not exist yet.
                nullable: true
              nodeSelector:
                description: The nodes by label, in place of nodeNames. It follows the nodes' labels as
                  they change.
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                      nullable: true
                    type: object
                    description: Labels that the node must have, with these values. {} matches every node.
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
                        message: In and NotIn need at least one value; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 64
                    type: array
                    description: Conditions that must all hold. At most 64.
                    nullable: true
                type: object
                x-kubernetes-validations:
                - message: 'needs matchLabels or matchExpressions. For every node, write matchLabels:
                    {}'
                  rule: has(self.matchLabels) || has(self.matchExpressions)
                nullable: true
              schedule:
                description: When the nodes are out of the calendar.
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
                    description: How long the nodes are out of the calendar, in elapsed time.
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be a duration of 0 or more: write one such as 90s, 1h30m, 30d or
                        2w'
                      rule: "type(self) == int ? self == 0 : self.matches(r'^\\+?(0|((\\d+(\\.\\d*)?|\\\
                        .\\d+)([nu\xB5\u03BCm]?s|[mhdw]))+)$') && !self.matches(r'\\d{6}d|\\d{5}w') &&\
                        \ duration(self.replace('d', 'h').replace('w', 'h')) >= duration('0s')"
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
            required:
            - schedule
            type: object
            x-kubernetes-validations:
            - message: needs either nodeNames or nodeSelector
              rule: has(self.nodeNames) != has(self.nodeSelector)
          status:
            description: Which nodes it covers, and who cannot move. Written by dibs.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status is about.
              phase:
                enum:
                - Scheduled
                - Active
                - Ended
                - Invalid
                type: string
                description: 'Scheduled: a window is to come. Active: a window has begun. Ended: no window
                  is left. Invalid: the spec cannot be used, and no node is out of the calendar.'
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
                description: Ready is True if nothing that is booked or reserved needs the nodes during
                  the maintenance. Warning is there only while a name or the selector matches no node.
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeCount:
                type: integer
                description: How many of the cluster's nodes it covers.
              nodes:
                items:
                  type: string
                type: array
                description: The first 50 of those nodes, by name.
              window:
                description: The present or next window.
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
              displacedCount:
                type: integer
                description: How many bookings, sets and reservations cannot move out of its way.
              displaced:
                items:
                  description: A booking, set or reservation that needs one of the nodes during the maintenance.
                  properties:
                    kind:
                      description: The object's kind.
                      enum:
                      - Booking
                      - ReservationSet
                      - Reservation
                      type: string
                    namespace:
                      type: string
                      description: The namespace of a Booking.
                    name:
                      description: The object's name.
                      type: string
                    reason:
                      description: 'Why it cannot move. NoRoom: no other node has room. InUse: its pods
                        run there. Pinned: it may not leave its node.'
                      type: string
                    at:
                      format: date-time
                      type: string
                      description: When the maintenance first meets it.
                    recurs:
                      type: boolean
                      description: Whether its schedule recurs. Only the windows that meet the maintenance
                        are displaced then.
                  required:
                  - kind
                  - name
                  - reason
                  type: object
                type: array
                description: The first 50 of those, the earliest first. It includes a newer booking whose
                  place on a node that stays up has gone to an older one.
            type: object
        required:
        - spec
        type: object
{{- end }}
