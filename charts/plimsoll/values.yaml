image:
  # A published chart names the image that was published with it.
  repository: localhost/plimsoll
  # The chart's appVersion, if empty. It may end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads. The others serve the webhook, and take over when it fails.
replicas: 2

scheduler:
  # own: a kube-scheduler runs beside each replica, which needs no access to the control plane.
  # default: the cluster's scheduler calls the extender. `plimsoll scheduler-config` prints its configuration.
  # none: nothing is packed, and only ScalingTargets work.
  mode: own
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's version at the last install or upgrade, if empty.
    tag: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}

kubelets:
  # The authorities of the kubelets' certificates in PEM, if they are not the cluster's.
  ca: ""
  # Whoever can pose as a kubelet then gets the operator's token.
  insecureSkipVerify: false

# The Prometheus servers, MQTT brokers, senders and image registries that may be used: the contents of `--sources`.
sources: {}
# Secrets of this namespace. Each key of each is the file /etc/plimsoll/secrets/NAME/KEY.
sourceSecrets: []

# For tenants that several clusters share.
hub:
  # A Secret of this namespace, whose key `kubeconfig` is for the hub.
  secret: ""
  # This cluster's namespace in the hub.
  clusterName: ""

# More flags of `plimsoll run`, such as {window: 14d}.
flags: {}
logLevel: info

webhook:
  port: 9443
  annotations: {}

# The CRDs are upgraded with the chart, and stay when it is uninstalled.
crds:
  install: true

# Runs `plimsoll restore` after an uninstall.
restoreOnUninstall: true

# Memory grows with the cluster, so there is no limit.
resources:
  requests: {cpu: 100m, memory: 128Mi}

# If empty, the chart makes a class that is scheduled first and preempts nobody.
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# The replicas keep apart by each of these node labels where they can.
spreadBy: [kubernetes.io/hostname]

networkPolicy:
  enabled: true
  # Who may read the metrics, and post triggers, as a NetworkPolicy's `from`. Anyone, if empty.
  metricsFrom: []
  pushFrom: []

# The first two need the Prometheus Operator. The dashboard is a ConfigMap for Grafana's sidecar.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
