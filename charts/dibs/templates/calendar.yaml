# How much is free to book. It is in kube-public, as a team cannot find the release's namespace.
# The leader writes the data. The chart states none, so that no upgrade or sync takes it for drift.
apiVersion: v1
kind: ConfigMap
{{ include "dibs.metadata" (list . "dibs-calendar") }}
  namespace: kube-public
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.metadata" (list . "dibs-calendar-writer") }}
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-calendar]
    verbs: [get, patch]
  # To make it again if it is deleted, with the marks of the release that this Role has.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [dibs-calendar-writer]
    verbs: [get]
---
# A Role cannot limit `create` to a name, and kubeadm trusts the ConfigMap cluster-info in this namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-calendar") }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-public}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
  matchConditions:
    - name: the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  validations:
    - expression: object.metadata.name == 'dibs-calendar'
      message: dibs may create only the ConfigMap dibs-calendar in kube-public
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-calendar") }}
spec:
  policyName: dibs-calendar
  validationActions: [Deny]
---
{{ include "dibs.binding" (list . "Role" "dibs-calendar-writer" "dibs" "kube-public") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.metadata" (list . "dibs-calendar-reader") }}
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-calendar]
    verbs: [get]
{{- /* The value is absent after `helm upgrade --reuse-values` from a chart without it. */}}
{{- with hasKey .Values "calendarReaders" | ternary .Values.calendarReaders (list "system:authenticated") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "dibs.metadata" (list $ "dibs-calendar-reader") }}
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dibs-calendar-reader}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
