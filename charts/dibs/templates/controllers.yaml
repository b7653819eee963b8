# The kinds that can stand between a pod and its workload. dibs asks only for their metadata.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-controllers") }}
rules:
  {{- $kinds := dict
    "apps" (list "deployments" "replicasets")
    "batch" (list "cronjobs")
    "jobset.x-k8s.io" (list "jobsets")
    "leaderworkerset.x-k8s.io" (list "leaderworkersets")
    "ray.io" (list "rayclusters" "rayjobs")
    "serving.knative.dev" (list "configurations" "revisions" "services") }}
  {{- range $group, $resources := $kinds }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ toJson $resources }}
    verbs: [get, list, watch]
  {{- end }}
  {{- range .Values.extraControllers }}
  - apiGroups: [{{ splitList "/" .apiVersion | first | quote }}]
    resources: [{{ quote .resource }}]
    verbs: [get, list, watch]
  {{- end }}
---
{{ include "dibs.binding" (list . "ClusterRole" "dibs-controllers" "dibs" "") }}
