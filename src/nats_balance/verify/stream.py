"""Verifies one stream: it reads each copy up to one sequence, and reads every difference again."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from nats_balance.common.clock import Clock
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Group
from nats_balance.model.verification import StreamResult
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.stream_api import StreamApi, StreamInfo
from nats_balance.verify.blame import Blame
from nats_balance.verify.compare import MOST_GAPS, Difference
from nats_balance.verify.consumers import Consumers, consumer_limit, why_no_consumers
from nats_balance.verify.copy import Message, UnverifiableError
from nats_balance.verify.expiry import is_expiring
from nats_balance.verify.logins import Logins
from nats_balance.verify.members import members_of
from nats_balance.verify.own_count import unreadable, unreadable_by_count
from nats_balance.verify.pace import Pace
from nats_balance.verify.ranges import Ranges
from nats_balance.verify.reading import Reading
from nats_balance.verify.result import result_of, unverified

_POLLS_TO_CATCH_UP = 5
_LIMITS_BY_AMOUNT = ("max_msgs", "max_bytes", "max_msgs_per_subject")


@dataclass(frozen=True)
class Surroundings:
    """What the verifications of one command, or of the exporter, share."""

    clock: Clock
    pace: Pace
    confirm_after: float
    next_state: Callable[[], Awaitable[ClusterState]]
    """Returns a state that was read after the call."""
    on_progress: Callable[[float], None] = lambda _: None
    """Gets the part of the stream that has been read."""


async def verify_stream(
    stream: Group, state: ClusterState, logins: Logins, around: Surroundings, kept: Collection[str] = ()
) -> StreamResult:
    """`stream` is from `state`. Where the copies have forked, those that are `kept` count as right."""
    if not stream.reported_by_leader:
        return unverified(stream, "it has no leader that answers")
    if stream.move:
        return unverified(stream, "it is moving")
    try:
        return await _Verification(stream, state, await logins.api(stream.asset), around).run(kept)
    except (UnverifiableError, ReadError) as error:
        return unverified(stream, str(error))


def is_same_stream(info: StreamInfo, stream: Group) -> bool:
    """The API's subjects name no account, so a login may lead to another stream of that name."""
    has_same_group = bool(stream.raft_group) and info.cluster.raft_group == stream.raft_group
    return has_same_group or info.created == stream.created


