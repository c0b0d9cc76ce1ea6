version: 1
targets:
  - http://nats-0:8222
  - http://nats-1:8222
listen: 127.0.0.1:9000
interval: 90s
timeout: 5s
nats:
  user: monitor
  password: 1:30
filters:
  exclude_streams: ["KV_*", "OBJ_*"]
zones:
  nats-0: no
  nats-1: 010
accounts:
  SHOP:
    url: nats://shop:shop@nats
checks:
  storage_skew:
    min_bytes: 2GiB
  storage_pressure:
    warning: 0.8
  meta_size_decreased:
    expected_peers: 10
  meta_size_even:
    enabled: false
