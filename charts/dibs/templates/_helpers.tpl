{{- define "dibs.selectorLabels" -}}
app.kubernetes.io/name: dibs
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dibs.labels" -}}
{{ include "dibs.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* A scalar as text. toString would turn 1000000 from a values file into 1e+06. */}}
{{- define "dibs.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* A map as a JSON object of strings, since --set makes a boolean of `false` and a number of `1`. */}}
{{- define "dibs.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- $_ := set $strings $key (include "dibs.text" $value) }}
{{- end }}
{{- toJson $strings }}
{{- end }}

{{/* The chart's labels (`own`, as YAML) with those of the value called `name` (`extra`). */}}
{{- define "dibs.withLabels" -}}
{{- $labels := fromYaml .own }}
{{- range $key, $value := include "dibs.strings" .extra | fromJson }}
{{- if hasKey $labels $key }}
{{- fail (printf "%s: the chart sets the label %s itself" $.name $key) }}
{{- end }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* As JSON. `helm upgrade --reuse-values` leaves out a value that the last release did not have. */}}
{{- define "dibs.kubeSchedulers" -}}
{{- $names := hasKey .Values "kubeSchedulerNames" | ternary .Values.kubeSchedulerNames (list "gke.io/optimize-utilization-scheduler") }}
{{- range $names }}
{{- if has . $.Values.schedulerNames }}
{{- fail (printf "kubeSchedulerNames: %s is in schedulerNames too, whose pods only dibs binds" .) }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{- define "dibs.image" -}}
{{ .Values.image.repository }}:{{ include "dibs.text" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}

{{/* The metadata of a cluster-scoped object: (list $ "name"). */}}
{{- define "dibs.metadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "dibs.labels" (first .) | nindent 4 }}
{{- end }}

{{/* The same, in the release's namespace. */}}
{{- define "dibs.localMetadata" -}}
{{ include "dibs.metadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* Gives a role to a ServiceAccount of the release: (list $ "ClusterRole" "name" "account" "namespace or empty"). */}}
{{- define "dibs.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
{{ include "dibs.metadata" (list (first .) (index . 2)) }}
  {{- with index . 4 }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* What the operator, the page and the cleanup Job have in common. */}}
{{- define "dibs.pod" -}}
priorityClassName: {{ .Values.priorityClassName | default "dibs-operator-nonpreempting" | quote }}
# A Service named dibs would add DIBS_* variables, which look like settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ include "dibs.strings" . }}
{{- end }}
{{- with .Values.affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "dibs.container" -}}
image: {{ include "dibs.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The value extraEnv, as items of a container's env. */}}
{{- define "dibs.extraEnv" -}}
{{- range .Values.extraEnv }}
{{- if hasPrefix "DIBS_" .name }}
{{- fail (printf "extraEnv: the chart sets the DIBS_* variables itself, so set %s through its value" .name) }}
{{- end }}
{{- $text := hasKey . "value" | ternary (dict "value" (include "dibs.text" .value)) dict }}
- {{ merge $text (omit . "value") | toJson }}
{{- end }}
{{- end }}

{{/* What the webhook's entries have in common: (list $ "path"). */}}
{{- define "dibs.webhook" -}}
admissionReviewVersions: [v1]
timeoutSeconds: 2
sideEffects: NoneOnDryRun
clientConfig:
  {{- with (first .).Values.webhook.url }}
  url: {{ printf "%s/%s" (trimSuffix "/" .) (last $) | quote }}
  {{- else }}
  service: {name: dibs-webhook, namespace: {{ (first .).Release.Namespace | quote }}, path: /{{ last . }}, port: 443}
  {{- end }}
rules:
  {{- if eq (last .) "suspend" }}
  {{- range $group, $resources := include "dibs.suspendable" . | fromYaml }}
  - {apiGroups: [{{ $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, operations: [CREATE], scope: Namespaced}
  {{- end }}
  {{- else }}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  {{- end }}
{{- end }}

{{/* By API group: the workloads that a Booking can start, as in dibs/api/suspension.py. */}}
{{- define "dibs.suspendable" -}}
batch: [jobs]
jobset.x-k8s.io: [jobsets]
kubeflow.org: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
ray.io: [rayclusters, rayjobs]
sparkoperator.k8s.io: [sparkapplications]
trainer.kubeflow.org: [trainjobs]
{{- end }}