class _Verification:
    def __init__(self, stream: Group, state: ClusterState, api: StreamApi, around: Surroundings) -> None:
        self._stream, self._api, self._around = stream, api, around
        self._members = members_of(stream, state)
        domain = state.domain_of(stream.asset)
        self._servers = list(domain.members.values()) if domain else []
        clocks = (own.read_at for own in self._servers if own.name in stream.members and own.read_at)
        # A little too far ahead, by the time that the poll took.
        self._clock_lead = max(clocks, default=state.snapshot.taken_at) - state.began

    async def run(self, kept: Collection[str]) -> StreamResult:
        stream, members, before = self._stream, self._members, await self._info()
        reading, why_partial = await self._choose_reading(before)
        is_alone = len(reading.servers) == 1
        starts = [copy.first_seq for copy in stream.copies if copy.messages and not is_alone]
        first = max(1, min(starts, default=before.state.first_seq))
        # A copy that has not reached it yet differs at first, and is then waited for.
        last = max(before.state.last_seq, 0 if is_alone else members.last_seq)
        has_limits = any(before.config.get(limit, 0) > 0 for limit in _LIMITS_BY_AMOUNT)
        blame = Blame(reading.servers, members.odd_by_counts, kept, has_limits)
        gaps, read = Ranges(MOST_GAPS), Counter[str]()

        def note_progress(sequence: int) -> None:
            self._around.on_progress((sequence - first) / (last + 1 - first))

        position = first
        while position <= last:
            part = await reading.read(position, last, gaps, note_progress)
            blame.add(await self._lasting(part.differences, reading))
            read.update(part.read)
            position = part.next
        if gaps.count and before.cluster.leader in ("", *reading.servers):
            why_unproven = await self._compare_with_count(before, gaps, reading, blame, read.total())
            why_partial = why_partial or why_unproven
        await self._require_unchanged(before, is_alone)
        if before.state.messages and not (read.total() or any(own.count for own in blame.damage.values())):
            raise UnverifiableError("all its messages were removed before they could be read")
        return result_of(stream, members, blame, read, last, why_partial)

    async def _info(self) -> StreamInfo:
        info = await self._api.info()
        if not is_same_stream(info, self._stream):
            raise UnverifiableError(
                "it was deleted and created again, or its login belongs to another account or system"
            )
        return info

    async def _choose_reading(self, info: StreamInfo) -> tuple[Reading, str]:
        """Return the fullest one that disturbs no application, and why that leaves copies out."""
        stream, api, around, servers = self._stream, self._api, self._around, self._members.readable
        defaults = [own.default_max_consumers for own in self._servers if own.default_max_consumers]
        limit = consumer_limit(info, await api.account_info(), min(defaults, default=0))
        max_age, allows_ttl = info.config.get("max_age", 0) / 1e9, bool(info.config.get("allow_msg_ttl"))

        def expires(message: Message) -> bool:
            return is_expiring(message, around.clock.now() + self._clock_lead, max_age, allows_ttl)

        reason = why_no_consumers(info, limit, len(servers))
        if not reason and (len(servers) > 1 or len(stream.members) == 1):
            consumers = Consumers(api, stream.members, info, limit)
            return Reading(servers, api, consumers, around.pace, around.clock, expires), ""
        leader = info.cluster.leader if info.cluster.leader in stream.members else stream.members[0]
        why_partial = f"only the copy on {leader} was read, because {reason}" if reason else ""
        reading = Reading([leader], api, None, around.pace, around.clock, expires)
        return reading, why_partial if len(stream.members) > 1 else ""

    async def _lasting(self, differences: list[Difference], reading: Reading) -> list[Difference]:
        """Leave out what was removed between the reading of one copy and of another."""
        differences = await reading.still_differing(differences)
        if not differences:
            return []
        reached = (await self._api.info()).state.last_seq
        await self._around.clock.sleep(self._around.confirm_after)
        await self._until_applied(reached, set(reading.servers) - set(self._members.odd_by_counts))
        return await reading.still_differing(differences)

    async def _until_applied(self, sequence: int, servers: set[str]) -> None:
        """A copy that has stored a later message has also applied every removal before it."""
        for _ in range(_POLLS_TO_CATCH_UP):
            stream = (await self._around.next_state()).group(self._stream.asset)
            if stream is None or stream.members != self._stream.members:
                raise UnverifiableError("its members changed while it was read")
            behind = servers - {copy.server for copy in stream.copies if copy.last_seq >= sequence}
            if not behind:
                return
            await self._around.clock.sleep(self._around.confirm_after)
        raise UnverifiableError(f"the copies differ while that on {listing(sorted(behind))} is behind")

    async def _compare_with_count(
        self, before: StreamInfo, gaps: Ranges, reading: Reading, blame: Blame, read: int
    ) -> str:
        """Blame every copy for what none can read. Returns why a copy that stands alone is not proven."""
        found = await unreadable(gaps, self._api, reading)
        if found is None and len(reading.servers) == 1 and read < before.state.messages:
            found = await unreadable_by_count(before.state, self._api, reading)
            if found is None:
                return "it removed messages while it was read, and has too many gaps for the server to list"
        for damage in blame.damage.values() if found else ():
            damage.is_certain = True
            for first, last, count in found or ():
                damage.missing.add(first, last, count)
        return ""

    async def _require_unchanged(self, before: StreamInfo, is_alone: bool) -> None:
        after = await self._info()
        if is_alone and after.cluster.leader != before.cluster.leader:
            raise UnverifiableError("its leader changed while it was read")
