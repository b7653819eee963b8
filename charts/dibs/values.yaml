# The operator's replicas. One leads; the others stand by and serve the webhook. 0 installs everything but
# the running operator, so that you can use `dibs run` yourself.
replicaCount: 2

image:
  # No image is published: build one from the Dockerfile, push it, and name it here.
  repository: dibs-operator
  # The image's tag. Empty means the chart's appVersion.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# Secrets in the release's namespace for pulling the operator's image, as [{name: my-secret}].
imagePullSecrets: []

crds:
  # Whether the chart installs the CRDs: false if you apply crds/ yourself. Either way, uninstalling keeps the CRDs.
  install: true

# Holds are the pause pods that occupy reserved capacity.
holds:
  # The chart creates this namespace, and deletes it on uninstall. Keep nothing else in it.
  # It cannot be the release's namespace.
  namespace: dibs-holds
  # The image that holds run. Every node must be able to pull it.
  image: registry.k8s.io/pause:3.10
  # Names of Secrets in the holds namespace for pulling that image.
  pullSecrets: []
  # A template's labels reach holds under encoded keys, so that no injector or policy acts on them. These keys of
  # a reservation or its template are also copied to new holds as they are, for cost tools: [team, cost-center].
  copyLabels: []
  # Extra labels for holds, to opt out of injectors: {sidecar.istio.io/inject: "false"}.
  labels: {}
  # Extra labels for their namespace: {istio-injection: disabled}.
  namespaceLabels: {}
  # true lets reservations hold host ports. Pod Security forbids those, so the holds namespace becomes
  # `privileged`, and the admission policy dibs-holds allows nothing there but plain pause pods of holds.image.
  hostPorts: false
  # Whether cluster-autoscaler and Karpenter may evict an idle hold to remove its node.
  # A reservation overrides this with the annotation dibs.dev/movable.
  movable: false

# The webhook routes owners that name no scheduler to dibs. It fails open.
webhook:
  # Without the webhook, an owner of the default scheduler joins only once kube-scheduler finds it no room.
  enabled: true
  # Empty means the chart's Service. For an operator outside the cluster, give the address at which the
  # API server reaches it, such as https://127.0.0.1:9443. The operator then listens there.
  url: ""

# true gives owners a priority class that no stranger outranks. It needs the webhook.
# A reservation or set overrides this with the annotation dibs.dev/protect-owners.
protectOwners: false

preemption:
  # true lets a reservation with a priority evict pods of lower priority, and an owner evict owners of lower
  # priority from a reusable reservation. It also makes `evict: Any` the default of queues.
  enabled: false

queues:
  # true keeps every reservation and set Pending until it names a ReservationQueue in the label dibs.dev/queue.
  required: false
  # The node label whose values are the node groups in a queue's affinity.
  nodeGroupLabel: volcano.sh/nodegroup-name

# The node label whose values are the GPU models, by which teams book and see what is free.
gpuModelLabel: nvidia.com/gpu.product

# Lends idle and reserved capacity to borrowers: pods that request one of the two batch resources.
# The operator gets all of these values as JSON in DIBS_COLOCATION.
colocation:
  # Whether nodes lend.
  enabled: false
  # Any of OverSubscription (advertise the batch resources), Eviction (take them back for an owner, and under
  # pressure) and Resources (give borrowers native limits; needs the webhook). With --set: '{Eviction,Resources}'.
  features: [OverSubscription, Eviction, Resources]
  # What borrowers request, in millicores. It is DOMAIN/NAME outside kubernetes.io, and no device plugin's name.
  cpuResourceName: dibs.dev/batch-cpu
  # The same for memory, in bytes. The two names must differ.
  memoryResourceName: dibs.dev/batch-memory
  # The nodes that lend: KEY=VALUE, several with commas, or "" for all.
  nodeSelector: dibs.dev/colocation=true
  # How much of what is idle they lend: a percentage from 1 to 100.
  ratio: 60
  # Percentages of a node, from 1 to 100, with low below high. Pressure begins after four samples in a row at
  # or above high, and ends at low.
  watermarks:
    cpu: {high: 80, low: 60}
    memory: {high: 85, low: 70}
  # How often metrics.k8s.io is read: 1 or more.
  intervalSeconds: 15
  # At which age a sample is stale: more than intervalSeconds.
  staleSeconds: 120
  # Daily windows in which pods get another volcano.sh/qos-level. The first that is open and matches wins:
  # `[{name: night, selector: {matchLabels: {tier: web}}, startTime: "22:00", endTime: "06:00",
  # timeZone: Europe/Berlin, targetQoSLevel: BE}]`. An end before the start is on the next day. The zone is
  # UTC if left out. The level is LC, HLS, LS or BE.
  timePolicies: []

