"""What a finished move has changed that it should not have."""

from collections.abc import Collection, Sequence

from nats_balance.common.text import size
from nats_balance.model.snapshot import Group
from nats_balance.reader.cluster_state import ClusterState


def why_copy_differs(stream: Group, arriving: Collection[str]) -> str:
    """Compare a stream's new copy with those that stayed. Empty if nothing shows a difference."""
    for fault in stream.faults:
        if fault.server in arriving and fault.kind in ("diverged", "surplus"):
            return f"its new copy on {fault.server} does not hold the same messages as the others"
    old = {(c.first_seq, c.last_seq, c.messages, c.bytes) for c in stream.copies if c.server not in arriving}
    if len(old) != 1:
        return ""
    *figures, old_size = old.pop()
    for new in (copy for copy in stream.copies if copy.server in arriving):
        # Under writes the figures differ anyway. With the same ones, only other contents give another size.
        if [new.first_seq, new.last_seq, new.messages] == figures and new.bytes != old_size:
            gap = size(abs(new.bytes - old_size))
            return f"its new copy on {new.server} has as many messages as the others, and differs by {gap}"
    return ""


def why_consumer_is_back(before: Sequence[Group], cluster: ClusterState) -> str:
    """Compare a stream's consumers with what they were before its move. Empty if none is set back."""
    now = {group.asset: group for group in cluster.family(before[0].asset.parent)}
    unfiltered = {config.asset for config in cluster.snapshot.consumer_configs if not config.filtered}
    stream = now.get(before[0].asset.parent)
    for old in (group for group in before if group.asset.consumer):
        new = now.get(old.asset)
        if stream is None or new is None or new.created != old.created:
            continue
        # Only a leader knows how far it has skipped what is removed, or what its filter leaves out.
        is_before = max(new.last_seq, stream.first_seq - 1) < old.last_seq
        if is_before and (new.messages < old.messages or old.asset in unfiltered):
            return f"{old.asset} had reached sequence {old.last_seq:,}, and is now before it"
    return ""
