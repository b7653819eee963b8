apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-hold
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Keeps reserved capacity. Only system pods can evict a pod of this class.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-bridge
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Covers the share of an owner that is leaving, without getting other pods evicted.
value: -1000000000
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-ask-0
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Asks for capacity at priority 0 and evicts nobody. dibs creates the other dibs-ask classes.
value: 0
preemptionPolicy: Never
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: dibs-operator
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
description: Lets the dibs operator start on a full cluster. It cannot evict a dibs-hold pod.
value: 1000000000
preemptionPolicy: PreemptLowerPriority
{{- end }}
