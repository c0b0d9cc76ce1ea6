# Every setting of nats-balance, at its default. To change one, remove the # before its name.
# docs/configuration.md has the rules. `make generate` writes this file.

# Format of this file.
#version: 1

# Where to read the servers.
#targets: ["http://127.0.0.1:8222"]

# A context of the nats CLI for the system account, in place of targets and nats. `current` is the one that
# the CLI would use.
#context:

# Find the other servers from a monitoring URL; they must share its port.
#discover: false

# Where to serve. Without a host, on every interface.
#listen: ":7778"

# TLS and basic auth for that port, in the exporter-toolkit format.
#web_config_file:

# A folder in which to remember across restarts. Without one, nothing is written.
#state_dir:

# Time between polls.
#interval: 15s

# How long one server may take to answer.
#timeout: 10s

# How long a difference between servers must last to count.
#confirm_after: 5s

# Whether `serve` may leave the consumers out of three polls in four while the cluster is calm: always, never,
# or auto for 1,000 consumers and more.
#quiet_polls: auto

# debug, info, warning or error.
#log_level: info

# json, console, or auto: console at a terminal.
#log_format: auto

# Access to monitoring ports, or to a proxy in front of them.
http:
  # User name. Credentials in a target's URL win.
  #user:
  # Its password.
  #password:
  # File that holds the password.
  #password_file:
  # Token, in place of a user; over HTTP, a bearer token.
  #token:
  # File that holds the token.
  #token_file:

  # Certificates.
  tls:
    # PEM file of the CAs to trust, in place of the system's.
    #ca_file:
    # Client certificate, for mutual TLS.
    #cert_file:
    # Its key, unless cert_file holds it.
    #key_file:
    # Name to expect in the server's certificate.
    #server_name:
    # Accept any certificate.
    #insecure_skip_verify: false

# Access to the system account, for nats:// and tls:// targets.
nats:
  # User name. Credentials in a target's URL win.
  #user:
  # Its password.
  #password:
  # File that holds the password.
  #password_file:
  # Token, in place of a user; over HTTP, a bearer token.
  #token:
  # File that holds the token.
  #token_file:

  # Certificates.
  tls:
    # PEM file of the CAs to trust, in place of the system's.
    #ca_file:
    # Client certificate, for mutual TLS.
    #cert_file:
    # Its key, unless cert_file holds it.
    #key_file:
    # Name to expect in the server's certificate.
    #server_name:
    # Accept any certificate.
    #insecure_skip_verify: false
  # File that holds an nkey seed.
  #nkey_file:
  # Credentials file, for operator mode.
  #creds_file:
  # Where replies arrive, for a user who may not subscribe to _INBOX.>.
  #inbox_prefix: _INBOX
  # Start TLS before the greeting, for handshake_first servers.
  #tls_first: false

# Access to a running exporter, for commands with --exporter.
exporter:
  # User name. Credentials in a target's URL win.
  #user:
  # Its password.
  #password:
  # File that holds the password.
  #password_file:
  # Token, in place of a user; over HTTP, a bearer token.
  #token:
  # File that holds the token.
  #token_file:

  # Certificates.
  tls:
    # PEM file of the CAs to trust, in place of the system's.
    #ca_file:
    # Client certificate, for mutual TLS.
    #cert_file:
    # Its key, unless cert_file holds it.
    #key_file:
    # Name to expect in the server's certificate.
    #server_name:
    # Accept any certificate.
    #insecure_skip_verify: false

# Streams to leave out, with their consumers. A server's storage still counts them.
filters:
  # Only these account ids; * and ? match.
  #include_accounts: []
  # Never these account ids.
  #exclude_accounts: []
  # Only these streams: STREAM or ACCOUNT/STREAM patterns.
  #include_streams: []
  # Never these streams.
  #exclude_streams: []

# Zone by server name. It wins over the server's tags.
#zones: {}

# Servers that are being worked on. Balance is judged without them, no plan gives them a leader or a stream,
# and the elections that they lose raise no warning.
#maintenance: []

# Streams that block no restart and no plan, with their consumers, each as ACCOUNT/STREAM.
#accept: []

