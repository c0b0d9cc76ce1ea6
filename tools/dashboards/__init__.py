"""Generates the Grafana dashboards in dashboards/."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.dashboards import balance, overview, raft


def render() -> dict[str, str]:
    """Each dashboard's JSON, by file name."""
    built = [page.dashboard().build() for page in (overview, balance, raft)]
    return {
        f"{dashboard.uid}.json": json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for dashboard in built
    }
