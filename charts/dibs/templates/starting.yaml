{{- $workloads := include "dibs.suspendable" . | fromYaml }}
# To start the workload that a Booking names. The policy dibs-resuming confines this to lifting `suspend`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dibs.metadata" (list . "dibs-starting") }}
rules:
  {{- range $group, $resources := $workloads }}
  - {apiGroups: [{{ $group }}], resources: {{ toJson $resources }}, verbs: [get, patch]}
  {{- end }}
---
{{ include "dibs.binding" (list . "ClusterRole" "dibs-starting" "dibs" "") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-resuming") }}
spec:
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := $workloads }}
      - {apiGroups: [{{ $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, operations: [UPDATE]}
      {{- end }}
  matchConditions:
    - name: dibs
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:dibs'
  variables:
    # Each of these has a part of the new object, and the same part of the old one.
    - name: whole
      expression: "[dyn(object), dyn(oldObject)]"
    - name: metadata
      expression: variables.whole.map(each, each.metadata)
    - name: annotations
      expression: variables.metadata.map(each, each.?annotations.orValue({}))
    - name: spec
      expression: variables.whole.map(each, each.?spec.orValue({}))
    - name: runPolicy
      expression: variables.spec.map(each, each.?runPolicy.orValue({}))
  validations:
    # Part by part: the keys that may differ.
    {{- range $part, $keys := dict
      "whole" (list "metadata" "spec")
      "metadata" (list "annotations" "generation" "managedFields" "resourceVersion")
      "annotations" (list "dibs.dev/started")
      "spec" (list "suspend" "runPolicy")
      "runPolicy" (list "suspend") }}
    - expression: >-
        variables.{{ $part }}.all(each, dyn(each).all(key, key in {{ toJson $keys }}
          || dyn(variables.{{ $part }}[0])[?key] == dyn(variables.{{ $part }}[1])[?key]))
      message: dibs may change nothing of a workload but suspend and the annotation dibs.dev/started
      reason: Forbidden
    {{- end }}
    - expression: >-
        [dyn(variables.spec), dyn(variables.runPolicy)].all(pair,
          pair[0].?suspend.orValue(false) == false || pair[1].?suspend.orValue(false) == true)
      message: dibs may resume a workload, but not suspend it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-resuming") }}
spec:
  policyName: dibs-resuming
  validationActions: [Deny]
---
# dibs starts a workload only for a user who could do that too. Any edit of the spec can change when it starts.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-starting") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [bookings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: asks-for-a-start
      expression: >-
        dyn(object).?spec.?workload.orValue(null) != null && (oldObject == null || object.spec != oldObject.spec)
  variables:
    - name: workload
      expression: dyn(object).spec.workload
  validations:
    - expression: >-
        authorizer.group(variables.workload.apiVersion.split('/')[0])
          .resource(variables.workload.kind.lowerAscii() + 's')
          .namespace(request.namespace).name(variables.workload.name).check('patch').allowed()
      messageExpression: >-
        'you may not patch the ' + string(variables.workload.kind) + ' ' + string(variables.workload.name)
        + ', so you may not write a Booking that starts it'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-starting") }}
spec:
  policyName: dibs-starting
  validationActions: [Deny]