# How often a server before NATS 2.11.5 is asked about all its assets: once, always or never.
#full_healthz: once

# How long a whole domain may be silent, while another answers, before it counts as retired.
#forget_after: 1d

# By account id: url and the keys of the nats section, or context; also fallback_urls and api_prefix. For
# apply, roll, verify and repair, and to compare what is assigned with what runs.
#accounts: {}

# Reading and comparing the messages of each copy.
verify:
  #enabled: false
  # How often each stream is verified.
  #every: 24h
  # How soon one is read again that was damaged, or could not be read.
  #retry: 5m
  # Bytes read in a second, from all copies together; 0 for no cap. Also for the commands.
  #rate: 8MiB
  # Read only at these times of day in UTC, such as 22:00-05:30.
  #window:
  # Streams that `serve` does not verify: STREAM or ACCOUNT/STREAM patterns.
  #exclude_streams: []

# For `nats-balance guard`, the Kubernetes webhook.
guard:
  # The namespace of the NATS pods. Default: any.
  #namespace:
  # Their StatefulSet. Default: a pod is guarded if a member has its name.
  #statefulset:
  # What a server's name has before the name of its pod. If another domain has the same names, begin it with
  # DOMAIN/.
  #server_prefix:
  # A Lease in that namespace, which keeps the turn. Without one, the turn is in memory, and the Kubernetes
  # API is not used.
  #lease:
  # The token for the Kubernetes API.
  #token_file: /var/run/secrets/kubernetes.io/serviceaccount/token
  # The CA of the Kubernetes API.
  #ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
  # How long a pod keeps the turn after a yes, if its server does not stop.
  #turn_timeout: 1m
  # The API server's client certificate must have one of these as its common name or a SAN.
  #client_names: []

# Bounds on the load we cause and the input we accept.
limits:
  # Servers that a poll reads at once, apart from any that hang.
  #requests_in_flight: 8
  # Accounts whose terms one poll reads; more if a round would pass 2 minutes.
  #term_accounts_per_poll: 10
  # Largest reply, also after gzip.
  #reply_bytes: 512MiB
  # Most targets, and most servers behind one target.
  #targets: 1000
  # Most streams and consumers on one server.
  #groups: 1000000
  # How long the state file keeps an event.
  #state_age: 14d
  # Largest size of the state file.
  #state_bytes: 256MiB

