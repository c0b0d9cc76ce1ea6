"""Adds what reading the messages has found to the faults that the counts show."""

from collections.abc import Sequence

from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Fault, Group, Snapshot
from nats_balance.model.verification import Verification


def asset_of(verification: Verification) -> Asset:
    return Asset(verification.domain, verification.account, verification.stream)


def with_damaged_copies(snapshot: Snapshot, verifications: Sequence[Verification]) -> Snapshot:
    damaged = {asset_of(own): own for own in verifications if own.damaged}
    if not damaged:
        return snapshot
    groups = (
        _with_faults(group, damaged[group.asset]) if group.asset in damaged else group
        for group in snapshot.groups
    )
    return replace(snapshot, groups=tuple(groups), verifications=tuple(verifications))


def _with_faults(stream: Group, verification: Verification) -> Group:
    # An R1 stream still serves all its other messages.
    if stream.size == 1 or not stream.is_same_stream(verification):
        return stream
    by_counts = {fault.server for fault in stream.faults if fault.kind in ("diverged", "surplus", "stalled")}
    found = [
        Fault(copy.server, "diverged" if copy.is_certain else "surplus", f"it {copy.reason}", was_read=True)
        for copy in verification.damaged
        if copy.server in stream.members and copy.server not in by_counts
    ]
    # The first fault of a server is the one that counts, and these outrank a doubt.
    return replace(stream, faults=(*found, *stream.faults))
