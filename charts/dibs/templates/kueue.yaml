# Kueue ranks a workload by the class that its template names, before any pod exists that could be refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-kueue") }}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list .Release.Namespace .Values.holds.namespace | toJson }}
    resourceRules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], resources: [workloads], operations: [CREATE, UPDATE]}
      # A Job's Workload would be refused anyway. This way its author gets the answer.
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
  variables:
    # The PriorityClass that ranks the new object, and on an update the old one. Empty if there is none.
    # A Workload has priorityClassRef in v1beta2, and priorityClassName and priorityClassSource in v1beta1.
    - name: classes
      expression: >-
        [dyn(object), dyn(oldObject)].filter(each, each != null).map(each, string(
          request.kind.kind == 'Job'
          ? (each.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
            && each.metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('') == ''
            ? each.spec.template.spec.?priorityClassName.orValue('') : '')
          : (each.?spec.?priorityClassRef.?kind.orValue('') != 'WorkloadPriorityClass'
            && each.?spec.?priorityClassSource.orValue('') != 'kueue.x-k8s.io/workloadpriorityclass'
            ? each.?spec.?priorityClassRef.?name.orValue(each.?spec.?priorityClassName.orValue('')) : '')))
  validations:
    # What is stored with such a class can keep it, so that it can finish and be deleted.
    - expression: >-
        !variables.classes[0]
        .matches('^dibs-(owner|operator|operator-nonpreempting|hold|bridge|(ask|preempt)-(minus-)?[0-9]+)$')
        || (oldObject != null && variables.classes[0] == variables.classes[1])
      messageExpression: >-
        'Kueue may not rank a workload by the priority class ' + variables.classes[0] + ', which belongs to dibs: '
        + 'take priorityClassName out of the pod template, '
        + 'or name a WorkloadPriorityClass in the label kueue.x-k8s.io/priority-class'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-kueue") }}
spec:
  policyName: dibs-kueue
  validationActions: [Deny]
