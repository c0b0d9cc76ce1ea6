# Every setting of nats-balance, at its default. To change one, remove the # before its name.
# docs/configuration.md has the rules. `make generate` writes this file.

# Format of this file.
#version: 1

# Where to read the servers.
#targets: ["http://127.0.0.1:8222"]

# Find the other servers from a monitoring URL; they must share its port.
#discover: false

# Where to serve; no host means all interfaces.
#listen: ":7778"

# TLS and basic auth for that port, in the exporter-toolkit format.
#web_config_file:

# Time between polls.
#interval: 15s

# How long one server may take to answer.
#timeout: 10s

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
  # Start TLS before the greeting, for handshake_first servers.
  #tls_first: false

# Streams to leave out, with their consumers. Storage totals still hold them.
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

# For apply alone, by account id: url, and the keys of the nats section.
#accounts: {}

# Bounds on the load we cause and the input we accept.
limits:
  # Servers read at once; each gets one request at a time.
  #requests_in_flight: 8
  # Accounts whose terms one poll reads; more if a round would pass 2 minutes.
  #term_accounts_per_poll: 10
  # Largest reply, also after gzip.
  #reply_bytes: 512MiB
  # Most targets, and most servers behind one target.
  #targets: 1000
  # Most streams and consumers on one server.
  #groups: 1000000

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
    # Polls in a row on which two servers claim it.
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
    # Excuse elections this near a member's stop or start.
    #restart_grace: 2m
    # Restarts in the window from which a member excuses nothing.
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
