{{- if .Values.webhook.enabled }}
# The operator fills in caBundle, so every render of this is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "dibs.metadata" (list . "dibs") }}
  annotations:
    # Or AKS would rewrite each namespaceSelector, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  # Only the next entry may give a pod the owners' class. This one runs first, and once, and takes the class from
  # a pod that comes with it. While dibs is down, such a pod is refused.
  - name: unprotect.dibs.dev
    {{- include "dibs.webhook" (list . "unprotect") | nindent 4 }}
    failurePolicy: Fail
    reinvocationPolicy: Never
    matchConditions:
      - name: names-the-owners-class
        expression: object.spec.?priorityClassName.orValue('') == 'dibs-owner'
  - name: route.dibs.dev
    {{- include "dibs.webhook" (list . "route") | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace .Values.holds.namespace | uniq | toJson }}
    matchConditions:
      - name: concerns-dibs
        expression: >-
          object.spec.?nodeName.orValue('') == ''
          && object.spec.schedulerName in {{ concat (list "default-scheduler") (include "dibs.kubeSchedulers" . | fromJsonArray) .Values.schedulerNames | toJson }}
          && !object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'DaemonSet')
          {{- if include "dibs.feature" (list . "Resources") }}
          || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name,
          name in {{ list .Values.colocation.cpuResourceName .Values.colocation.memoryResourceName | toJson }}))
          {{- end }}
  # The operator sends a dry run through this one, to learn whether the API server can reach it.
  - name: probe.dibs.dev
    {{- include "dibs.webhook" (list . "route") | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Values.holds.namespace | quote }}
    objectSelector:
      matchLabels:
        dibs.dev/probe: "true"
  # A workload that a Booking will start waits for that, also if it is deleted and applied again.
  - name: suspend.dibs.dev
    {{- include "dibs.webhook" (list . "suspend") | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: Never
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace .Values.holds.namespace | uniq | toJson }}
    matchConditions:
      - name: could-be-booked
        expression: >-
          object.metadata.?name.orValue('') != ''
          && !object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false))
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "dibs.metadata" (list . "dibs-owner") }}
description: The webhook of dibs gives it to protected owners. Only system pods outrank it, and it evicts nobody.
value: 1000000000
preemptionPolicy: Never
---
# RBAC cannot confine the right to delete to one class. An eviction is no DELETE, so it is not affected.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-deletions") }}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Values.holds.namespace | quote }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: dibs
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  validations:
    - expression: oldObject.spec.?priorityClassName.orValue('') == 'dibs-owner'
      message: outside its holds' namespace, dibs may delete only pods of the class dibs-owner
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-deletions") }}
spec:
  policyName: dibs-deletions
  validationActions: [Deny]
---
apiVersion: v1
kind: Service
{{ include "dibs.localMetadata" (list . "dibs-webhook") }}
spec:
  selector:
    {{- include "dibs.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.localMetadata" (list . "dibs-webhook") }}
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-webhook]
    verbs: [get, update]
---
{{ include "dibs.binding" (list . "Role" "dibs-webhook" "dibs" .Release.Namespace) }}
{{- else if .Values.protectOwners }}
{{- fail "protectOwners needs webhook.enabled" }}
{{- end }}
