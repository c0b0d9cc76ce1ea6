# Recording and alerting rules for nats-balance. docs/alerts.md describes them.
#
# Thresholds live in the exporter's config; these rules add patience, severity and text.
# The Helm chart narrows the two job matchers, job!="" and job=~".*nats-balance.*", to its own
# release, so every selector needs one of them.
groups:
  # One group, so that each alert reads what was recorded in the same evaluation.
  - name: nats-balance
    interval: 30s
    rules:
      # The recording rules drop the labels that tell copies of one exporter apart. They keep
      # every other label, so two NATS systems stay apart by whatever label differs.

      - record: system:nats_balance_up:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            up{job=~".*nats-balance.*"}
            or (up{job!=""} and on (job, instance) last_over_time(nats_balance_build_info{job!=""}[1d]))
          )

      - record: cluster:nats_balance_server_up:group
        expr: |
          group without (instance, pod, node, pod_template_hash, replica, prometheus_replica, server_name) (
            nats_balance_server_up{job!=""}
          )

      # Lends its name to alerts about a whole domain, unless the domain has several clusters.
      - record: sole_cluster:nats_balance_server_up:group
        expr: |
          cluster:nats_balance_server_up:group{job!="", nats_cluster!=""}
          and ignoring (nats_cluster)
          count without (nats_cluster) (cluster:nats_balance_server_up:group{job!="", nats_cluster!=""}) == 1

      # Any copy's finding counts, because one that just started has no history. It may not know
      # a dead server's cluster either; then the copy that does know wins.
      - record: system:nats_balance_finding:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_finding{job!="", nats_cluster!=""}
          )
          or ignoring (nats_cluster)
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_finding{job!="", nats_cluster="", server_name=""}
          ) * ignoring (check, severity, kind, nats_cluster) group_left (nats_cluster)
            sole_cluster:nats_balance_server_up:group{job!=""}
          or ignoring (nats_cluster)
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_finding{job!="", nats_cluster=""}
          )

      # 1 where no copy can judge a check. A copy that has never reached a server has no say.
      - record: system:nats_balance_check_unknown:min
        expr: |
          min without (instance, pod, node, pod_template_hash, replica, prometheus_replica, status) (
            nats_balance_check_status{job!="", status="unknown"}
            and ignoring (check, status, domain, nats_cluster)
            group without (domain, nats_cluster, server_name) (nats_balance_server_up{job!=""})
          )

      # 1 where no check can be judged, or no server that answers is in the meta group.
      - record: domain:nats_balance_blind:bool
        expr: |
          max without (check) (system:nats_balance_check_unknown:min{job!="", check="meta_no_leader"}) == 1
          or
          min without (check, nats_cluster) (
            system:nats_balance_check_unknown:min{job!="", check!="server_unreachable"}
          )
          or (
            group without (instance, pod, node, pod_template_hash, replica, prometheus_replica, version, python_version) (
              nats_balance_build_info{job!=""}
            )
            unless ignoring (domain, nats_cluster) cluster:nats_balance_server_up:group{job!=""}
          )

      # A rollout keeps some findings true from its first server to its last, so each server that
      # returns starts their wait again. One that keeps restarting does not.
      - record: domain:nats_balance_server_just_restarted:group
        expr: |
          group without (instance, pod, node, pod_template_hash, replica, prometheus_replica, nats_cluster, server_name) (
            nats_balance_server_uptime_seconds{job!=""} < 90
            and resets(nats_balance_server_uptime_seconds{job!=""}[1h]) <= 1
          )

      # Without a leader, a server guesses the size from its routes.
      - record: system:nats_balance_meta_peers:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_meta_peers{job!=""} and nats_balance_meta_has_leader{job!=""} == 1
          )

      # The size, where it has fallen and the exporter neither remembers that nor was told what to expect.
      - record: domain:nats_balance_meta_peers_after_unseen_fall:max
        expr: |
          system:nats_balance_meta_peers:max{job!=""}
            < max_over_time(system:nats_balance_meta_peers:max{job!=""}[1h])
          and
          min without (instance, pod, node, pod_template_hash, replica, prometheus_replica, check, status) (
            nats_balance_check_status{job!="", check="meta_size_decreased", status="ok"}
          ) == 1
          unless
          group without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_meta_peers_expected{job!=""}
          )

      - record: system:nats_balance_server_storage_used:ratio
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_server_storage_bytes{job!=""}
            / (nats_balance_server_storage_limit_bytes{job!=""} > 0)
          )

      # An alert keeps firing for at least as long as those that it inhibits in Alertmanager.
      # Otherwise they would be sent just after the recovery.

      # Lost service.

      - alert: NatsSystemUnreachable
        expr: |
          (domain:nats_balance_blind:bool{job!=""} == 1)
            * ignoring (nats_cluster) group_left (nats_cluster) sole_cluster:nats_balance_server_up:group{job!=""}
          or ignoring (nats_cluster)
          domain:nats_balance_blind:bool{job!=""} == 1
        for: 2m
        keep_firing_for: 4m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: no working JetStream server can be
            reached
          description: >-
            Either JetStream is down, or the exporter is cut off from it. Its status page says why each
            target fails.
          runbook_url: http://localhost:7778/runbooks/system_unreachable

      - alert: NatsMetaNoLeader
        expr: system:nats_balance_finding:max{job!="", check="meta_no_leader"}
        for: 1m
        keep_firing_for: 4m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has no leader
          description: >-
            No stream or consumer can be created, changed or deleted. Bring back a majority of the
            servers.
          runbook_url: http://localhost:7778/runbooks/meta_no_leader

      - alert: NatsMetaLeaderDisagreement
        expr: system:nats_balance_finding:max{job!="", check="meta_leader_disagreement"}
        for: 1m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: more than one server claims to
            lead the meta group
          description: >-
            A leader that is cut off gives up within 20 seconds, and this has lasted longer. Look for a
            partition.
          runbook_url: http://localhost:7778/runbooks/meta_leader_disagreement

      - alert: NatsGroupLeaderless
        expr: system:nats_balance_finding:max{job!="", check="group_leaderless"}
        for: 1m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}:
            {{ if eq $labels.kind "consumer" }}a consumer of {{ end }}stream
            {{ $labels.account }}/{{ $labels.stream }} has no leader
          description: >-
            It does no work until a majority of its servers can elect one.
          runbook_url: http://localhost:7778/runbooks/group_leaderless

      - alert: NatsStreamUnavailable
        expr: system:nats_balance_finding:max{job!="", check="stream_unavailable"}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: stream
            {{ $labels.account }}/{{ $labels.stream }} is unavailable
          description: >-
            No server that holds it answers. Bring the server back with its disk; peer-remove destroys
            an R1 stream.
          runbook_url: http://localhost:7778/runbooks/stream_unavailable

      - alert: NatsJetStreamDisabled
        expr: system:nats_balance_finding:max{job!="", check="jetstream_disabled"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} runs
            with JetStream off
          description: >-
            None of its replicas work. A full disk is a likely cause; read its log.
          runbook_url: http://localhost:7778/runbooks/jetstream_disabled

      # Service at risk. Where a check has two alerts, the lower one holds at both severities, so a
      # value that hovers at the line between them still raises it.

      - alert: NatsMetaQuorumAtRisk
        expr: system:nats_balance_finding:max{job!="", check="meta_peer_lost", severity="critical"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: meta peer
            {{ or $labels.server_name "of unknown name" }} is lost, and quorum has no server to spare
          description: >-
            Bring it back under its own name, and restart no other server until it has caught up.
          runbook_url: http://localhost:7778/runbooks/meta_peer_lost

      - alert: NatsMetaPeerLost
        expr: |
          max without (severity) (
            system:nats_balance_finding:max{job!="", check="meta_peer_lost"}
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: meta peer
            {{ or $labels.server_name "of unknown name" }} is lost
          description: >-
            It is offline, silent or far behind. NATS does not replace it or its replicas.
          runbook_url: http://localhost:7778/runbooks/meta_peer_lost

      - alert: NatsMetaSizeDecreased
        expr: system:nats_balance_finding:max{job!="", check="meta_size_decreased"}
        for: 2m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has fewer members
            than it should
          description: >-
            A crash does not do this; a removal does. If it was meant, set expected_peers to the new
            size.
          runbook_url: http://localhost:7778/runbooks/meta_size_decreased

      - alert: NatsMetaSizeDecreasedUnseen
        expr: |
          domain:nats_balance_meta_peers_after_unseen_fall:max{job!=""}
            * ignoring (nats_cluster) group_left (nats_cluster) sole_cluster:nats_balance_server_up:group{job!=""}
          or ignoring (nats_cluster)
          domain:nats_balance_meta_peers_after_unseen_fall:max{job!=""}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has shrunk to
            {{ $value }} members
          description: >-
            Prometheus saw more in the last hour, and the exporter has restarted and forgotten them. If
            the removal was meant, set expected_peers to the new size.
          runbook_url: http://localhost:7778/runbooks/meta_size_decreased_unseen

      - alert: NatsStorageAlmostFull
        expr: system:nats_balance_finding:max{job!="", check="storage_pressure", severity="critical"}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.storage }} storage on
            {{ $labels.server_name }} is almost full
          description: >-
            At the limit its replicas stall in silence, and a full disk turns JetStream off.
          runbook_url: http://localhost:7778/runbooks/storage_pressure

      - alert: NatsStoragePressure
        expr: |
          max without (severity) (
            system:nats_balance_finding:max{job!="", check="storage_pressure"}
          )
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.storage }} storage on
            {{ $labels.server_name }} is near its limit
          description: >-
            Raise the limit, tighten retention or move streams away.
          runbook_url: http://localhost:7778/runbooks/storage_pressure

      # The short window ends the wait once a stream move or a catch-up is over.
      - alert: NatsStorageFillingUp
        expr: |
          system:nats_balance_server_storage_used:ratio{job!=""} > 0.5
          and predict_linear(system:nats_balance_server_storage_used:ratio{job!=""}[1h], 4 * 3600) > 1
          and predict_linear(system:nats_balance_server_storage_used:ratio{job!=""}[15m], 4 * 3600) > 1
        for: 30m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.storage }} storage on
            {{ $labels.server_name }} will be full within 4 hours
          description: >-
            It is at {{ $value | humanizePercentage }} of its limit and still growing.
          runbook_url: http://localhost:7778/runbooks/storage_filling_up

      - alert: NatsServerUnreachable
        expr: system:nats_balance_finding:max{job!="", check="server_unreachable", severity="warning"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the exporter cannot read
            {{ or $labels.server_name "some of the servers" }}
          description: >-
            Balance cannot be judged meanwhile. The status page says whether the peers miss it too.
          runbook_url: http://localhost:7778/runbooks/server_unreachable

      - alert: NatsGroupDegraded
        expr: |
          system:nats_balance_finding:max{job!="", check="group_degraded"}
          unless ignoring (check, severity, nats_cluster, account, stream, kind)
          domain:nats_balance_server_just_restarted:group{job!=""}
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}:
            {{ if eq $labels.kind "consumer" }}a consumer of {{ end }}stream
            {{ $labels.account }}/{{ $labels.stream }} is short of healthy replicas
          description: >-
            It still works, but survives fewer failures than it was set up for.
          runbook_url: http://localhost:7778/runbooks/group_degraded

      - alert: NatsReplicaLag
        expr: |
          system:nats_balance_finding:max{job!="", check="replica_lag"}
          unless ignoring (check, severity, nats_cluster, account, stream, kind)
          domain:nats_balance_server_just_restarted:group{job!=""}
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}:
            {{ if eq $labels.kind "consumer" }}a consumer of {{ end }}stream
            {{ $labels.account }}/{{ $labels.stream }} has a replica far behind its leader
          description: >-
            Check that server's free space, disk speed and network.
          runbook_url: http://localhost:7778/runbooks/replica_lag

      - alert: NatsFrequentElections
        expr: system:nats_balance_finding:max{job!="", check="frequent_elections"}
        for: 30m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.kind }} leaders keep
            changing
          description: >-
            No orderly restart explains it. The status page names the busiest groups.
          runbook_url: http://localhost:7778/runbooks/frequent_elections

      - alert: NatsZoneFragile
        expr: |
          system:nats_balance_finding:max{job!="", check="zone_fragile"}
          unless ignoring (check, severity, nats_cluster, account, stream, kind)
          domain:nats_balance_server_just_restarted:group{job!=""}
        for: 30m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: losing one zone would cost
            {{ if eq $labels.kind "meta" }}the meta group{{ else }}{{ if eq $labels.kind "consumer" }}a
            consumer of {{ end }}stream {{ $labels.account }}/{{ $labels.stream }}{{ end }} its quorum
          description: >-
            nats-balance what-if --lose-zone lists everything that would stop.
          runbook_url: http://localhost:7778/runbooks/zone_fragile

      - alert: NatsMetaSizeEven
        expr: system:nats_balance_finding:max{job!="", check="meta_size_even"}
        for: 30m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has an even number
            of members
          description: >-
            It survives no more losses than it would with one server fewer.
          runbook_url: http://localhost:7778/runbooks/meta_size_even

      # Imbalance. It cannot be judged while a server restarts, so these keep firing through that.

      - alert: NatsLeaderImbalance
        expr: system:nats_balance_finding:max{job!="", check="leader_imbalance"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} is far
            from its fair share of {{ $labels.kind }} leaders
          description: >-
            nats-balance plan lists the fewest step-downs that even this out.
          runbook_url: http://localhost:7778/runbooks/leader_imbalance

      - alert: NatsLeaderColocation
        expr: system:nats_balance_finding:max{job!="", check="leader_colocation", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the leader of stream
            {{ $labels.account }}/{{ $labels.stream }} also leads most of its consumers
          description: >-
            nats-balance plan lists the step-downs that spread them.
          runbook_url: http://localhost:7778/runbooks/leader_colocation

      - alert: NatsReplicaImbalance
        expr: system:nats_balance_finding:max{job!="", check="replica_imbalance", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} holds
            far more or far fewer stream replicas than the mean
          description: >-
            nats-balance plan advises which streams to move.
          runbook_url: http://localhost:7778/runbooks/replica_imbalance

      - alert: NatsStorageSkew
        expr: system:nats_balance_finding:max{job!="", check="storage_skew", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} uses far
            more {{ $labels.storage }} storage than the mean
          description: >-
            It is likely to fill first. nats-balance plan advises which streams to move.
          runbook_url: http://localhost:7778/runbooks/storage_skew

      - alert: NatsStorageSkewMild
        expr: |
          max without (severity) (
            system:nats_balance_finding:max{job!="", check="storage_skew", forced!="true"}
          )
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} uses
            more {{ $labels.storage }} storage than the mean
          description: >-
            nats-balance plan advises which streams to move.
          runbook_url: http://localhost:7778/runbooks/storage_skew

      # The exporter. While one of the first three fires, silence from the rules above means nothing.

      # An average, so that a crash loop counts too; the second line keeps it quiet after recovery.
      - alert: NatsBalanceExporterDown
        expr: |
          avg_over_time(system:nats_balance_up:max{job!=""}[10m]) < 0.5
          and min_over_time(system:nats_balance_up:max{job!=""}[2m]) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.job }}: Prometheus cannot scrape nats-balance
          description: >-
            Most scrapes of the last 10 minutes failed on every copy, so no JetStream alert can be
            trusted to fire.
          runbook_url: http://localhost:7778/runbooks/exporter_down

      - alert: NatsBalanceExporterAbsent
        expr: |
          (
            max_over_time(system:nats_balance_up:max{job!=""}[1d])
            unless on (cluster, namespace, job, nats_system) system:nats_balance_up:max{job!=""}
          )
          or on () absent(system:nats_balance_up:max{job!=""})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.job "nats-balance" }}: Prometheus has no exporter to scrape
          description: >-
            The target has gone or was never found, so no JetStream alert can fire.
          runbook_url: http://localhost:7778/runbooks/exporter_absent

      # Looks for change, not age, so the exporter's clock need not agree with Prometheus's.
      - alert: NatsBalanceExporterStale
        expr: |
          system:nats_balance_up:max{job!=""} == 1
          unless
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            changes(nats_balance_last_poll_timestamp_seconds{job!=""}[5m])
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.job }}: nats-balance has stopped polling
          description: >-
            It answers scrapes, but no copy has ended a poll for 10 minutes.
          runbook_url: http://localhost:7778/runbooks/exporter_stale

      - alert: NatsBalanceCannotJudge
        expr: |
          (
            sum without (check) (system:nats_balance_check_unknown:min{job!="", nats_cluster!=""}) > 0
            or ignoring (nats_cluster)
            sum without (check) (system:nats_balance_check_unknown:min{job!="", nats_cluster=""}) > 0
          )
          unless ignoring (nats_cluster) domain:nats_balance_server_just_restarted:group{job!=""}
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: some checks cannot be judged
          description: >-
            Their alerts cannot fire meanwhile. The status page gives the reason for each.
          runbook_url: http://localhost:7778/runbooks/cannot_judge

      - alert: NatsBalanceTargetDown
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_target_up{job!=""}
          ) == 0
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: nothing answers at {{ $labels.target }}
          description: >-
            Bring the server back, or remove the target if it is gone for good.
          runbook_url: http://localhost:7778/runbooks/target_down

      - alert: NatsBalanceConfigReloadFailed
        expr: |
          min without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_config_last_reload_successful{job!=""}
          ) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: nats-balance refused its new config
          description: >-
            The old config still runs, but the exporter will not start again with the new one.
          runbook_url: http://localhost:7778/runbooks/config_reload_failed

      - alert: NatsBalanceSystemsMixed
        expr: |
          group without (target) (
            count without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
              nats_balance_target_up{job!=""}
            )
            < ignoring (target) group_left ()
            count without (instance, pod, node, pod_template_hash, replica, prometheus_replica, version, python_version) (
              nats_balance_build_info{job!=""}
            )
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: exporters with different targets have the same labels
          description: >-
            The rules take them for copies, so one system can hide another's outage. Give each system
            its own job or nats_system label.
          runbook_url: http://localhost:7778/runbooks/systems_mixed
