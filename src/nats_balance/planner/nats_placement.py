"""How the meta leader picks the destination of a move. The request cannot name one, and can only add tags."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from nats_balance.model.snapshot import Storage, StreamConfig

NO_PLACEMENT = "!jetstream"


@dataclass(eq=False)
class Host:
    """One server's figures, which change as a plan is made."""

    name: str
    tags: tuple[str, ...]
    api_level: int
    used: dict[Storage, int]
    reserved: dict[Storage, int]
    limit: dict[Storage, int]
    ha_assets: int
    streams: int = 0
    replicated_streams: int = 0
    tags_may_be_stale: bool = False

    def free(self, storage: Storage) -> int:
        return max(0, self.limit[storage] - max(self.used[storage], self.reserved[storage]))

    def fill(self, storage: Storage) -> float:
        return self.used[storage] / self.limit[storage] if self.limit[storage] else 0

    def bytes_to_level_with(self, other: "Host", storage: Storage) -> float:
        """Return the bytes to shift to `other` that would leave both as full."""
        own, theirs = self.limit[storage], other.limit[storage]
        return (self.used[storage] * theirs - other.used[storage] * own) / (own + theirs)


@dataclass(frozen=True)
class Selector:
    unique_tag: str
    can_exclude: bool
    """From 2.12, a tag that starts with ! excludes the servers that have it."""
    max_ha_assets: int
    """0 for no limit."""
    counts_consumers: bool = False
    """From 2.15 it prefers the fewest Raft groups, and admits a stream only with all its consumers."""

    def matches(self, own: Collection[str], tags: Iterable[str]) -> bool:
        return NO_PLACEMENT not in own and all(
            tag[1:] not in own if self.can_exclude and tag.startswith("!") else tag in own for tag in tags
        )

    def spreads(self, tags: Iterable[str]) -> bool:
        """Whether it keeps the replicas in different zones. A tag that names a zone turns that off."""
        names = (tag.removeprefix("!") if self.can_exclude else tag for tag in tags)
        return bool(self.unique_tag) and not any(name.startswith(self.unique_tag) for name in names)

    def zone(self, host: Host) -> str | None:
        return next((tag for tag in host.tags if tag.startswith(self.unique_tag)), None)

    def why_no_candidate(self, host: Host, config: StreamConfig, staying: Sequence[Host]) -> str:
        """Say why NATS would not pick this non-member, in words that continue a sentence after its name."""
        if NO_PLACEMENT in host.tags:
            return f"has the tag {NO_PLACEMENT}"
        if not self.matches(host.tags, config.tags):
            return f"does not match the tags {', '.join(config.tags)}"
        if self.spreads(config.tags):
            if (zone := self.zone(host)) is None:
                return f"has no tag that starts with {self.unique_tag}"
            if zone in map(self.zone, staying):
                return f"is in {zone}, like another replica"
        if config.max_bytes > host.free(config.storage):
            return "has no room to reserve its max_bytes"
        if self.max_ha_assets and host.ha_assets >= self.max_ha_assets:
            return "has reached max_ha_assets"
        return ""

    def may_match(self, host: Host, tags: Iterable[str]) -> bool:
        return host.tags_may_be_stale or self.matches(host.tags, tags)

    def may_pick(self, host: Host, config: StreamConfig, staying: Sequence[Host]) -> bool:
        """Whether NATS could pick this non-member, whose used space it may know from 10 s ago."""
        if config.max_bytes > max(0, host.limit[config.storage] - host.reserved[config.storage]):
            return False
        if self.max_ha_assets and host.ha_assets >= self.max_ha_assets:
            return False
        if self.spreads(config.tags) and not host.tags_may_be_stale:
            taken = {self.zone(member) for member in staying if not member.tags_may_be_stale}
            if self.zone(host) in {None, *taken}:
                return False
        return self.may_match(host, config.tags)

    def rank(self, host: Host, config: StreamConfig) -> tuple[int, int, int, str]:
        """Return a key that is lowest for the candidate which NATS should prefer. It only predicts."""
        replicated = host.ha_assets if self.counts_consumers else host.replicated_streams
        return replicated if config.replicas > 1 else 0, -host.free(config.storage), host.streams, host.name

    def narrowed(self, candidates: Sequence[Host], wanted: Host) -> tuple[tuple[str, ...], list[Host]]:
        """Few tags that leave `wanted` with as few other candidates as tags can, and those candidates."""
        usable = {tag for tag in wanted.tags if not tag.startswith("!")}
        if self.can_exclude:
            others = {tag for host in candidates for tag in host.tags if not tag.startswith("!")} - usable
            # Excluding a zone would turn the zone rule off for all the others.
            usable |= {
                f"!{tag}" for tag in others if not (self.unique_tag and tag.startswith(self.unique_tag))
            }
        tags, left = [], list(candidates)
        while len(left) > 1 and usable:
            cuts = {tag: [host for host in left if self.may_match(host, [tag])] for tag in usable}
            best = min(cuts, key=lambda tag: (len(cuts[tag]), tag.startswith("!"), tag))
            if len(cuts[best]) == len(left):
                break
            tags.append(best)
            left = cuts[best]
        return tuple(tags), left
