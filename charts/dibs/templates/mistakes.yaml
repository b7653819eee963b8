# Refuses a manifest that can never do what it says. An object that is stored with such a mistake can keep it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-mistakes") }}
spec:
  # What gets past this policy has a Warning condition instead.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [scheduling.koordinator.sh], apiVersions: ["*"], resources: [reservations], operations: [CREATE, UPDATE]}
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets, bookings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-dibs
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  variables:
    # The new spec, and on an update the old one. `fractions` and `times` have an entry for each.
    - name: specs
      expression: "[dyn(object), dyn(oldObject)].filter(each, each != null).map(each, each.spec)"
    # Kubernetes 1.30 cannot flatten lists, so they are joined as text. isInteger() would refuse 1000m.
    - name: fractions
      expression: >-
        variables.specs.map(spec,
          (request.kind.kind == 'Reservation' ? [spec.template] : spec.tasks.map(task, task.template))
          .map(template, dyn(template.?spec.orValue(null))).map(pod,
            [dyn(pod.?containers.orValue(null)), dyn(pod.?initContainers.orValue(null)), dyn([pod])]
            .filter(parts, parts != null).map(parts, parts.map(part,
              [dyn(part.?resources.?requests.orValue(null)), dyn(part.?resources.?limits.orValue(null)),
               dyn(part.?overhead.orValue(null))]
              .filter(amounts, amounts != null).map(amounts, amounts.filter(name,
                name.contains('/') && !name.contains('kubernetes.io/') && amounts[name] != null
                && [quantity(string(amounts[name]))].exists(amount,
                  amount.compareTo(quantity(string(int(amount.asApproximateFloat() + 0.5)))) != 0)
              ).map(name, string(name) + ' ' + string(amounts[name]) + ',').join()).join()
            ).join()).join()
          ).join().split(','))
    - name: newFractions
      expression: >-
        variables.fractions[0].filter(each, each != '' && (oldObject == null || !(each in variables.fractions[1])))
    # The limits here are those of dibs/api/limits.py.
    - name: outOfBounds
      expression: >-
        variables.specs.map(spec,
          (request.kind.kind == 'Reservation' ? [spec.template] : spec.tasks.map(task, task.template))
          .map(template, dyn(template.?spec.orValue(null))).map(pod,
            [dyn(pod.?containers.orValue(null)), dyn(pod.?initContainers.orValue(null)), dyn([pod])]
            .filter(parts, parts != null).map(parts, parts.map(part,
              [dyn(part.?resources.?requests.orValue(null)), dyn(part.?resources.?limits.orValue(null)),
               dyn(part.?overhead.orValue(null))]
              .filter(amounts, amounts != null).map(amounts, amounts.filter(name, amounts[name] != null).map(name,
                !name.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                ? '"' + string(name) + '", which is not a resource name such as cpu or example.com/gpu;'
                : [name == 'cpu' ? '1M' : '1Pi'].map(most,
                  quantity(string(amounts[name])).asApproximateFloat() > quantity(most).asApproximateFloat()
                  ? string(name) + ' ' + string(amounts[name]) + ', and the limit is ' + most + ';' : '').join()
              ).join()).join()
            ).join()).join()
          ).join().split(';'))
    - name: newOutOfBounds
      expression: >-
        variables.outOfBounds[0].filter(each, each != '' && (oldObject == null || !(each in variables.outOfBounds[1])))
    - name: members
      expression: >-
        variables.specs.map(spec, request.kind.kind == 'Reservation' || spec.?replicas.orValue(null) != null
          ? 0 : spec.tasks.map(task, int(task.replicas)).sum())
    # The size of a Booking's spec. Less the space after each comma, this text is as long as its JSON.
    - name: bytes
      expression: >-
        variables.specs.map(spec, request.kind.kind == 'Booking' ? size('%s'.format([spec]).replace(', ', ',')) : 0)
    - name: times
      expression: >-
        variables.specs.map(spec,
          [dyn(spec.?schedule.?startsAt.orValue(null)), dyn(spec.?ttl.orValue(null)), dyn(spec.?expires.orValue(null))]
          .map(each, each == null ? '' : string(each)))
    - name: newBadTimes
      expression: >-
        [variables.times[0][0], variables.times[0][2]].filter(each, each != ''
          && (oldObject == null || !(each in variables.times[1]))
          && (each.startsWith('0000')
            || !each.matches('^[0-9]{4}-[0-9-]{5}[Tt][0-9:]{8}([.,][0-9]+)?([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))
    - name: startsAt
      expression: "oldObject != null && variables.times[0] == variables.times[1] ? '' : variables.times[0][0]"
    - name: ttl
      expression: variables.times[0][1]
    # duration() knows no days or weeks.
    - name: lifetime
      expression: >-
        variables.ttl.findAll('[0-9.]+[^0-9.]+').map(part, part.endsWith('d') || part.endsWith('w')
          ? duration(string(int(double(part.find('[0-9.]+')) * (part.endsWith('d') ? 86400.0 : 604800.0))) + 's')
          : duration(part)).sum()
    - name: expires
      expression: variables.times[0][2]
    - name: reclaimWithin
      expression: >-
        [dyn(object), dyn(oldObject)].filter(each, each != null)
        .map(each, string(each.metadata.?annotations[?'dibs.dev/reclaim-within'].orValue('0')))
  validations:
    # The pattern is that of dibs/api/durations.py. With so few digits, no duration is too long.
    - expression: >-
        (oldObject != null && variables.reclaimWithin[0] == variables.reclaimWithin[1])
        || (variables.reclaimWithin[0].matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)([num]?s|[mhdw]))+)$')
          && !variables.reclaimWithin[0].matches('[0-9]{10}|[0-9]{7}[mh]|[0-9]{5}[dw]'))
      messageExpression: >-
        'the annotation dibs.dev/reclaim-within must be a duration such as 60s or 5m, not "'
        + variables.reclaimWithin[0] + '"'
    - expression: >-
        [variables.specs.map(spec,
          (request.kind.kind == 'Reservation' ? [spec.template] : spec.tasks.map(task, task.template))
          .map(template, dyn(template.?spec.?priorityClassName.orValue(null))).exists(name, name != null
            && name.matches('^dibs-(operator|operator-nonpreempting|owner|hold|bridge|(ask|preempt)-(minus-)?[0-9]+)$')))
        ].all(named, !named[0] || (oldObject != null && named[1]))
      message: a template may not name one of the priority classes of dibs itself
    - expression: size(variables.newOutOfBounds) == 0
      messageExpression: "'a template asks for ' + variables.newOutOfBounds[0]"
    - expression: size(variables.newBadTimes) == 0
      messageExpression: "variables.newBadTimes[0] + ' is not a time such as 2030-01-31T18:00:00+01:00'"
    - expression: variables.members[0] <= 10000 || (oldObject != null && variables.members[0] <= variables.members[1])
      messageExpression: >-
        'the tasks have ' + string(variables.members[0]) + ' members in all, and the limit is 10000'
    - expression: variables.bytes[0] <= 65536 || (oldObject != null && variables.bytes[0] <= variables.bytes[1])
      messageExpression: >-
        'the spec takes ' + string((variables.bytes[0] + 1023) / 1024) + ' KiB, and the limit for a Booking is 64 KiB'
    - expression: size(variables.newFractions) == 0
      messageExpression: >-
        'a template asks for ' + variables.newFractions[0]
        + ', but a pod can have only whole devices: write a whole number'
    - expression: >-
        variables.startsAt == '' || !variables.ttl.matches('[1-9]')
        || timestamp(dyn(object).metadata.creationTimestamp) + variables.lifetime
          > timestamp(variables.startsAt.upperAscii())
      messageExpression: >-
        'spec.ttl counts from creation, so ' + variables.ttl + ' ends before the window starts at '
        + variables.startsAt + ': remove it, and the set ends with its window'
    - expression: >-
        variables.startsAt == '' || variables.expires == ''
        || timestamp(variables.expires.upperAscii()) > timestamp(variables.startsAt.upperAscii())
      messageExpression: >-
        'spec.expires ends the set before the window starts at ' + variables.startsAt
        + ': remove it, and the set ends with its window'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-mistakes") }}
spec:
  policyName: dibs-mistakes
  validationActions: [Deny]
