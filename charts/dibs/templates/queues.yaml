# Whoever makes, changes or deletes something in a queue needs the verb `use` on that queue.
# That is the queue that it is in and the one that it goes to, and covers labels, annotations, finalizers, owner
# references, `scale` and `status`. The verb `*` includes `use`. Any editor may change what is in no queue. The
# namespace controller, dibs and its cleanup Job need nothing more. Until dibs has written a set's status.selector, a
# moment after the set is made or labelled, only a user who may use every queue can scale it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-queues") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.koordinator.sh]
        apiVersions: ["*"]
        resources: [reservations, reservations/status]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [dibs.dev]
        apiVersions: ["*"]
        resources: [reservationsets, reservationsets/status, reservationsets/scale]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-dibs
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  variables:
    # The garbage collector may delete anything, under whatever name it runs. So it could delete this policy too.
    - name: exempt
      expression: >-
        authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicies')
        .name('dibs-queues').check('delete').allowed()
    - name: scaled
      expression: request.kind.kind == 'Scale'
    # A Scale has no labels. It has the selector of the set's members, in which dibs names the queue.
    - name: selector
      expression: "variables.scaled ? string(dyn(oldObject).?status.?selector.orValue('')) : ''"
    - name: former
      expression: >-
        variables.scaled ? (variables.selector.split('dibs.dev/queue=') + [''])[1].split(',')[0]
        : oldObject == null ? '' : string(oldObject.metadata.?labels[?'dibs.dev/queue'].orValue(''))
    - name: queue
      expression: >-
        variables.scaled || object == null ? variables.former
        : string(object.metadata.?labels[?'dibs.dev/queue'].orValue(''))
    - name: status
      expression: "dyn(oldObject == null ? {} : dyn(oldObject).?status.orValue({}))"
    # The sets that it is a member of, after the write and before it.
    - name: sets
      expression: >-
        [dyn(object), dyn(oldObject)].map(each, each == null ? [] : each.metadata.?ownerReferences.orValue([])
          .filter(r, r.kind == 'ReservationSet').map(r, r.apiVersion + ' ' + r.uid))
  validations:
    - expression: >-
        variables.former == ''
        || authorizer.group('dibs.dev').resource('reservationqueues').name(variables.former).check('use').allowed()
        || variables.exempt
      messageExpression: >-
        'it is in the queue ' + variables.former + ', and you lack the verb "use" on that ReservationQueue'
      reason: Forbidden
    - expression: >-
        variables.queue in ['', variables.former]
        || authorizer.group('dibs.dev').resource('reservationqueues').name(variables.queue).check('use').allowed()
      messageExpression: >-
        'the label dibs.dev/queue names ' + variables.queue + ', and you lack the verb "use" on that ReservationQueue'
      reason: Forbidden
    - expression: >-
        !variables.scaled || variables.selector != ''
        || authorizer.group('dibs.dev').resource('reservationqueues').check('use').allowed()
      message: dibs has yet to report which queue this set is in. Try again, or patch spec.replicas
      reason: Forbidden
    # What is held already would escape the new queue's limit and node groups.
    - expression: >-
        variables.former in ['', variables.queue]
        || (variables.status.?nodeName.orValue('') == ''
          && variables.status.?available.orValue(0) == 0 && variables.status.?inUse.orValue(0) == 0
          && !variables.status.?conditions.orValue([]).exists(each, each.?reason.orValue('') == 'Shortfall'))
      message: the label dibs.dev/queue cannot be changed or removed while capacity is held
    # A set that holds capacity may be given a queue, as its members wait outside until that admits it.
    - expression: >-
        variables.former != '' || variables.queue == '' || variables.status.?nodeName.orValue('') == ''
        || authorizer.group('dibs.dev').resource('reservationqueues').check('use').allowed()
      message: >-
        what it holds would pass the queue's limit unchecked, so only who may use every queue
        can add the label dibs.dev/queue while capacity is held
      reason: Forbidden
    # A member is admitted with its set, so nothing else may pass for one, and none may leave.
    - expression: >-
        object == null || variables.sets[0] == variables.sets[1]
        || authorizer.group('dibs.dev').resource('reservationsets').subresource('status').check('patch').allowed()
        || variables.exempt
      message: only dibs makes a reservation a member of a ReservationSet, or takes it out of one
      reason: Forbidden
    # Without its set's label, a member would escape the queue, and be open to every team.
    - expression: >-
        variables.former == variables.queue || size(variables.sets[1]) == 0
        || authorizer.group('dibs.dev').resource('reservationsets').subresource('status').check('patch').allowed()
      message: a member is in the queue of its ReservationSet, so change the label dibs.dev/queue there
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-queues") }}
spec:
  policyName: dibs-queues
  validationActions: [Deny]
---
# Refuses a priority above the queue's maxPriority. An object that is stored with one can keep it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-max-priority") }}
spec:
  # dibs caps whatever gets past this policy, such as the value of a PriorityClass.
  failurePolicy: Ignore
  paramKind: {apiVersion: dibs.dev/v1alpha1, kind: ReservationQueue}
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: dibs.dev/queue, operator: Exists}
    resourceRules:
      - {apiGroups: [scheduling.koordinator.sh], apiVersions: ["*"], resources: [reservations], operations: [CREATE, UPDATE]}
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: its-queue
      expression: object.metadata.?labels[?'dibs.dev/queue'].orValue('') == params.metadata.name
    # A member has its set's template, which may have been stored before the queue got its maxPriority.
    - name: not-a-member
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'ReservationSet')"
  variables:
    # The status has the ancestors' too, unless it is about an earlier spec.
    - name: caps
      expression: >-
        [dyn(params.?spec.?maxPriority.orValue(null)),
         params.?status.?observedGeneration.orValue(0) == params.metadata.generation
           ? dyn(params.status.?maxPriority.orValue(null)) : dyn(null)
        ].filter(each, each != null).map(each, int(each))
    # The priorities that are stated as numbers: the new ones, and the old ones if it was in this queue before.
    - name: stated
      expression: >-
        [dyn(object), dyn(oldObject)].map(each,
          each == null || each.metadata.?labels[?'dibs.dev/queue'].orValue('') != params.metadata.name ? []
          : (request.kind.kind == 'Reservation' ? [each.spec.template] : each.spec.tasks.map(task, task.template))
            .filter(template, dyn(template.?spec.?priorityClassName.orValue(null)) in [dyn(null), dyn('')])
            .map(template, dyn(template.?spec.?priority.orValue(null)))
            .map(own, own != null ? string(own) : string(each.metadata.labels[?'koordinator.sh/priority'].orValue('')))
            .filter(text, text.matches('^-?[0-9]{1,18}$')).map(text, int(text)))
    - name: tooHigh
      expression: >-
        variables.stated[0].filter(each, variables.caps.exists(cap, each > cap) && !(each in variables.stated[1]))
  validations:
    - expression: size(variables.tooHigh) == 0
      messageExpression: >-
        'the priority ' + string(variables.tooHigh[0]) + ' is above ' + string(variables.caps.min())
        + ', the maxPriority that applies in queue ' + string(params.metadata.name)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-max-priority") }}
spec:
  policyName: dibs-max-priority
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
