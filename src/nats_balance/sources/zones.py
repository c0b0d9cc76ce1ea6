"""Which zone a server is in."""

from collections.abc import Mapping

from msgspec.structs import replace

from nats_balance.snapshot import Snapshot


def zone_of(tags: tuple[str, ...], unique_tag: str) -> str:
    for prefix in filter(None, (unique_tag.lower(), "az:", "zone:")):
        for tag in tags:
            if tag.lower().startswith(prefix):
                return tag[len(prefix) :].lstrip(":=") or tag
    return ""


def with_configured_zones(snapshot: Snapshot, zones: Mapping[str, str]) -> Snapshot:
    servers = tuple(replace(server, zone=zones.get(server.name, server.zone)) for server in snapshot.servers)
    return replace(snapshot, servers=servers)
