# No image is published. Build one from the Dockerfile, push it to your registry and name it here.
image:
  repository: nats-balance
  # Defaults to the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where the official NATS chart is installed. config.targets, if set, wins over this.
nats:
  release: nats
  # Only if that release sets fullnameOverride or nameOverride.
  fullname: ""
  # Defaults to this release's namespace.
  namespace: ""
  monitorPort: 8222
  # The monitoring port speaks TLS; see credentials.http.tls.
  monitorTls: false
  clientPort: 4222

# The exporter's config file, such as targets, interval, filters, zones and checks. It goes into a
# ConfigMap, so keep secrets out of it. ${NAME} is filled from extraEnv.
config: {}

# Logins from existing Secrets. A value that ends in Key names a key of the Secret beside it, and
# only the keys that you name are mounted.
credentials:
  # For monitoring ports, or a proxy in front of them.
  http: {}
  #   existingSecret: monitoring-login
  #   user: monitor
  #   passwordKey: password        # or tokenKey
  #   tls:
  #     existingSecret: nats-tls
  #     caKey: ca.crt
  #     certKey: tls.crt           # with keyKey, for mutual TLS
  #     keyKey: tls.key
  #     serverName: nats.example.com
  #     insecureSkipVerify: false
  # For the system account, with a nats:// or tls:// target. It takes the same values, and also
  # credsKey, nkeyKey and tlsFirst.
  nats: {}

# Logins with which the exporter lists the streams of a server that is down, in the form of
# apply.accounts. They need to publish only to $JS.API.STREAM.NAMES, unless verify is on.
accounts: {}

# Read and compare the messages of every copy, for the streams of `accounts`. Those logins can then
# read all messages of their accounts; docs/verify.md has their permissions.
verify:
  enabled: false
  # How often each stream is verified.
  every: 24h
  # Bytes read in a second, from all copies together.
  rate: 8MiB
  # Times of day in UTC, such as "22:00-05:30". Empty reads at any time.
  window: ""
  # STREAM or ACCOUNT/STREAM patterns.
  excludeStreams: []

# TLS and basic auth on the exporter's own port.
web:
  # Holds a web config in the exporter-toolkit format, and the files that it names by relative path.
  existingSecret: ""
  configKey: web.yaml
  # Set this if that config turns TLS on, so that probes and scrapes use HTTPS.
  tls: false

# Each instance polls every server. Two keep alerts working through a node failure.
replicaCount: 1

# What the exporter remembers across restarts.
state:
  # On an emptyDir it outlasts a crash of the container, but not the pod.
  enabled: true
  # On a claim it outlasts the pod too. That needs replicaCount 1, and an upgrade then stops the old
  # pod before it starts the new one.
  persistence:
    enabled: false
    # Use this PersistentVolumeClaim, and make none.
    existingClaim: ""
    # Defaults to the cluster's default class.
    storageClass: ""
    size: 1Gi

service:
  port: 7778
  annotations: {}

serviceMonitor:
  enabled: false
  # kube-prometheus-stack selects by `release: <its release name>`.
  labels: {}
  # Keep it at 30s or less, or one sample can outlast the shortest alert's wait.
  interval: 15s
  scrapeTimeout: 10s
  # Sets the nats_system label, which names this system in alerts and dashboards.
  system: ""
  relabelings: []
  metricRelabelings: []
  # As in a ServiceMonitor endpoint, to match `web`.
  tlsConfig: {}
  basicAuth: {}

prometheusRule:
  enabled: false
  # kube-prometheus-stack selects by `release: <its release name>`.
  labels: {}
  # PromQL matchers for this release's series. Defaults to the job and namespace that its
  # ServiceMonitor gives them.
  selector: ""
  # The same for the guard's series.
  guardSelector: ""
  # runbook_url is the base, a slash, the runbook's name and the suffix. The base is required, and
  # must be one that the person on call can open: the exporter's /runbooks behind your ingress, or
  # docs/runbooks on your Git host, with the suffix .md.
  runbookBaseUrl: ""
  runbookSuffix: ""
  # Added to every alert.
  alertLabels: {}
  # By alert name: enabled, for, keepFiringFor, severity, labels, annotations.
  alerts: {}
  #   NatsLeaderImbalance: {for: 2h, severity: info}
  #   NatsMetaSizeEven: {enabled: false}

# A ConfigMap for Grafana's sidecar. One Grafana needs it from one release only.
dashboards:
  enabled: false
  # Defaults to this release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the exporter's port. Empty allows any.
  from: []
  # Outgoing traffic may go to DNS, and to NATS's two ports in its namespace. These rules add to that.
  extraEgress: []

# A CronJob that evens out leaders with `nats-balance apply --unattended`. Nothing else moves a leader.
apply:
  enabled: false
  schedule: "17 * * * *"
  suspend: false
  # Hold back while any server has run for less than this.
  minUptime: 10m
  # Balance the leaders by their "count", or by their "load" in messages a second.
  by: count
  # How long each run measures that load.
  sample: 2m
  # Time between step-downs.
  pace: 1s
  # A longer run is cut off, and the next one does the rest.
  activeDeadlineSeconds: 840
  # By account id, with the values of credentials.nats and a url, which defaults to the NATS
  # release's Service. Only this job's pods get them.
  accounts: {}
  #   SHOP: {existingSecret: shop-login, credsKey: user.creds}
  # With apiPrefix and no login of its own, an account is reached through credentials.nats.
  #   BANK: {apiPrefix: JS.BANK.API}
  # For this job's pods alone, beside the top-level extraEnv.
  extraEnv: []

# A webhook that holds a NATS pod's eviction or rollout until its server can restart. It is a
# Deployment of its own, and needs Kubernetes 1.30.
guard:
  enabled: false
  # With one, a drain of its node leaves the NATS pods unguarded.
  replicaCount: 2
  # While no guard answers, Ignore lets NATS pods go. Fail holds a rollout, and ends a drain.
  failurePolicy: Ignore
  # How long the API server waits. The guard answers within half of that.
  timeoutSeconds: 10
  # Defaults to the NATS release's full name.
  statefulSet: ""
  # As config.serverNamePrefix in the NATS chart.
  serverNamePrefix: ""
  # The guard's Role names this many pods of that StatefulSet, and no others.
  maxPods: 16
  # Of its Service.
  port: 443
  # An exporter whose verification the guard keeps to. With verify.enabled and no web.existingSecret,
  # it is this release's.
  exporter: ""
  # By default the chart makes a certificate for ten years, and `helm upgrade` keeps it. A tool that
  # only renders the chart, such as Argo CD, cannot do that, so use cert-manager there.
  certManager:
    enabled: false
    # By default the chart makes an Issuer.
    issuerRef: {}
  # Answer only the API server, which must be set up to give a client certificate.
  clientCertificate:
    # Holds the CA of that certificate.
    existingSecret: ""
    caKey: ca.crt
    # Its common name, or a SAN. Empty allows any certificate of that CA.
    names: []

# Enough for 10,000 streams and consumers. docs/sizing.md has the sizes for more.
resources:
  requests:
    cpu: 100m
    memory: 160Mi
  limits:
    memory: 512Mi

# These two meet the restricted pod security profile.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccountName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, instances prefer different nodes.
affinity: {}
topologySpreadConstraints: []