# Thresholds.
checks:

  # A server leads far more or less than is fair.
  leader_imbalance:
    #enabled: true
    # Warn above this multiple of the fair share.
    #high: 1.5
    # Warn below this multiple of the fair share.
    #low: 0.5
    # Stay quiet if fewer step-downs would even it out.
    #min_moves: 5

  # A stream's leader leads most of its consumers.
  leader_colocation:
    #enabled: true
    # Part of the consumers that the stream's leader may lead.
    #threshold: 50%
    # Replicated consumers from which it is info.
    #info_consumers: 3
    # Replicated consumers from which it is a warning.
    #warning_consumers: 10
    # Streams to leave alone: STREAM or ACCOUNT/STREAM patterns.
    #exempt: []

  # A server holds far more or fewer streams.
  replica_imbalance:
    #enabled: true
    # Warn above this multiple of the mean.
    #high: 1.5
    # Warn below this multiple of the mean.
    #low: 0.5
    # Stay quiet in a smaller cluster.
    #min_servers: 3
    # Stay quiet while the fullest server holds fewer.
    #min_replicas: 10

  # A server stores far more than the others.
  storage_skew:
    #enabled: true
    # Info above this multiple of the mean.
    #info: 1.5
    # Warn above this multiple of the mean.
    #warning: 2
    # Leave out servers that use less.
    #min_bytes: 1GiB

  # A server is near its storage limit.
  storage_pressure:
    #enabled: true
    # Warn from this part of the limit.
    #warning: 90%
    # Critical from this part of the limit.
    #critical: 95%

  # The meta group has lost a member for good.
  meta_size_decreased:
    #enabled: true
    # The meta group's intended size, in every domain.
    #expected_peers:
    # Without expected_peers: how far back to compare.
    #window: 1h

  # A meta peer is not healthy.
  meta_peer_lost:
    #enabled: true

  # The meta group has no leader.
  meta_no_leader:
    #enabled: true

  # Two servers claim to lead the meta group.
  meta_leader_disagreement:
    #enabled: true
    # Polls in a row on which two servers must claim to lead.
    #polls: 2

  # The meta group has an even size.
  meta_size_even:
    #enabled: true

  # Leaders keep changing.
  frequent_elections:
    #enabled: true
    # How far back to count.
    #window: 15m
    # Meta elections that warn.
    #meta: 3
    # Stream elections in one cluster that warn.
    #stream: 5
    # Consumer elections in one cluster that warn.
    #consumer: 5
    # Do not count elections this near a stop or start.
    #restart_grace: 2m
    # Count them after all from this many restarts in the window.
    #restart_limit: 3

  # A stream or consumer has no leader.
  group_leaderless:
    #enabled: true

  # No server that holds a stream answers.
  stream_unavailable:
    #enabled: true

  # A stream or consumer is short of healthy members.
  group_degraded:
    #enabled: true

  # A replica is far behind its leader.
  replica_lag:
    #enabled: true
    # How far behind a healthy replica may be.
    #max_operations: 1000

  # A member does not answer the exporter.
  server_unreachable:
    #enabled: true

  # A member answers with JetStream off.
  jetstream_disabled:
    #enabled: true

  # Losing one zone would cost a group its quorum.
  zone_fragile:
    #enabled: true
    # Leave the check out with fewer zones.
    #min_zones: 3

  # One copy differs from the others for good.
  replica_diverged:
    #enabled: true

  # A server does not run what is assigned to it.
  asset_not_running:
    #enabled: true

  # A stream has lost its newest messages.
  sequence_regressed:
    #enabled: true
    # How long to warn after a stream's last sequence fell.
    #window: 1h

  # A mirror or source has stopped following.
  mirror_stalled:
    #enabled: true
    # How long an origin may be silent.
    #silence: 30s

  # Two members have no route or gateway between them.
  route_missing:
    #enabled: true

  # Two servers share a name.
  server_name_conflict:
    #enabled: true

  # The servers run different versions.
  version_mixed:
    #enabled: true

  # A server keeps stalling. If off, the servers are not timed between polls.
  server_stalled:
    #enabled: true
    # How long a stall must be to count.
    #length: 3s
    # Stalls of one server that warn.
    #stalls: 3
    # How far back to count.
    #window: 15m

  # A server does not keep up with its Raft groups.
  raft_backlog:
    #enabled: true
    # Committed entries that a member may have yet to apply.
    #unapplied: 100
    # Items that may wait in one of its Raft queues.
    #queued: 1000

  # A server does not keep up with the JetStream API.
  api_backlog:
    #enabled: true
    # JetStream API requests that may stay queued on a server.
    #requests: 500
    # Warn when a meta snapshot takes this long.
    #snapshot: 5s

  # A server has little room for new streams.
  placement_headroom:
    #enabled: true
    # Warn from this part of the limit.
    #warning: 90%

  # An account is near its storage limit.
  account_pressure:
    #enabled: true
    # Warn from this part of the limit.
    #warning: 90%
    # Critical from this part of the limit.
    #critical: 98%

  # An account that has streams has expired.
  account_expired:
    #enabled: true

  # Nothing listens on the subjects of a stream that has a leader. If off, /subsz is not read.
  stream_not_listening:
    #enabled: true

  # A stream has not been verified for twice verify.every.
  verify_overdue:
    #enabled: true

  # A stream's move makes no progress.
  move_stuck:
    #enabled: true
    # How long a move may make no progress. `apply` waits as long.
    #after: 10m

  # A server leads far more messages than the others.
  load_imbalance:
    #enabled: true
    # How far back to average the rates.
    #window: 5m
    # Warn above this multiple of the mean.
    #high: 1.5
    # Messages a second below which a server is never too busy.
    #min_rate: 100
    # It is only info if step-downs would cut the load by less.
    #min_gain: 20%
    # How far a rate may rise or fall by chance. `--by load` does not act on that.
    #wander: 20%
