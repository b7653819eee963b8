{{- if eq .Values.holds.namespace .Release.Namespace }}
{{- fail "holds.namespace must differ from the release's namespace: dibs may create and delete any pod in it" }}
{{- end }}
{{- $own := printf "%s\npod-security.kubernetes.io/enforce: restricted" (include "dibs.labels" .) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.holds.namespace | quote }}
  labels:
    {{- include "dibs.withLabels" (dict "own" $own "extra" .Values.holds.namespaceLabels "name" "holds.namespaceLabels") | nindent 4 }}
---
# Holds run as this account, which has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dibs-hold
  namespace: {{ .Values.holds.namespace | quote }}
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
automountServiceAccountToken: false
