apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-hold
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Keeps reserved capacity. Only system pods can evict a pod of this class.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-bridge
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Covers the share of an owner that is leaving, without getting other pods evicted.
value: -1000000000
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-ask-0
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Asks for capacity at priority 0 and evicts nobody. dibs creates the other dibs-ask classes.
value: 0
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "dibs.metadata" (list . "dibs-operator-nonpreempting") }}
description: Puts the dibs operator first in line for free room, and evicts nobody.
value: 1000000000
preemptionPolicy: Never
---
# Used only if the value priorityClassName names it. It is a second class because a policy cannot be changed.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "dibs.metadata" (list . "dibs-operator") }}
description: Lets the dibs operator start on a full cluster. It cannot evict a dibs-hold pod.
value: 1000000000
preemptionPolicy: PreemptLowerPriority
---
# Kubernetes lets any pod name any class, and with most of these it would outrank every workload.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-priority-classes") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: a-class-of-dibs
      expression: >-
        object.spec.?priorityClassName.orValue('')
        .matches('^dibs-(operator|operator-nonpreempting|hold|bridge|(ask|preempt)-(minus-)?[0-9]+)$')
  validations:
    - expression: >-
        object.spec.priorityClassName.startsWith('dibs-operator')
        ? request.namespace == '{{ .Release.Namespace }}'
        && object.spec.?serviceAccountName.orValue('') in ['dibs', 'dibs-cleanup', 'dibs-ui']
        : request.namespace == '{{ .Values.holds.namespace }}'
      messageExpression: >-
        'only the pods of dibs itself may use the priority class ' + object.spec.priorityClassName
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-priority-classes") }}
spec:
  policyName: dibs-priority-classes
  validationActions: [Deny]
