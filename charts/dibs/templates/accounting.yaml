{{- /* The ConfigMaps of the accounting records: the present, and one for each of 90 days. */}}
{{- define "dibs.records" -}}
[dibs-accounting{{ range until 90 }}, dibs-accounting-{{ . }}{{ end }}]
{{- end }}
{{- /* What `dibs report` reads. The Lease shows whether dibs still runs. */}}
{{- define "dibs.reportRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ include "dibs.records" . }}
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [dibs]
  verbs: [get]
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-report-viewer") }}
rules:
  {{- include "dibs.reportRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.localMetadata" (list . "dibs-accounting") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ include "dibs.records" . }}
    verbs: [get, update]
---
{{ include "dibs.binding" (list . "Role" "dibs-accounting" "dibs" .Release.Namespace) }}
  # The uninstall closes the records.
  - kind: ServiceAccount
    name: dibs-cleanup
    namespace: {{ .Release.Namespace | quote }}
