"""What `apply --verify` asks before and after a stream's move."""

from nats_balance.executor.events import Emit
from nats_balance.executor.verify import verify_streams
from nats_balance.model.snapshot import Group
from nats_balance.reader.reader import Reader


async def why_not_verified(reader: Reader, emit: Emit, stream: Group) -> str:
    """Any member may come to lead while the new copy fills, so each that can be read must be good."""
    (result,) = await verify_streams(reader, [stream], emit, are_named=True)
    if result.status == "damaged":
        return result.reason
    is_queue = any(
        own.asset == stream.asset and own.acks_remove for own in reader.latest.snapshot.stream_configs
    )
    has_readable_leader = (
        is_queue and len(stream.members) > 1 and any(own.read_in_full for own in result.copies)
    )
    if result.status == "identical" or has_readable_leader:
        return ""
    return f"it could not be verified: {result.reason}"
