"""What the config says about servers and streams, and what the tags say about zones."""

from msgspec.structs import replace

from nats_balance.common.text import listing
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Snapshot


def zone_of(tags: tuple[str, ...], unique_tag: str) -> str:
    for prefix in filter(None, (unique_tag.lower(), "az:", "zone:")):
        for tag in tags:
            if tag.lower().startswith(prefix):
                return tag[len(prefix) :].lstrip(":=") or tag
    return ""


def with_settings(snapshot: Snapshot, config: Config) -> Snapshot:
    servers = tuple(
        replace(
            server,
            zone=config.zones.get(server.name, server.zone),
            maintenance=any(name in config.maintenance for name in server.names),
        )
        for server in snapshot.servers
    )
    known = {name for server in servers for name in server.names}
    notices = snapshot.notices
    if known and (strangers := [name for name in config.maintenance if name not in known]):
        notices += (f"No server is named {listing(strangers)}, which the maintenance list has.",)
    domains = tuple(
        replace(domain, accepted=tuple(Asset(domain.name, *name.rsplit("/", 1)) for name in config.accept))
        for domain in snapshot.domains
    )
    return replace(snapshot, servers=servers, domains=domains, notices=tuple(dict.fromkeys(notices)))
