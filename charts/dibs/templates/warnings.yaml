# What kubectl prints about a manifest that is accepted, but will not do what it says.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-warnings") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [scheduling.koordinator.sh], apiVersions: ["*"], resources: [reservations], operations: [CREATE, UPDATE]}
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets, bookings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-dibs
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  variables:
    - name: phase
      expression: "oldObject == null ? '' : oldObject.?status.?phase.orValue('')"
    - name: templates
      expression: >-
        request.kind.kind == 'Reservation' ? [dyn(object).spec.template] : dyn(object).spec.tasks.map(task, task.template)
    - name: annotations
      expression: >-
        ([dyn(object)] + variables.templates).map(each, each.?metadata.?annotations.orValue(null)).filter(each, each != null)
  validations:
    # A Booking whose members were all used can still be extended for their owners.
    - expression: >-
        !(variables.phase in ['Expired', 'Failed'] || (variables.phase == 'Succeeded' && request.kind.kind != 'Booking'))
        || object.spec == oldObject.spec
      messageExpression: >-
        'this edit does nothing, because the ' + request.kind.kind + ' has ended (' + variables.phase
        + '): delete it and apply it again'
    - expression: >-
        !variables.annotations.exists(each,
          each.exists(key, key.startsWith('gang.scheduling.koordinator.sh/') && each[key] != null))
      message: >-
        dibs does not honour the annotations gang.scheduling.koordinator.sh/*: to reserve all or nothing,
        use a ReservationSet with minAvailable
    - expression: >-
        !([dyn(object).spec] + (request.kind.kind == 'Reservation' ? [] : dyn(object).spec.tasks))
        .map(each, dyn(each.?owners.orValue(null))).exists(owners, owners != null && owners.exists(owner,
          [dyn(owner.?labelSelector.?matchLabels.orValue(null))].exists(labels,
            labels != null && labels.exists(key, labels[key] == null))))
      message: a label under an owner's matchLabels has no value, so it is left out, and more pods match
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-warnings") }}
spec:
  policyName: dibs-warnings
  validationActions: [Warn]
