{{/* "true" if a feature is on: (list $ "Eviction"). */}}
{{- define "dibs.feature" -}}
{{- $values := (first .).Values.colocation }}
{{- if and $values.enabled (has (last .) $values.features) }}true{{ end }}
{{- end }}

{{/* "true" if there are time policies to apply. */}}
{{- define "dibs.levels" -}}
{{- if and .Values.colocation.enabled .Values.colocation.timePolicies }}true{{ end }}
{{- end }}

{{/* The values as JSON for the operator, after the checks that the schema cannot make. */}}
{{- define "dibs.colocation" -}}
{{- $values := deepCopy .Values.colocation }}
{{- if eq $values.cpuResourceName $values.memoryResourceName }}
{{- fail "colocation.cpuResourceName and colocation.memoryResourceName must differ" }}
{{- end }}
{{- range list "cpuResourceName" "memoryResourceName" }}
{{- if regexMatch "kubernetes\\.io/|^requests\\." (get $values .) }}
{{- fail (printf "colocation.%s: Kubernetes keeps names under kubernetes.io and requests. for itself" .) }}
{{- end }}
{{- end }}
{{- if and (include "dibs.feature" (list . "Resources")) (not .Values.webhook.enabled) }}
{{- fail "colocation.features: Resources needs webhook.enabled" }}
{{- end }}
{{- if le (int $values.staleSeconds) (int $values.intervalSeconds) }}
{{- fail "colocation.staleSeconds must be more than colocation.intervalSeconds" }}
{{- end }}
{{- range $name, $mark := $values.watermarks }}
{{- if ge (int $mark.low) (int $mark.high) }}
{{- fail (printf "colocation.watermarks.%s.low (%v) must be below high (%v)" $name $mark.low $mark.high) }}
{{- end }}
{{- end }}
{{- range $index, $policy := $values.timePolicies }}
{{- $field := printf "colocation.timePolicies[%d]" $index }}
{{- if eq (printf "%05s" .startTime) (printf "%05s" .endTime) }}
{{- fail (printf "%s.endTime equals startTime, so the window would never open" $field) }}
{{- end }}
{{- /* Helm takes a zone that it does not know for UTC. Without a zone database, only the operator can tell. */}}
{{- $zone := .timeZone | default "UTC" }}
{{- $unknown := and (eq (dateInZone "MST" 0 $zone) "UTC") (not (regexMatch "^(Etc/)?(UTC|UCT|Universal|Zulu)$" $zone)) }}
{{- if or (eq $zone "Local") (and $unknown (eq (dateInZone "MST" 0 "Asia/Tokyo") "JST")) }}
{{- fail (printf "%s.timeZone: %q is no IANA time zone, such as Europe/Berlin or UTC" $field $zone) }}
{{- end }}
{{- $_ := set .selector "matchLabels" (include "dibs.strings" .selector.matchLabels | fromJson) }}
{{- range $place, $each := .selector.matchExpressions }}
{{- if eq (empty .values) (has .operator (list "In" "NotIn")) }}
{{- fail (printf "%s.selector.matchExpressions[%d].values: In and NotIn need some, and other operators none" $field $place) }}
{{- end }}
{{- $texts := list }}
{{- range .values }}
{{- $texts = append $texts (include "dibs.text" .) }}
{{- end }}
{{- $_ := set . "values" $texts }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{/* A role that outlasts its feature, until the operator has undone the feature's work: (list $ "name" "resource"). */}}
{{- define "dibs.keptRole" -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false" | toJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" . }}
  annotations: {{ $keep }}
rules:
  - {apiGroups: [""], resources: [{{ last . }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "dibs.metadata" . }}
  annotations: {{ $keep }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}
