# Chart values that turn every part on.
image: {repository: registry.example.com/nats-balance, tag: "1.0"}
imagePullSecrets: [{name: registry}]
nats: {release: bus, namespace: nats, monitorTls: true}
config:
  checks:
    storage_skew: {min_bytes: 10737418240}
credentials:
  http:
    existingSecret: monitoring
    tokenKey: token
    tls: {existingSecret: nats-tls, caKey: ca.crt, certKey: tls.crt, keyKey: tls.key, serverName: nats}
  nats: {existingSecret: logins, credsKey: sys.creds, tlsFirst: true}
web: {existingSecret: web, tls: true}
replicaCount: 2
service: {port: 80, annotations: {example.com/owner: messaging}}
serviceMonitor:
  enabled: true
  labels: {release: monitoring}
  system: orders
  relabelings: [{action: labeldrop, regex: endpoint}]
  metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: nats_balance_server_top_stream_bytes}]
  tlsConfig: {serverName: nats-balance, ca: {secret: {name: web, key: ca.crt}}}
  basicAuth: {username: {name: scrape, key: user}, password: {name: scrape, key: password}}
prometheusRule:
  runbookBaseUrl: https://nats-balance.example.com/runbooks
  enabled: true
  labels: {release: monitoring}
  alertLabels: {team: messaging}
  alerts:
    NatsLeaderImbalance: {for: 2h, keepFiringFor: 1h, severity: info}
    NatsMetaSizeEven: {enabled: false}
dashboards: {enabled: true, annotations: {grafana_folder: NATS}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  extraEgress: [{to: [{ipBlock: {cidr: 192.0.2.0/24}}]}]
apply:
  enabled: true
  accounts:
    SHOP: {existingSecret: logins, credsKey: shop.creds}
    BANK: {url: "tls://bank.example.com", existingSecret: bank, user: bank, passwordKey: password}
  extraEnv: [{name: NATS_BALANCE_LOG_LEVEL, value: debug}]
guard:
  enabled: true
  failurePolicy: Fail
  serverNamePrefix: east-
  exporter: http://nats-balance
  clientCertificate: {existingSecret: api-server, names: [kube-apiserver]}
commonLabels: {team: messaging}
podLabels: {tier: monitoring}
podAnnotations: {example.com/note: "1"}
extraEnv: [{name: NATS_BALANCE_LOG_FORMAT, value: json}]
extraVolumes: [{name: extra, emptyDir: {}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
serviceAccountName: default
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: monitoring, operator: Exists}]
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {app.kubernetes.io/name: nats-balance}}
