apiVersion: apps/v1
kind: Deployment
metadata:
  name: dibs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dibs.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if gt (int .Values.replicaCount) 1 }}
    # A new replica takes the room of an old one, so a rollout finishes on a full cluster too.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # The only replica stays until its successor is ready.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "dibs.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dibs.withLabels" (dict "own" (include "dibs.labels" .) "extra" .Values.podLabels "name" "podLabels") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ include "dibs.strings" . }}
      {{- end }}
    spec:
      serviceAccountName: dibs
      {{- include "dibs.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "dibs.selectorLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: dibs
          {{- include "dibs.container" . | nindent 10 }}
          args: [run]
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - name: DIBS_NAMESPACE
              value: {{ .Release.Namespace | quote }}
            - name: DIBS_HOLDS_NAMESPACE
              value: {{ .Values.holds.namespace | quote }}
            - name: DIBS_PAUSE_IMAGE
              value: {{ .Values.holds.image | quote }}
            - name: DIBS_HOLD_PULL_SECRETS
              value: {{ .Values.holds.pullSecrets | default list | toJson | quote }}
            - name: DIBS_HOLD_LABELS
              value: {{ include "dibs.strings" .Values.holds.labels | quote }}
            - name: DIBS_HOLD_COPY_LABELS
              value: {{ .Values.holds.copyLabels | default list | toJson | quote }}
            - name: DIBS_HOLD_HOST_PORTS
              value: {{ .Values.holds.hostPorts | default false | quote }}
            - name: DIBS_HOLDS_MOVABLE
              value: {{ .Values.holds.movable | default false | quote }}
            - name: DIBS_PROTECT_OWNERS
              value: {{ .Values.protectOwners | default false | quote }}
            - name: DIBS_PREEMPTION_ENABLED
              value: {{ .Values.preemption.enabled | quote }}
            - name: DIBS_QUEUE_REQUIRED
              value: {{ .Values.queues.required | quote }}
            - name: DIBS_NODE_GROUP_LABEL
              value: {{ .Values.queues.nodeGroupLabel | quote }}
            {{- /* The value is absent after `helm upgrade --reuse-values` from a chart without it. */}}
            - name: DIBS_GPU_MODEL_LABEL
              value: {{ .Values.gpuModelLabel | default "nvidia.com/gpu.product" | quote }}
            - name: DIBS_COLOCATION
              value: {{ include "dibs.colocation" . | quote }}
            - name: DIBS_WEBHOOK_ENABLED
              value: {{ .Values.webhook.enabled | quote }}
            - name: DIBS_WEBHOOK_URL
              value: {{ .Values.webhook.url | default "" | quote }}
            - name: DIBS_WEBHOOK_ADDRESS
              value: ":9443"
            - name: DIBS_SCHEDULER_NAMES
              value: {{ toJson .Values.schedulerNames | quote }}
            - name: DIBS_KUBE_SCHEDULER_NAMES
              value: {{ include "dibs.kubeSchedulers" . | quote }}
            - name: DIBS_EXTRA_CONTROLLERS
              value: {{ .Values.extraControllers | default list | toJson | quote }}
            - name: DIBS_RETENTION
              value: {{ .Values.retention | quote }}
            - name: DIBS_API_QPS
              value: {{ include "dibs.text" .Values.apiQps | quote }}
            - name: DIBS_LOG_LEVEL
              value: {{ .Values.logLevel | quote }}
            - name: DIBS_HTTP_ADDRESS
              value: ":8080"
            {{- include "dibs.extraEnv" . | nindent 12 }}
          ports:
            - name: http
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          # The API server goes on calling the webhook here until it has seen the Service's endpoints change.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
      # For the webhook's key, which the TLS library reads only from a file.
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- if gt (int .Values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "dibs.localMetadata" (list . "dibs") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dibs.selectorLabels" . | nindent 6 }}
{{- end }}
