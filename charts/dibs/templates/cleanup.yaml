{{- /* Hooks, so that these wide rights exist only during an uninstall. */}}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook | toJson }}
apiVersion: v1
kind: ServiceAccount
{{ include "dibs.localMetadata" (list . "dibs-cleanup") }}
  annotations: {{ $first }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-cleanup") }}
  annotations: {{ $first }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: [dibs-lending, dibs-levels]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, patch, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-webhook]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [dibs]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dibs]
    verbs: [get, update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [dibs]
    verbs: [delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, delete]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [patch]
  - apiGroups: [dibs.dev]
    resources: [reservationsets, bookings, maintenancewindows]
    verbs: [get, list]
  - apiGroups: [dibs.dev]
    resources: [reservationsets/status, bookings/status, maintenancewindows/status]
    verbs: [patch]
  - apiGroups: [dibs.dev]
    resources: [reservationqueues]
    verbs: [use]
  - apiGroups: [dibs.dev]
    resources: [reservationsets]
    verbs: [delete]
  - apiGroups: [dibs.dev]
    resources: [standings]
    verbs: [list, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, admissionchecks]
    verbs: [get, list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "dibs.metadata" (list . "dibs-cleanup") }}
  annotations: {{ $first }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dibs-cleanup}
subjects:
  - {kind: ServiceAccount, name: dibs-cleanup, namespace: {{ .Release.Namespace | quote }}}
---
# If the Job finds no room, the operator scales itself to zero to make some.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.localMetadata" (list . "dibs-make-room") }}
  annotations: {{ $first }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [dibs]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "dibs.localMetadata" (list . "dibs-make-room") }}
  annotations: {{ $first }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dibs-make-room}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
{{ include "dibs.localMetadata" (list . "dibs-cleanup") }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "dibs.withLabels" (dict "own" "app.kubernetes.io/name: dibs-cleanup" "extra" .Values.podLabels "name" "podLabels") | nindent 8 }}
    spec:
      serviceAccountName: dibs-cleanup
      restartPolicy: Never
      {{- include "dibs.pod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "dibs.container" . | nindent 10 }}
          args: [cleanup, --namespace, {{ .Release.Namespace | quote }}]
          resources:
            {{- with .Values.cleanupResources }}
            {{- toYaml . | nindent 12 }}
            {{- else }}
            {{- $limits := (.Values.resources | default dict).limits | default dict }}
            # It requests nothing, so that it fits on a full node. A request that is left out would equal its limit.
            requests: {cpu: "0", memory: "0"{{ if hasKey $limits "ephemeral-storage" }}, ephemeral-storage: "0"{{ end }}}
            limits: {{ pick $limits "cpu" "memory" "ephemeral-storage" | toJson }}
            {{- end }}
          {{- if .Values.extraEnv }}
          env:
            {{- include "dibs.extraEnv" . | nindent 12 }}
          {{- end }}