# dibs binds the pods whose schedulerName is one of these. The webhook sets the first.
schedulerNames: [dibs, koord-scheduler]

# Other names that a kube-scheduler has here. dibs treats their pods like those of default-scheduler.
# The operator gets them as JSON in DIBS_KUBE_SCHEDULER_NAMES.
kubeSchedulerNames: [gke.io/optimize-utilization-scheduler]

# More kinds that stand between a pod and its workload, so that an owner rule can name the workload. dibs gets the right
# to read them, and watches their metadata: [{apiVersion: example.com/v1, kind: Shard, resource: shards}].
extraControllers: []

# How long an ended reservation or maintenance window stays before it is deleted: 90s, 1h30m, 7d.
retention: 24h

# The most API calls a second that the leader makes. A handover takes six, and one or two Events.
# The API server's own priority and fairness applies as well.
apiQps: 1000

# A FlowSchema that puts the calls for the Lease in the API server's priority level leader-election, so that
# they never queue behind dibs's other calls.
flowSchema: true

# The groups that may read how much is free to book, which `dibs calendar` shows. That names no team, unless a
# queue has showHolders.
calendarReaders: [system:authenticated]

# The calendar's web page for people with no kubeconfig, as the Service dibs-ui. Put it behind a login proxy that
# passes on a token which the API server accepts. It acts only with that token, and has no rights of its own.
ui:
  # true runs the page. Its pods also get the operator's image, priority class, placement, extraEnv, labels and annotations.
  enabled: false
  # Where users open the page, with any path: https://tools.example.com/dibs. Requests for another host are refused.
  publicUrl: ""
  # How many pods serve the page. They keep no state.
  replicaCount: 1
  # The requests and limits of each of those pods.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi

# Each of these needs something else in the cluster. /metrics is always served, on port 8080.
metrics:
  # A Service and a ServiceMonitor, for the Prometheus Operator.
  serviceMonitor: false
  # A PrometheusRule with alerts.
  alerts: false
  # A ConfigMap with a dashboard, for Grafana's sidecar.
  dashboard: false
  # Extra labels for these, by which Prometheus selects them: {release: kube-prometheus-stack}.
  labels: {}

# debug, info, warning or error.
logLevel: info

# The rest applies to the operator's own pod.

# For the operator and the cleanup Job.
# Empty means the chart's class dibs-operator-nonpreempting: a replica that finds no room waits.
# With the chart's other class, dibs-operator, it evicts a pod instead.
priorityClassName: ""

# More environment variables, for the cleanup Job too: [{name: HTTPS_PROXY, value: "http://proxy:3128"}].
# No name may begin with DIBS_.
extraEnv: []

# For the operator's container.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

# For the Job that runs at uninstall. Empty means the limits above and requests of 0, which fit on a full node.
# Set it where a LimitRange or a policy refuses a request of 0.
cleanupResources: {}

# The default admits the operator to nodes that are set aside for cluster add-ons.
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists

# Labels that the operator's nodes must have.
nodeSelector: {}
# The affinity of the operator's pods.
affinity: {}
# Extra labels for the operator's pods.
podLabels: {}
# Extra annotations for the operator's pods.
podAnnotations: {}
