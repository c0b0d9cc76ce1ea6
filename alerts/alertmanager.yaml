# An example Alertmanager config for the rules in rules.yaml. Add your own integrations to the
# receivers; as they stand, they notify nobody.
#
# cluster, namespace, job and nats_system name a NATS system. If another label tells yours apart,
# add it to group_by and to every `equal`, or one system's outage will silence another's alerts.
route:
  receiver: ticket
  group_by: [cluster, namespace, job, nats_system, domain, alertname]
  group_wait: 2m
  group_interval: 15m
  repeat_interval: 24h
  routes:
    # A tenant gets the alerts about its own account. `continue` lets the routes below send them to
    # the operators too, and the last route is needed because a matching route hides the root's receiver.
    - matchers: ['account="EXAMPLE_TENANT"']
      receiver: example-tenant
      group_by: [cluster, namespace, job, nats_system, domain, account]
      continue: true
    - matchers: ['severity="critical"']
      receiver: page
      # No alertname, so that one incident is one page.
      group_by: [cluster, namespace, job, nats_system, domain]
      # Streams can lose their leaders one evaluation before the meta group does.
      group_wait: 45s
      group_interval: 5m
      repeat_interval: 4h
    - matchers: ['severity="info"']
      receiver: notice
      repeat_interval: 96h
    - receiver: ticket

receivers:
  - name: page
  - name: ticket
  - name: notice
  - name: example-tenant

inhibit_rules:
  # Lost quorum, or a lost system, explains every sick peer and group in its domain.
  - source_matchers: ['alertname=~"NatsMetaNoLeader|NatsSystemUnreachable"']
    target_matchers:
      # `make generate` lists what follows from lost quorum.
      - check=~"meta_peer_lost|frequent_elections|group_leaderless|stream_unavailable|group_degraded|replica_lag|server_unreachable|zone_fragile|asset_not_running|mirror_stalled|raft_backlog|api_backlog|stream_not_listening"
    equal: [cluster, namespace, job, nats_system, domain]

  # A missing server explains why checks cannot be judged and why a target is silent.
  - source_matchers:
      - alertname=~"NatsMetaNoLeader|NatsSystemUnreachable|NatsServerUnreachable|NatsJetStreamDisabled"
    target_matchers: ['alertname=~"NatsBalanceCannotJudge|NatsBalanceTargetDown"']
    equal: [cluster, namespace, job, nats_system, domain]

  # A lost peer or route explains the degraded groups of its cluster.
  - source_matchers: ['alertname=~"NatsMetaPeerLost|NatsMetaQuorumAtRisk|NatsRouteMissing"']
    target_matchers:
      # `make generate` lists what follows from a lost peer.
      - check=~"group_degraded|replica_lag|zone_fragile"
    equal: [cluster, namespace, job, nats_system, domain, nats_cluster]

  # One alert for one unhealthy copy.
  - source_matchers: ['alertname=~"NatsReplicaDiverged|NatsAssetNotRunning"']
    target_matchers: ['alertname=~"NatsGroupDegraded|NatsReplicaLag"']
    equal: [cluster, namespace, job, nats_system, domain, nats_cluster, account, stream, kind]

  # One alert for one sick server.
  - source_matchers: ['alertname=~"NatsMetaQuorumAtRisk|NatsJetStreamDisabled"']
    target_matchers: ['alertname="NatsMetaPeerLost"']
    equal: [cluster, namespace, job, nats_system, domain, server_name]
  - source_matchers: ['alertname=~"NatsMetaPeerLost|NatsMetaQuorumAtRisk"']
    target_matchers: ['alertname="NatsServerUnreachable"']
    equal: [cluster, namespace, job, nats_system, domain, server_name]

  # A storage alert covers the milder ones about the same store.
  - source_matchers: ['alertname="NatsStorageAlmostFull"']
    target_matchers: ['alertname=~"NatsStoragePressure|NatsStorageFillingUp"']
    equal: [cluster, namespace, job, nats_system, domain, nats_cluster, server_name, storage]
  - source_matchers: ['alertname="NatsStorageSkew"']
    target_matchers: ['alertname="NatsStorageSkewMild"']
    equal: [cluster, namespace, job, nats_system, domain, nats_cluster, server_name, storage]
  - source_matchers: ['alertname="NatsAccountAlmostFull"']
    target_matchers: ['alertname="NatsAccountPressure"']
    equal: [cluster, namespace, job, nats_system, domain, account, storage]
