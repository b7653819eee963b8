{{- $labels := include "dibs.withLabels" (dict "own" (include "dibs.labels" .) "extra" .Values.metrics.labels "name" "metrics.labels") }}
{{- if .Values.metrics.serviceMonitor }}
apiVersion: v1
kind: Service
{{ include "dibs.localMetadata" (list . "dibs-metrics") }}
spec:
  clusterIP: None
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "dibs.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: dibs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "dibs.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      # Or a team's namespace would become the label exported_namespace.
      honorLabels: true
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dibs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dibs-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (fromYaml $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  dibs.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
