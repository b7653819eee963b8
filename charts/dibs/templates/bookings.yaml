# Whoever may edit or view a namespace may do so with its Bookings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-booking-editor
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [dibs.dev]
    resources: [bookings, bookings/scale]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # A team's own limits and usage, which only dibs writes.
  - apiGroups: [dibs.dev]
    resources: [standings]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-booking-viewer
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [dibs.dev]
    resources: [bookings, bookings/scale, bookings/status]
    verbs: [get, list, watch]
  # A team's own limits and usage, which only dibs writes.
  - apiGroups: [dibs.dev]
    resources: [standings]
    verbs: [get, list, watch]
---
# Only dibs confirms, and a Booking names nothing outside its namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-bookings") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets, bookings], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-an-operator
      expression: >-
        request.kind.kind == 'Booking'
        || !authorizer.group('dibs.dev').resource('reservationsets').subresource('status').check('patch').allowed()
  variables:
    - name: set
      expression: request.kind.kind == 'ReservationSet'
    - name: booked
      expression: >-
        [dyn(object), dyn(oldObject)].map(each,
          each == null ? '' : string(each.metadata.?labels[?'dibs.dev/booking-uid'].orValue('')))
    - name: confirmations
      expression: >-
        [dyn(object), dyn(oldObject)].map(each,
          each == null ? '' : string(each.metadata.?annotations[?'dibs.dev/confirmation'].orValue('')))
    # The namespaces that owners and templates name. Kubernetes 1.30 cannot flatten lists, so they are joined as text.
    - name: foreign
      expression: >-
        variables.set ? [] : ([dyn(object).spec] + dyn(object).spec.tasks).map(part,
          ([dyn(part.?template.?metadata.orValue(null))]
           + [dyn(part.?owners.orValue(null))].map(owners, owners == null ? [] :
               owners.map(owner, dyn(owner.?object.orValue(null))) + owners.map(owner, dyn(owner.?controller.orValue(null))))[0])
          .map(each, each == null ? null : dyn(each[?'namespace'].orValue(null)))
          .map(name, name == null ? '' : string(name)).join(',')
        ).join(',').split(',').filter(name, !(name in ['', request.namespace]))
  validations:
    - expression: size(variables.foreign) == 0
      messageExpression: >-
        'it names the namespace ' + variables.foreign[0] + ', but a Booking is confined to its own'
    - expression: >-
        !variables.set || variables.booked == ['', '']
        || (variables.booked[0] == variables.booked[1] && object.spec == oldObject.spec
          && object.metadata.labels == oldObject.metadata.labels
          && variables.confirmations[0] == variables.confirmations[1])
      message: dibs makes and changes the ReservationSet of a Booking, so edit the Booking instead
      reason: Forbidden
    # A new set has a new uid, which makes a copied confirmation void.
    - expression: "!variables.set || oldObject == null || variables.confirmations[0] in ['', variables.confirmations[1]]"
      message: only dibs may write the annotation dibs.dev/confirmation
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-bookings") }}
spec:
  policyName: dibs-bookings
  validationActions: [Deny]
---
# Only dibs and administrators give a place in line, and only who may delete a Booking gives its room away.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dibs.metadata" (list . "dibs-places") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [dibs.dev], apiVersions: ["*"], resources: [reservationsets, bookings], operations: [CREATE, UPDATE]}
  variables:
    # These two are empty unless the write adds or changes the annotation.
    {{- range $name, $key := dict "place" "dibs.dev/place-in-line" "replaced" "dibs.dev/replaces-booking" }}
    - name: {{ $name }}
      expression: >-
        oldObject != null
          && oldObject.metadata.?annotations[?'{{ $key }}'] == object.metadata.?annotations[?'{{ $key }}']
        ? '' : string(object.metadata.?annotations[?'{{ $key }}'].orValue(''))
    {{- end }}
    - name: title
      expression: "(request.kind.kind == 'Booking' ? request.namespace + '/' : '') + string(object.metadata.name)"
  validations:
    # dibs honours neither annotation until a dry run has had this answer.
    - expression: variables.place != 'probe'
      message: the policy dibs-places is in force
    # On an object of another name, a copy of the annotation is void.
    - expression: >-
        !variables.place.startsWith(variables.title + ' ')
        || authorizer.group('dibs.dev').resource('reservationsets').subresource('status').check('patch').allowed()
      message: >-
        only dibs and administrators may write the annotation dibs.dev/place-in-line: remove it to make a new request
      reason: Forbidden
    - expression: variables.replaced == '' || (oldObject == null && request.kind.kind == 'Booking')
      message: the annotation dibs.dev/replaces-booking works only on a new Booking
    - expression: variables.replaced == '' || variables.replaced.matches('^[a-z0-9-]{1,63}/[a-z0-9.-]{1,63}$')
      message: the annotation dibs.dev/replaces-booking must be NAMESPACE/NAME
    - expression: >-
        !variables.replaced.contains('/')
        || authorizer.group('dibs.dev').resource('bookings').namespace(variables.replaced.split('/')[0])
          .name(variables.replaced.split('/')[1]).check('delete').allowed()
      messageExpression: "'you may not delete the Booking ' + variables.replaced + ', so you may not replace it'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dibs.metadata" (list . "dibs-places") }}
spec:
  policyName: dibs-places
  validationActions: [Deny]
