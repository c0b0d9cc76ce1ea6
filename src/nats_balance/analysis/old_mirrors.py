"""Mirrors with a copy on a server before NATS 2.14, which crashes once a newer leader skips a gap.

That leader has the feature flag js_raft_delete_range, which is on by default in 2.15.
"""

from typing import NamedTuple

from nats_balance.model.snapshot import Group, Release, Snapshot

_READS_DELETE_RANGES = (2, 14)
_SENDS_THEM_BY_DEFAULT = (2, 15)
TURN_OFF = "`feature_flags { js_raft_delete_range: false }`"


class OldMirror(NamedTuple):
    stream: Group
    old: list[str]
    """The members that would crash."""
    senders: list[str]
    """The members that must not lead it."""
    has_gaps: bool
    """It has a filter or holes, or is empty. Any other meets one only after it has fallen behind."""


def old_mirrors(snapshot: Snapshot) -> list[OldMirror]:
    old = {server.full_name for server in snapshot.servers if () < server.release < _READS_DELETE_RANGES}
    senders = {server.full_name for server in snapshot.servers if server.sends_delete_ranges}
    configs = {config.asset: config for config in snapshot.stream_configs if config.mirror} if old else {}
    found = []
    for stream in (group for group in snapshot.groups if group.asset in configs) if configs else ():
        domain = stream.asset.domain
        if len(stream.members) > 1 and (own := [name for name in stream.members if (domain, name) in old]):
            is_unbroken = 0 < stream.messages == stream.last_seq + 1 - stream.first_seq
            has_gaps = not (is_unbroken and configs[stream.asset].full_mirror)
            found.append(
                OldMirror(stream, own, [n for n in stream.members if (domain, n) in senders], has_gaps)
            )
    return found


def may_send_delete_ranges(release: Release) -> bool:
    return release >= _SENDS_THEM_BY_DEFAULT
