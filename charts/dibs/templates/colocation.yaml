{{- if include "dibs.feature" (list . "OverSubscription") }}
---
{{- include "dibs.keptRole" (list . "dibs-lending" "nodes/status") }}
{{- end }}
{{- if include "dibs.levels" . }}
---
{{- include "dibs.keptRole" (list . "dibs-levels" "pods") }}
{{- end }}
