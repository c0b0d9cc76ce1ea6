# Recording and alerting rules for nats-balance. docs/alerts.md describes them.
#
# The comment under an alert's name is its row in that page; `make generate` copies it.
# Thresholds live in the exporter's config; these rules add patience, severity and text.
# The Helm chart narrows the job matchers job!="", job=~".*nats-balance.*" and, for the guard,
# job=~".*nats-balance.*-guard" to its own release, so every selector needs one of them.
groups:
  # One group, so that each alert reads what was recorded in the same evaluation.
  - name: nats-balance
    interval: 30s
    rules:
      # The recording rules drop the labels that tell instances of one exporter apart. They keep
      # every other label, so two NATS systems stay apart by whatever label differs.

      - record: system:nats_balance_up:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            up{job=~".*nats-balance.*", job!~".*-guard"}
            or (up{job!=""} and on (job, instance) last_over_time(nats_balance_build_info{job!=""}[1d]))
          )

      - record: cluster:nats_balance_server_up:group
        expr: |
          group without (instance, pod, node, pod_template_hash, replica, prometheus_replica, server_name) (
            nats_balance_server_up{job!=""}
          )

      # Lends its name to alerts about a whole domain, unless the domain has several clusters.
      # While no instance knows any server, the name stays for a day.
      - record: sole_cluster:nats_balance_server_up:group
        expr: |
          (
            sole_cluster:nats_balance_server_up:group{job!=""}
            unless ignoring (nats_cluster) cluster:nats_balance_server_up:group{job!=""}
            and max_over_time(cluster:nats_balance_server_up:group{job!=""}[1d])
          )
          or
          cluster:nats_balance_server_up:group{job!="", nats_cluster!=""}
          and ignoring (nats_cluster)
          count without (nats_cluster) (cluster:nats_balance_server_up:group{job!="", nats_cluster!=""}) == 1

      # 1 where a server of the domain answers, and 0 where the exporter knows of some and none does.
      - record: domain:nats_balance_server_up:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica, nats_cluster, server_name) (
            nats_balance_server_up{job!=""}
          )

      # Any instance's finding counts, because one that just started has no history. It may not know
      # a dead server's cluster either; then the instance that does know wins.
      - record: listed:nats_balance_finding:max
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

      - record: account:nats_balance_account_findings:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_account_findings{job!=""}
          )

      - record: system:nats_balance_check_conclusive:max
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_check_conclusive{job!=""}
          )

      # The next four rules carry findings forward. They read system:nats_balance_finding:max as the
      # evaluation before this one left it.

      # Still found, by an exporter that has restarted and no longer knows the cluster or the server.
      - record: relabelled:nats_balance_finding:max
        expr: |
          (
            system:nats_balance_finding:max{job!="", nats_cluster!=""}
            and ignoring (nats_cluster) listed:nats_balance_finding:max{job!="", nats_cluster=""}
          )
          or (
            system:nats_balance_finding:max{job!="", check="stream_unavailable", server_name!=""}
            and ignoring (server_name) listed:nats_balance_finding:max{job!="", server_name=""}
          )

      # Only what already fires is carried, or a moment's finding would become a page. A lost stream is
      # carried while it waits too, because a new exporter can never find it again.
      - record: firing:nats_balance_finding:max
        expr: |
          (
            system:nats_balance_finding:max{job!=""}
            and on (job, check, domain, nats_cluster, server_name, account, stream, kind, storage)
            ALERTS{job!="", alertstate="firing"}
          )
          or system:nats_balance_finding:max{job!="", check="stream_unavailable"}

      # Nothing shows that it has ended. In turn: no instance can tell, in its cluster or, if that is not
      # known, in its domain; its account has more findings than are listed; or for less than a day no
      # instance has had a view of its domain.
      - record: carried:nats_balance_finding:max
        expr: |
          (
            (
              firing:nats_balance_finding:max{job!=""}
              and ignoring (severity, server_name, account, stream, kind, storage, forced)
              system:nats_balance_check_conclusive:max{job!=""} == 0
              or (
                firing:nats_balance_finding:max{job!=""}
                unless ignoring (severity, server_name, account, stream, kind, storage, forced)
                system:nats_balance_check_conclusive:max{job!=""}
              )
              and ignoring (severity, nats_cluster, server_name, account, stream, kind, storage, forced)
              system:nats_balance_check_conclusive:max{job!=""} == 0
            )
            unless ignoring (severity, nats_cluster, account, stream, kind, storage, forced)
            system:nats_balance_check_conclusive:max{job!="", server_name!=""}
            unless ignoring (severity, nats_cluster, server_name, stream, kind, storage, forced)
            system:nats_balance_check_conclusive:max{job!="", account!=""}
          )
          or (
            firing:nats_balance_finding:max{job!="", stream!=""}
            and ignoring (server_name, stream, kind, storage, forced) (
              account:nats_balance_account_findings:max{job!=""}
                > count without (server_name, stream, kind, storage, forced) (listed:nats_balance_finding:max{job!=""})
              or account:nats_balance_account_findings:max{job!=""}
                unless ignoring (server_name, stream, kind, storage, forced) listed:nats_balance_finding:max{job!=""}
            )
          )
          or (
            firing:nats_balance_finding:max{job!=""}
            unless ignoring (check, severity, nats_cluster, server_name, account, stream, kind, storage, forced)
            domain:nats_balance_server_up:max{job!=""}
            and ignoring (check, severity, nats_cluster, server_name, account, stream, kind, storage, forced)
            max_over_time(domain:nats_balance_server_up:max{job!=""}[1d]) == 1
          )

      # What the alerts read. An account with no finding among those listed gets one without a stream.
      - record: system:nats_balance_finding:max
        expr: |
          relabelled:nats_balance_finding:max{job!=""}
          or (
            listed:nats_balance_finding:max{job!=""}
            unless (
              listed:nats_balance_finding:max{job!="", nats_cluster=""}
              and ignoring (nats_cluster) relabelled:nats_balance_finding:max{job!=""}
            )
            unless (
              listed:nats_balance_finding:max{job!="", server_name=""}
              and ignoring (server_name) relabelled:nats_balance_finding:max{job!="", check="stream_unavailable"}
            )
          )
          or carried:nats_balance_finding:max{job!=""}
          or (
            account:nats_balance_account_findings:max{job!="", severity!="info"} * 0 + 1
            unless ignoring (server_name, stream, kind, storage, forced) listed:nats_balance_finding:max{job!=""}
          )

      # The same series, with each finding's main figure for the alert's text, or -1 where that is not known.
      - record: valued:nats_balance_finding:max
        expr: |
          (
            max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
              nats_balance_finding_value{job!=""}
            )
            and system:nats_balance_finding:max{job!=""}
          )
          or system:nats_balance_finding:max{job!=""} * ignoring (nats_cluster) group_left ()
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_finding_value{job!="", nats_cluster=""}
          )
          or -system:nats_balance_finding:max{job!=""}

      # 1 where no instance can judge a check. An instance that has never reached a server has no say.
      - record: system:nats_balance_check_unknown:min
        expr: |
          min without (instance, pod, node, pod_template_hash, replica, prometheus_replica, status) (
            nats_balance_check_status{job!="", status="unknown"}
            and ignoring (check, status, domain, nats_cluster)
            group without (domain, nats_cluster, server_name) (nats_balance_server_up{job!=""})
          )

      # 1 where no check can be judged, or no server that answers is in the meta group. Once that fires,
      # it holds while no instance has a view of the domain, for up to a day after a server last answered.
      - record: domain:nats_balance_blind:bool
        expr: |
          max without (check) (system:nats_balance_check_unknown:min{job!="", check="meta_no_leader"}) == 1
          or
          min without (check, nats_cluster) (
            system:nats_balance_check_unknown:min{job!="", check!="server_unreachable"}
          )
          or (
            (
              domain:nats_balance_blind:bool{job!=""} == 1
              and on (job, domain) ALERTS{job!="", alertname="NatsSystemUnreachable", alertstate="firing"}
              unless domain:nats_balance_server_up:max{job!=""}
              and max_over_time(domain:nats_balance_server_up:max{job!=""}[1d]) == 1
            )
            or ignoring (domain) (
              group without (instance, pod, node, pod_template_hash, replica, prometheus_replica, version, python_version) (
                nats_balance_build_info{job!=""}
              )
              unless ignoring (domain, nats_cluster) cluster:nats_balance_server_up:group{job!=""}
            )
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
      # Once that fires, it holds while the size is not known.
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
          unless ignoring (check, severity, nats_cluster) system:nats_balance_finding:max{job!="", check="meta_size_decreased"}
          or (
            domain:nats_balance_meta_peers_after_unseen_fall:max{job!=""}
            and on (job, domain) ALERTS{job!="", alertname="NatsMetaSizeDecreasedUnseen", alertstate="firing"}
            and max_over_time(system:nats_balance_meta_peers:max{job!=""}[1h])
            unless system:nats_balance_meta_peers:max{job!=""}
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
        # The exporter reaches no working JetStream server of a domain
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
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the exporter reaches no working
            JetStream server
          description: >-
            Either JetStream is down, or the exporter is cut off from it, or only the servers in its targets are
            down. The exporter's status page says why each target fails.
          runbook_url: http://localhost:7778/runbooks/system_unreachable

      - alert: NatsMetaNoLeader
        # The meta group has no leader
        expr: valued:nats_balance_finding:max{job!="", check="meta_no_leader"}
        for: 1m
        keep_firing_for: 4m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has no leader
          description: >-
            {{ if ge $value 0.0 }}Members that answer: {{ $value | printf "%.0f" }}. {{ end }}No stream or consumer
            can be created, changed or deleted. Bring back a majority of the servers, with their disks.
          runbook_url: http://localhost:7778/runbooks/meta_no_leader

      - alert: NatsMetaLeaderDisagreement
        # Two servers claim to lead the meta group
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
        # A stream or consumer has no leader
        expr: system:nats_balance_finding:max{job!="", check="group_leaderless"}
        for: 1m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ if eq $labels.kind "consumer" }}a consumer
            of {{ end }}stream {{ $labels.account }}/{{ or $labels.stream "*" }} has no leader
          description: >-
            It does no work until a majority of its servers can elect one.{{ with $labels.server_name }} Bring back
            {{ . }}.{{ end }}
          runbook_url: http://localhost:7778/runbooks/group_leaderless

      - alert: NatsStreamUnavailable
        # No server that answers runs a stream or a durable consumer
        expr: system:nats_balance_finding:max{job!="", check="stream_unavailable", severity="critical"}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ if eq $labels.kind "consumer" }}a consumer
            of {{ end }}stream {{ $labels.account }}/{{ or $labels.stream "*" }} is unavailable
          description: >-
            {{ with $labels.server_name }}It is only on {{ . }}, which does not answer. Bring {{ . }} back with its
            disk.{{ else }}No server that holds it answers. Bring those servers back with their disks.{{ end }} Do
            not peer-remove a server: that destroys its R1 streams.
          runbook_url: http://localhost:7778/runbooks/stream_unavailable

      - alert: NatsStreamNotListening
        # A stream has a leader, and nothing listens on its subjects
        expr: system:nats_balance_finding:max{job!="", check="stream_not_listening"}
        for: 2m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: stream
            {{ $labels.account }}/{{ or $labels.stream "*" }} accepts no messages
          description: >-
            Its leader{{ with $labels.server_name }}, {{ . }},{{ end }} does not listen on its subjects, so
            publishers get "no responders". Step that leader down.
          runbook_url: http://localhost:7778/runbooks/stream_not_listening

      - alert: NatsAccountExpired
        # The JWT of an account that has streams has expired
        expr: system:nats_balance_finding:max{job!="", check="account_expired"}
        for: 1m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: account {{ $labels.account }} has
            expired
          description: >-
            Its clients cannot connect. Renew its JWT, and restart no server before that: it would not load the
            account's streams.
          runbook_url: http://localhost:7778/runbooks/account_expired

      - alert: NatsJetStreamDisabled
        # A member runs with JetStream off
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
            None of the replicas on {{ $labels.server_name }} work. A full disk is a likely cause; read its log.
          runbook_url: http://localhost:7778/runbooks/jetstream_disabled

      - alert: NatsStreamNotRunning
        # A stream runs nowhere, although its servers are up
        expr: system:nats_balance_finding:max{job!="", check="asset_not_running", severity="critical"}
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ if $labels.stream }}stream {{
            $labels.account }}/{{ $labels.stream }}{{ else }}a stream of {{ $labels.account }}{{ end }}
            runs nowhere
          description: >-
            {{ with $labels.server_name }}{{ . }} is up and has not loaded it. Its log says why.{{ else }}Its
            servers are up and have not loaded it. Their logs say why.{{ end }} Do not delete the stream.
          runbook_url: http://localhost:7778/runbooks/asset_not_running

      - alert: NatsServerNameConflict
        # Two servers of one system share a name
        expr: system:nats_balance_finding:max{job!="", check="server_name_conflict"}
        for: 1m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: more than one server is named {{
            $labels.server_name }}
          description: >-
            Raft takes them for one member, which can lose acknowledged messages. Stop the newer one.
          runbook_url: http://localhost:7778/runbooks/server_name_conflict

      # Service at risk. Where a check has two alerts, the lower one holds at both severities, so a
      # value that hovers at the line between them still raises it.

      - alert: NatsMetaQuorumAtRisk
        # A meta peer is lost, and one more loss would end quorum
        expr: valued:nats_balance_finding:max{job!="", check="meta_peer_lost", severity="critical"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: meta peer
            {{ or $labels.server_name "of unknown name" }} is lost, and one more loss would end quorum
          description: >-
            {{ if ge $value 0.0 }}Healthy members: {{ $value | printf "%.0f" }}. {{ end }}Bring
            {{ or $labels.server_name "it" }} back under its own name, and restart no other server until it has
            caught up.
          runbook_url: http://localhost:7778/runbooks/meta_peer_lost

      - alert: NatsMetaPeerLost
        # A meta peer is offline, silent or far behind
        expr: |
          max without (severity) (
            valued:nats_balance_finding:max{job!="", check="meta_peer_lost"}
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
            {{ if ge $value 0.0 }}Healthy members: {{ $value | printf "%.0f" }}.
            {{ end }}{{ or $labels.server_name "The peer" }} is offline, silent or far behind. NATS does not replace
            it or its replicas.
          runbook_url: http://localhost:7778/runbooks/meta_peer_lost

      - alert: NatsMetaSizeDecreased
        # A server was removed from the meta group
        expr: valued:nats_balance_finding:max{job!="", check="meta_size_decreased"}
        for: 2m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has
            {{ if ge $value 0.0 }}{{ $value | printf "%.0f" }} members{{ else }}too few members{{ end }}{{ $own :=
            printf "job=%q,cluster=%q,namespace=%q,nats_system=%q,domain=%q" $labels.job $labels.cluster
            $labels.namespace $labels.nats_system $labels.domain }}{{ with printf
            "max(nats_balance_meta_peers_expected{%s}) or max(max_over_time(system:nats_balance_meta_peers:max{%s}[1h]))"
            $own $own | query }}{{ if gt (first . | value) $value }}, and should have
            {{ first . | value }}{{ end }}{{ end }}
          description: >-
            A server was removed from the meta group, which a crash does not do. If that was meant, set
            checks.meta_size_decreased.expected_peers to the new size.
          runbook_url: http://localhost:7778/runbooks/meta_size_decreased

      - alert: NatsMetaSizeDecreasedUnseen
        # A server was removed, and the exporter has restarted and forgotten it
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
            Prometheus saw more members in the last hour, and the exporter has restarted since. If the removal was
            meant, set checks.meta_size_decreased.expected_peers to the new size.
          runbook_url: http://localhost:7778/runbooks/meta_size_decreased_unseen

      - alert: NatsStorageAlmostFull
        # A store is at 95% of its limit
        expr: valued:nats_balance_finding:max{job!="", check="storage_pressure", severity="critical"}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.storage }} storage on
            {{ $labels.server_name }} is
            {{ if ge $value 0.0 }}{{ $value | humanizePercentage }}{{ else }}almost{{ end }} full
          description: >-
            At the limit, the replicas on {{ $labels.server_name }} stop storing messages, and a full disk turns
            JetStream off. Raise the limit, tighten retention or move streams away.
          runbook_url: http://localhost:7778/runbooks/storage_pressure

      - alert: NatsStoragePressure
        # A store is at 90% of its limit
        expr: |
          max without (severity) (
            valued:nats_balance_finding:max{job!="", check="storage_pressure"}
          )
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.storage }} storage on
            {{ $labels.server_name }} is {{ if ge $value 0.0 }}at {{ $value | humanizePercentage }}
            of{{ else }}near{{ end }} its limit
          description: >-
            Raise the limit, tighten retention or move streams away.
          runbook_url: http://localhost:7778/runbooks/storage_pressure

      # The short window ends the wait once a stream move or a catch-up is over.
      - alert: NatsStorageFillingUp
        # A store is over half full, and will fill within 4 hours
        expr: |
          system:nats_balance_server_storage_used:ratio{job!=""} > 0.5
          and predict_linear(system:nats_balance_server_storage_used:ratio{job!=""}[1h], 4 * 3600) > 1
          and predict_linear(system:nats_balance_server_storage_used:ratio{job!=""}[15m], 4 * 3600) > 1
          or (
            last_over_time(system:nats_balance_server_storage_used:ratio{job!=""}[1d])
            unless system:nats_balance_server_storage_used:ratio{job!=""}
            and on (job, domain, nats_cluster, server_name, storage)
            ALERTS{job!="", alertname="NatsStorageFillingUp", alertstate="firing"}
          )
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
        # A member does not answer the exporter
        expr: system:nats_balance_finding:max{job!="", check="server_unreachable", severity="warning"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ with $labels.server_name }}{{ . }}
            does{{ else }}some servers do{{ end }} not answer the exporter
          description: >-
            The status page says whether the other servers miss it too, which means that it is down. Balance cannot
            be judged meanwhile.
          runbook_url: http://localhost:7778/runbooks/server_unreachable

      - alert: NatsRouteMissing
        # Two servers that are up have no route or gateway
        expr: valued:nats_balance_finding:max{job!="", check="route_missing"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} cannot reach
            {{ if gt $value 1.0 }}{{ $value | printf "%.0f" }} other servers{{ else }}another server{{ end }}
          description: >-
            Both sides are up. Restart no server meanwhile, because a third one may be all that connects them.
          runbook_url: http://localhost:7778/runbooks/route_missing

      - alert: NatsAssetNotRunning
        # A server does not run one of its replicas or consumers
        expr: system:nats_balance_finding:max{job!="", check="asset_not_running", severity="warning"}
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ or $labels.server_name "a server" }} does
            not run {{ if eq $labels.kind "consumer" }}a consumer of {{ end }}stream
            {{ $labels.account }}/{{ or $labels.stream "*" }}
          description: >-
            {{ or $labels.server_name "The server" }} is up and has not loaded it. Its log says why.
          runbook_url: http://localhost:7778/runbooks/asset_not_running

      - alert: NatsReplicaDiverged
        # One copy differs from the others, and will not catch up
        expr: system:nats_balance_finding:max{job!="", check="replica_diverged", severity="warning"}
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the copy{{ with $labels.server_name }} on
            {{ . }}{{ end }} of {{ if eq $labels.kind "consumer" }}a consumer of {{ end }}stream
            {{ $labels.account }}/{{ or $labels.stream "*" }} differs from the others
          description: >-
            It will not catch up by itself. The status page says how it differs, and whether messages are at risk.
            Ask can-restart before you restart any server.
          runbook_url: http://localhost:7778/runbooks/replica_diverged

      - alert: NatsSequenceRegressed
        # A stream's last sequence has fallen, or a consumer is ahead of its stream
        expr: system:nats_balance_finding:max{job!="", check="sequence_regressed", severity="warning"}
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: stream
            {{ $labels.account }}/{{ or $labels.stream "*" }} has lost its newest
            messages{{ with $labels.server_name }} on {{ . }}{{ end }}
          description: >-
            Their sequences will be used again, and its consumers may skip the new messages.
          runbook_url: http://localhost:7778/runbooks/sequence_regressed

      - alert: NatsAccountAlmostFull
        # An account is at 98% of its storage limit
        expr: valued:nats_balance_finding:max{job!="", check="account_pressure", severity="critical"}
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: account {{ $labels.account }} has used
            {{ if ge $value 0.0 }}{{ $value | humanizePercentage }}{{ else }}almost all{{ end }} of its
            {{ $labels.storage }} storage
          description: >-
            At the limit, every publish to its streams fails.
          runbook_url: http://localhost:7778/runbooks/account_pressure

      - alert: NatsAccountPressure
        # An account is at 90% of its storage limit
        expr: |
          max without (severity) (
            valued:nats_balance_finding:max{job!="", check="account_pressure"}
          )
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: account {{ $labels.account }} is
            {{ if ge $value 0.0 }}at {{ $value | humanizePercentage }} of{{ else }}near{{ end }} its limit of
            {{ $labels.storage }} storage
          description: >-
            Raise the limit, or tighten the retention of its largest streams.
          runbook_url: http://localhost:7778/runbooks/account_pressure

      - alert: NatsPlacementHeadroom
        # Reservations or replicated assets are at 90% of a server's limit
        expr: valued:nats_balance_finding:max{job!="", check="placement_headroom"}
        for: 30m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} has little room for new
            {{ if $labels.storage }}{{ $labels.storage }} streams{{ else }}replicated streams and consumers{{ end }}
          description: >-
            {{ if ge $value 0.0 }}It is at {{ $value | humanizePercentage }} of its limit. {{ end }}At the limit,
            NATS places nothing more on {{ $labels.server_name }}, and cannot move a lost replica there.
          runbook_url: http://localhost:7778/runbooks/placement_headroom

      - alert: NatsMoveStuck
        # A stream's move has made no progress for 10 minutes
        expr: valued:nats_balance_finding:max{job!="", check="move_stuck"}
        for: 1m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the move of stream
            {{ $labels.account }}/{{ or $labels.stream "*" }} has made no progress{{ if ge $value 0.0 }} for
            {{ $value | humanizeDuration }}{{ end }}
          description: >-
            It may be a replica short until the move ends. Read the runbook before you cancel it.
          runbook_url: http://localhost:7778/runbooks/move_stuck

      - alert: NatsVerifyOverdue
        # A stream has not been verified for twice verify.every
        expr: valued:nats_balance_finding:max{job!="", check="verify_overdue"}
        for: 30m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.domain $labels.job }}: the verification of stream {{ $labels.account }}/{{ $labels.stream }}
            is overdue
          description: >-
            {{ if ge $value 0.0 }}It has not been verified for {{ $value | humanizeDuration }}. {{ end }}Damage that
            changes no message count would go unnoticed. The status page says what is in the way.
          runbook_url: http://localhost:7778/runbooks/verify_overdue

      - alert: NatsMirrorStalled
        # A mirror or source has stopped following its origin
        expr: system:nats_balance_finding:max{job!="", check="mirror_stalled"}
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: stream {{ $labels.account }}/{{
            $labels.stream }} has stopped following its origin
          description: >-
            It may still report no lag. The status page names the origin and the cause.
          runbook_url: http://localhost:7778/runbooks/mirror_stalled

      - alert: NatsGroupDegraded
        # A stream or consumer is short of healthy replicas
        expr: |
          valued:nats_balance_finding:max{job!="", check="group_degraded"}
          unless (
            system:nats_balance_finding:max{job!=""}
            and ignoring (check, severity, nats_cluster, server_name, account, stream, kind)
            domain:nats_balance_server_just_restarted:group{job!=""}
            unless firing:nats_balance_finding:max{job!=""}
          )
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ if eq $labels.kind "consumer" }}a consumer
            of {{ end }}stream {{ $labels.account }}/{{ or $labels.stream "*" }} is short of healthy replicas
          description: >-
            {{ with $labels.server_name }}The replica on {{ . }} is not healthy.
            {{ end }}{{ if ge $value 0.0 }}Healthy replicas: {{ $value | printf "%.0f" }}. {{ end }}It survives
            fewer failures than it was set up for.
          runbook_url: http://localhost:7778/runbooks/group_degraded

      - alert: NatsReplicaLag
        # A replica is over 1,000 operations behind
        expr: |
          valued:nats_balance_finding:max{job!="", check="replica_lag"}
          unless (
            system:nats_balance_finding:max{job!=""}
            and ignoring (check, severity, nats_cluster, server_name, account, stream, kind)
            domain:nats_balance_server_just_restarted:group{job!=""}
            unless firing:nats_balance_finding:max{job!=""}
          )
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ if eq $labels.kind "consumer" }}a consumer
            of {{ end }}stream {{ $labels.account }}/{{ or $labels.stream "*" }} has a
            replica{{ with $labels.server_name }} on {{ . }}{{ end }} that is
            {{ if ge $value 0.0 }}{{ $value | printf "%.0f" }} operations{{ else }}far{{ end }} behind
          description: >-
            Check the free space, disk speed and network of {{ or $labels.server_name "that server" }}.
          runbook_url: http://localhost:7778/runbooks/replica_lag

      - alert: NatsServerStalled
        # A server has stalled 3 times in 15 minutes
        expr: valued:nats_balance_finding:max{job!="", check="server_stalled", severity="warning"}
        for: 2m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }}
            keeps stalling
          description: >-
            {{ if ge $value 0.0 }}Recent stalls: {{ $value | printf "%.0f" }}. {{ end }}It answers nobody for
            seconds at a time, and its groups elect other leaders. The exporter's timeline has each stall.
          runbook_url: http://localhost:7778/runbooks/server_stalled

      - alert: NatsRaftBacklog
        # A server does not keep up with its Raft groups
        expr: valued:nats_balance_finding:max{job!="", check="raft_backlog", severity="warning"}
        for: 10m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }}
            is behind with its Raft groups
          description: >-
            {{ if ge $value 0.0 }}In its worst group, {{ $value | printf "%.0f" }} entries wait. {{ end }}The
            backlog stays high or keeps growing. The status page names the group.
          runbook_url: http://localhost:7778/runbooks/raft_backlog

      - alert: NatsApiBacklog
        # API requests stay queued on a server, or its meta snapshots are slow
        expr: valued:nats_balance_finding:max{job!="", check="api_backlog", severity="warning"}
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }}
            does not keep up with the JetStream API
          description: >-
            {{ if ge $value 0.0 }}{{ $value | printf "%.0f" }} requests are queued on {{ $labels.server_name }}.
            {{ end }}Creating streams and consumers, and asking about them, may time out.
          runbook_url: http://localhost:7778/runbooks/api_backlog

      - alert: NatsFrequentElections
        # Leaders keep changing
        expr: valued:nats_balance_finding:max{job!="", check="frequent_elections"}
        for: 30m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.kind }} leaders keep
            changing
          description: >-
            {{ if ge $value 0.0 }}Recent elections: {{ $value | printf "%.0f" }}. {{ end }}No orderly restart or
            rebalancing explains them. The status page names the server behind them, if there is one.
          runbook_url: http://localhost:7778/runbooks/frequent_elections

      - alert: NatsZoneFragile
        # Losing one zone would cost a group its quorum
        expr: |
          system:nats_balance_finding:max{job!="", check="zone_fragile"}
          unless (
            system:nats_balance_finding:max{job!=""}
            and ignoring (check, severity, nats_cluster, server_name, account, stream, kind)
            domain:nats_balance_server_just_restarted:group{job!=""}
            unless firing:nats_balance_finding:max{job!=""}
          )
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
            The status page names the zone. `nats-balance what-if --lose-zone ZONE` lists everything that would
            stop.
          runbook_url: http://localhost:7778/runbooks/zone_fragile

      - alert: NatsMetaSizeEven
        # The meta group has an even size
        expr: valued:nats_balance_finding:max{job!="", check="meta_size_even"}
        for: 30m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the meta group has
            {{ if ge $value 0.0 }}{{ $value | printf "%.0f" }} members, which is an even number{{ else }}an even
            number of members{{ end }}
          description: >-
            It survives no more losses than it would with one server fewer.
          runbook_url: http://localhost:7778/runbooks/meta_size_even

      - alert: NatsServerTooOld
        # A server is too old for a stream that it holds
        expr: system:nats_balance_finding:max{job!="", check="version_mixed", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} is too
            old for a stream that it holds
          description: >-
            It does not know that stream's features, and must not lead it. Upgrade it.
          runbook_url: http://localhost:7778/runbooks/version_mixed

      - alert: NatsVersionMixed
        # The servers have run different versions for hours
        expr: system:nats_balance_finding:max{job!="", check="version_mixed", severity="info"}
        for: 6h
        keep_firing_for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the servers run different versions
          description: >-
            An upgrade may have stopped halfway.
          runbook_url: http://localhost:7778/runbooks/version_mixed

      # Imbalance. It cannot be judged while a server restarts, so these keep firing through that.

      - alert: NatsLeaderImbalance
        # A server leads over 1.5x or under 0.5x its fair share
        expr: valued:nats_balance_finding:max{job!="", check="leader_imbalance", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}:
            {{ $labels.server_name }}{{ if ge $value 0.0 }} has {{ $value | printf "%.2f" }}x{{ else }} is far
            from{{ end }} its fair share of {{ $labels.kind }} leaders
          description: >-
            `nats-balance plan` lists the fewest step-downs that even this out.
          runbook_url: http://localhost:7778/runbooks/leader_imbalance

      - alert: NatsLeaderColocation
        # A stream's leader leads over half of its 10 or more consumers
        expr: valued:nats_balance_finding:max{job!="", check="leader_colocation", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: the leader of stream
            {{ $labels.account }}/{{ or $labels.stream "*" }} also leads
            {{ if ge $value 0.0 }}{{ $value | humanizePercentage }}{{ else }}most{{ end }} of its consumers
          description: >-
            `nats-balance plan` lists the step-downs that spread them.
          runbook_url: http://localhost:7778/runbooks/leader_colocation

      - alert: NatsLoadImbalance
        # A server leads over 1.5x the mean message rate, and step-downs would help
        expr: valued:nats_balance_finding:max{job!="", check="load_imbalance", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} leads
            {{ if ge $value 0.0 }}{{ $value | printf "%.2f" }}x{{ else }}far more than{{ end }} the mean rate of
            messages
          description: >-
            `nats-balance plan --by load` shows the step-downs that spread them.
          runbook_url: http://localhost:7778/runbooks/load_imbalance

      - alert: NatsReplicaImbalance
        # A server holds over 1.5x or under 0.5x the mean of stream replicas
        expr: valued:nats_balance_finding:max{job!="", check="replica_imbalance", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} holds
            {{ if ge $value 0.0 }}{{ $value | printf "%.2f" }}x{{ else }}far more or far fewer than{{ end }} the
            mean number of stream replicas
          description: >-
            `nats-balance plan --move-streams` shows which streams to move.
          runbook_url: http://localhost:7778/runbooks/replica_imbalance

      - alert: NatsStorageSkew
        # A server stores over 2x the mean
        expr: valued:nats_balance_finding:max{job!="", check="storage_skew", severity="warning"}
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} uses
            {{ if ge $value 0.0 }}{{ $value | printf "%.2f" }}x{{ else }}far more than{{ end }} the mean of
            {{ $labels.storage }} storage
          description: >-
            It is likely to fill first. `nats-balance plan --move-streams` shows which streams to move.
          runbook_url: http://localhost:7778/runbooks/storage_skew

      - alert: NatsStorageSkewMild
        # A server stores over 1.5x the mean
        expr: |
          max without (severity) (
            valued:nats_balance_finding:max{job!="", check="storage_skew", forced!="true"}
          )
        for: 30m
        keep_firing_for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ or $labels.nats_cluster $labels.domain $labels.job }}: {{ $labels.server_name }} uses
            {{ if ge $value 0.0 }}{{ $value | printf "%.2f" }}x{{ else }}more than{{ end }} the mean of
            {{ $labels.storage }} storage
          description: >-
            `nats-balance plan --move-streams` shows which streams to move.
          runbook_url: http://localhost:7778/runbooks/storage_skew

      # The exporter. While one of the first three fires, silence from the rules above means nothing.

      # An average, so that a crash loop counts too; the second line keeps it quiet after recovery.
      - alert: NatsBalanceExporterDown
        # Most scrapes of the last 10 minutes failed on every instance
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
            Most scrapes of the last 10 minutes failed on every instance of the exporter, so JetStream alerts may
            fail to fire.
          runbook_url: http://localhost:7778/runbooks/exporter_down

      - alert: NatsBalanceExporterAbsent
        # Prometheus has no such target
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
        # No instance has finished a poll in 5 minutes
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
            It answers scrapes, but no instance has finished a poll for 10 minutes.
          runbook_url: http://localhost:7778/runbooks/exporter_stale

      - alert: NatsBalanceCannotJudge
        # A check is unknown on every instance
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
            Checks that cannot be judged: {{ $value | printf "%.0f" }}. Their alerts cannot fire meanwhile. The
            status page gives the reason for each.
          runbook_url: http://localhost:7778/runbooks/cannot_judge

      - alert: NatsBalanceTargetDown
        # Nothing answers at a configured target
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_target_up{job!=""}
          ) == 0
        for: 15m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: nothing answers at {{ $labels.target }}
          description: >-
            Bring the server back, or remove the target if it is gone for good.
          runbook_url: http://localhost:7778/runbooks/target_down

      - alert: NatsBalanceConfigReloadFailed
        # The exporter refused a new config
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

      - alert: NatsBalanceStateUnwritable
        # The exporter cannot save its state
        expr: |
          min without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_state_writable{job!=""}
          ) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: nats-balance cannot save its state
          description: >-
            The monitoring goes on, but a restart would forget what happens meanwhile. Its status page
            gives the cause.
          runbook_url: http://localhost:7778/runbooks/state_unwritable

      - alert: NatsBalanceStateDamaged
        # The exporter has set a damaged state file aside
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_state_damaged_files{job!=""}
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: nats-balance found its state file damaged
          description: >-
            It has set that file aside and begun a new one, so it may not know what came before. Delete the
            damaged file to end this alert.
          runbook_url: http://localhost:7778/runbooks/state_damaged

      - alert: NatsBalanceSystemsMixed
        # Exporters with different targets have the same labels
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
            The rules take them for instances of one exporter, so one system can hide another's outage. Give each
            system its own job or nats_system label.
          runbook_url: http://localhost:7778/runbooks/systems_mixed

      # The guard, which is a job of its own.

      - alert: NatsBalanceGuardDown
        # No instance of the guard can be scraped, or its target has gone
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            max_over_time(up{job=~".*nats-balance.*-guard"}[1d])
          )
          unless on (cluster, namespace, job, nats_system) (
            min_over_time(up{job=~".*nats-balance.*-guard"}[2m]) == 1 and up{job=~".*nats-balance.*-guard"}
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: the guard is down
          description: >-
            Drains and rollouts stop NATS pods without asking. With failurePolicy Fail, they cannot stop any.
          runbook_url: http://localhost:7778/runbooks/guard_down

      - alert: NatsPodHeld
        # The guard has been denying the eviction or the rollout of a pod
        expr: |
          max without (instance, pod, node, pod_template_hash, replica, prometheus_replica) (
            nats_balance_guard_held_seconds{job=~".*nats-balance.*-guard"}
          )
        for: 30m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: the pod of {{ $labels.server_name }} has been held for
            {{ $value | humanizeDuration }}
          description: >-
            A drain or a rollout is waiting, because stopping that server is not safe. The guard's log has the
            reason.
          runbook_url: http://localhost:7778/runbooks/pod_held
