# Whoever spends a queue's limit needs the verb `use` on that queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-queues") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [scheduling.koordinator.sh], apiVersions: ["*"], resources: [reservations], operations: [CREATE, UPDATE]}
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-dibs
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  variables:
    - name: queue
      expression: object.metadata.?labels[?'dibs.dev/queue'].orValue('')
    - name: former
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'dibs.dev/queue'].orValue('')"
    - name: sets
      expression: object.metadata.?ownerReferences.orValue([]).filter(r, r.kind == 'ReservationSet').map(r, r.uid)
    - name: formerSets
      expression: "oldObject == null ? [] : oldObject.metadata.?ownerReferences.orValue([]).map(r, r.uid)"
  validations:
    - expression: >-
        variables.queue == '' || (variables.queue == variables.former && object.spec == oldObject.spec)
        || authorizer.group('dibs.dev').resource('reservationqueues').name(variables.queue).check('use').allowed()
      messageExpression: >-
        'the label dibs.dev/queue names ' + variables.queue + ', and you lack the verb "use" on that ReservationQueue'
      reason: Forbidden
    # What is held already would escape the new queue's limit and node groups.
    - expression: >-
        oldObject == null || variables.queue == variables.former || (variables.former == '' && variables.queue != '')
        || (oldObject.?status.?nodeName.orValue('') == '' && oldObject.?status.?available.orValue(0) == 0)
      message: the label dibs.dev/queue cannot be changed or removed while capacity is held
    # A member is admitted with its set, so nothing else may pass for one.
    - expression: >-
        variables.sets.all(uid, uid in variables.formerSets)
        || authorizer.group('dibs.dev').resource('reservationsets').subresource('status').check('patch').allowed()
      message: only dibs makes a reservation a member of a ReservationSet
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-queues") }}
spec:
  policyName: dibs-queues
  validationActions: [Deny]
