{{- /* The value is absent after `helm upgrade --reuse-values` from a chart without it. */}}
{{- $ui := .Values.ui | default dict }}
{{- if $ui.enabled }}
{{- /* Under another name than the operator's, by which its Services, the commands and the cleanup find it. */}}
{{- $name := dict "app.kubernetes.io/name" "dibs-ui" }}
{{- $selector := merge (dict) $name (include "dibs.selectorLabels" . | fromYaml) }}
{{- $labels := merge (dict) $name (include "dibs.labels" . | fromYaml) }}
{{- $metadata := dict "name" "dibs-ui" "namespace" .Release.Namespace "labels" $labels }}
# No role is bound to it, and its token is not mounted. The page acts with the token of each request.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ hasKey $ui "replicaCount" | ternary $ui.replicaCount 1 }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dibs.withLabels" (dict "own" (toYaml $labels) "extra" .Values.podLabels "name" "podLabels") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ include "dibs.strings" . }}
      {{- end }}
    spec:
      serviceAccountName: dibs-ui
      automountServiceAccountToken: false
      {{- include "dibs.pod" . | nindent 6 }}
      containers:
        - name: ui
          {{- include "dibs.container" . | nindent 10 }}
          args:
            - ui-server
            - {{ required "ui.enabled needs ui.publicUrl, the address at which users open the page" $ui.publicUrl | printf "--public-url=%s" | quote }}
            - --address=
            - --port=8080
            - --certificate-authority=/etc/dibs/ca.crt
          {{- with $ui.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if .Values.extraEnv }}
          env:
            {{- include "dibs.extraEnv" . | nindent 12 }}
          {{- end }}
          ports:
            - name: ui
              containerPort: 8080
          volumeMounts:
            - {name: ca, mountPath: /etc/dibs, readOnly: true}
          # The proxy goes on sending requests here until it has seen the Service's endpoints change.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          startupProbe:
            httpGet: {path: /healthz, port: ui}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ui}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: ui}
            timeoutSeconds: 10
      volumes:
        - name: ca
          configMap: {name: kube-root-ca.crt}
---
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: ui}
{{- end }}
