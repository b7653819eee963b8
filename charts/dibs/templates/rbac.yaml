apiVersion: v1
kind: ServiceAccount
metadata:
  name: dibs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
rules:
  # What a scheduler reads to tell whether a pod may run on a node.
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  # The pods that a node still lacks, the workloads above a pod's controller, and when a Job ends.
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  # A Booking holds no more than its namespace could run.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, watch]
  # Whether a pod is part of a gang.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, workloads]
    verbs: [get, list, watch]
  # A hold can get its reservation's priority only from a class.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch, create]
  # Bind owners, or say why not.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]
  # For a WaitForFirstConsumer claim: give it a volume that exists, or select the node for a new one.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To hold devices that DRA serves, and to move them between its own claims and those of owners.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaimtemplates]
    verbs: [get, list, watch]
  # A patch can spoil the bytes of a driver's configuration, so a claim that has one is updated.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch, update]
  # It makes the sets of bookings and the members of sets, and deletes what has ended after the retention time.
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [dibs.dev]
    resources: [reservationsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [dibs.dev]
    resources: [bookings, maintenancewindows]
    verbs: [get, list, watch, delete]
  # To show each team its own limits and usage.
  - apiGroups: [dibs.dev]
    resources: [standings]
    verbs: [get, list, create, patch, delete]
  # To note a Booking's place in line in an annotation, which a backup keeps.
  - apiGroups: [dibs.dev]
    resources: [bookings]
    verbs: [patch]
  - apiGroups: [dibs.dev]
    resources: [reservationqueues]
    verbs: [get, list, watch, use]
  - apiGroups: [dibs.dev]
    resources: [reservationsets/status, reservationqueues/status, bookings/status, maintenancewindows/status]
    verbs: [patch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [patch]
  # Some clusters demand this of whoever names an object as another's controller.
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/finalizers]
    verbs: [update]
  - apiGroups: [dibs.dev]
    resources: [reservationsets/finalizers]
    verbs: [update]
  # To serve an AdmissionCheck, where Kueue is installed.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, admissionchecks, resourceflavors, localqueues]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]
  # To tell its CRD from Koordinator's, and from an outdated one.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [reservations.scheduling.koordinator.sh, reservationsets.dibs.dev]
    verbs: [get]
  {{- $lends := include "dibs.feature" (list . "OverSubscription") }}
  {{- $reclaims := include "dibs.feature" (list . "Eviction") }}
  {{- if .Values.webhook.enabled }}
  # To preempt, as kube-scheduler does, a pod that the class dibs-owner does not protect and that has a budget.
  # The policy dibs-deletions confines this to pods of that class.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  # For the end of a window or of protection, and for preemption and colocation where those are on.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  {{- if or $lends $reclaims }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- with compact (list (empty $lends | ternary "dibs-lending" "") (empty (include "dibs.levels" .) | ternary "dibs-levels" "")) }}
  # To give up the role of a feature that was turned off, once it has undone that feature's work.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: {{ toJson . }}
    verbs: [get, delete]
  {{- end }}
  {{- if .Values.webhook.enabled }}
  # To set caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [dibs]
    verbs: [get, patch]
  {{- end }}
---
{{ include "dibs.binding" (list . "ClusterRole" "dibs" "dibs" "") }}
---
# The only place where dibs may create pods, and delete any.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs
  namespace: {{ .Values.holds.namespace | quote }}
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
---
{{ include "dibs.binding" (list . "Role" "dibs" "dibs" .Values.holds.namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "dibs.localMetadata" (list . "dibs-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dibs]
    verbs: [get, update]
---
{{ include "dibs.binding" (list . "Role" "dibs-lease" "dibs" .Release.Namespace) }}
