# Only dibs makes an owner.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-owners") }}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Values.holds.namespace | quote }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
      # A binding's annotations land on its pod.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  matchConditions:
    - name: not-dibs
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
    # An administrator who runs `dibs run` under their own name can still bind.
    - name: not-an-operators-binding
      expression: >-
        request.operation == 'UPDATE' || !has(object.metadata.annotations)
        || !authorizer.group('scheduling.koordinator.sh').resource('reservations').subresource('status')
          .check('patch').allowed()
  validations:
    - expression: >-
        ['scheduling.koordinator.sh/reservation-allocated', 'dibs.dev/owner-uid', 'dibs.dev/own-priority'].all(key,
          object.metadata.?annotations[?key]
          == (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]))
      message: >-
        only dibs may add, change or remove the annotations
        scheduling.koordinator.sh/reservation-allocated, dibs.dev/owner-uid and dibs.dev/own-priority
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-owners") }}
spec:
  policyName: dibs-owners
  validationActions: [Deny]
---
# A pod with this label would pass a closed bridge, and could take a device as it changes hands.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-devices") }}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Values.holds.namespace | quote }}]}
    objectSelector:
      matchLabels: {dibs.dev/role: top-up}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [CREATE, UPDATE]}
  validations:
    - expression: object.metadata.?labels[?'dibs.dev/role'].orValue('') != 'top-up'
      message: the label dibs.dev/role=top-up is for the pods of dibs itself
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-devices") }}
spec:
  policyName: dibs-devices
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-reservation-viewer") }}
rules:
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations, reservations/status]
    verbs: [get, list, watch]
  - apiGroups: [dibs.dev]
    resources: [reservationsets, reservationqueues, bookings, maintenancewindows, standings]
    verbs: [get, list, watch]
  {{- include "dibs.reportRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-reservation-editor") }}
rules:
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [get]
  - apiGroups: [dibs.dev]
    resources: [reservationsets, reservationsets/scale]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [dibs.dev]
    resources: [reservationqueues]
    verbs: [get, list, watch]
