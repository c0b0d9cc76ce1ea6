"""Which copies of a stream can be read, and up to which sequence, by what the last poll shows."""

from dataclasses import dataclass

from msgspec.structs import replace

from nats_balance.analysis.health import fault_of
from nats_balance.model.snapshot import Fault, Group
from nats_balance.reader.cluster_state import ClusterState

_NOT_READ = {
    "unproven": "has only just begun to differ by its counts",
    "not_running": "is not running",
    "adrift": "does not follow the leader",
    "behind": "is still catching up",
}


@dataclass(frozen=True)
class Members:
    readable: list[str]
    unreadable: dict[str, str]
    """With the reasons."""
    odd_by_counts: dict[str, Fault]
    last_seq: int
    """How far the copies are to be read at least, because the leader's may have lost its end."""


def members_of(stream: Group, state: ClusterState) -> Members:
    ends = {copy.server: copy.last_seq for copy in stream.copies}
    by_counts = replace(stream, faults=tuple(fault for fault in stream.faults if not fault.was_read))
    readable, unreadable, odd = [], {}, {}
    for name in stream.members:
        fault = fault_of(by_counts, name)
        if not state.is_ready(stream.asset, name):
            unreadable[name] = "is on a server that does not answer"
        elif fault and fault.kind in _NOT_READ:
            unreadable[name] = _NOT_READ[fault.kind]
        elif name not in ends and len(stream.members) > 1:
            unreadable[name] = _NOT_READ["not_running"]
        elif fault and fault.kind == "stalled":
            # It applies no removal either, so most of what it holds would look extra.
            odd[name] = fault
        else:
            readable.append(name)
            odd |= {name: fault} if fault else {}
    reached = min((ends.get(name, stream.last_seq) for name in readable if name not in odd), default=0)
    ahead = [ends[name] for name in readable if name in odd and odd[name].kind == "surplus"]
    return Members(readable, unreadable, odd, max([reached, *ahead]))
