"""The demo's settings, and what it tells its user to try."""

from collections.abc import Sequence
from pathlib import Path

from nats_balance.common.shell import shell_line
from nats_balance.demo.scenario import DAMAGED_STREAM
from nats_balance.demo.servers import LocalServer


def settings_for(servers: Sequence[LocalServer]) -> dict[str, object]:
    """As in a config file. The thresholds suit a cluster that holds a few megabytes, and has just started."""
    return {
        "targets": [server.monitor_url for server in servers],
        "accounts": {user.upper(): {"url": servers[0].client_url(user)} for user in ("sys", "shop", "bank")},
        "verify": {"enabled": True},
        "checks": {
            "storage_skew": {"min_bytes": "1MiB"},
            "load_imbalance": {"window": "10s"},
            "frequent_elections": {"restart_grace": 0},
        },
    }


def directions(url: str, servers: Sequence[LocalServer], config_file: Path, overriding: Sequence[str]) -> str:
    """`overriding` are the variables that would lead a command to other servers."""
    first, last = servers[0], servers[-1].name
    processes = ", ".join(f"{server.name} {server.process.pid}" for server in servers if server.process)
    unset = f"\n  unset {' '.join(overriding)}" if overriding else ""
    return f"""
  Status page   {url}/
  Metrics       {url}/metrics
  Logins        {first.client_url("sys")} (the system account)
                {first.client_url("shop")} (account SHOP)
                {first.client_url("bank")} (account BANK)

In another terminal, point every command at these servers, with these logins.
In a checkout, run `. .venv/bin/activate` first.

  export NATS_BALANCE_CONFIG={shell_line(str(config_file))}{unset}

Look around:

  nats-balance check
  nats-balance stream SHOP/{DAMAGED_STREAM}
  nats-balance what-if --lose-zone b
  nats-balance events --exporter {url}

Fix it, in this order, and watch the page. Each change shows its plan, and asks first.

  nats-balance repair SHOP/{DAMAGED_STREAM}
  nats-balance apply --move-streams
  nats-balance apply --by load --exporter {url}

Then empty a server, as before you retire it:

  nats-balance apply --evacuate {last}
  nats-balance can-remove --server {last}

To see an outage, kill a server. Process ids: {processes}.
To see an election storm, start the demo with --stall-every 20s.
In a checkout, that is `make demo ARGS=--stall-every=20s`.
Ctrl-C stops everything.
"""
