"""Finds messages that the leader counts, and that no copy gives. It needs no second copy."""

from typing import NamedTuple

from nats_balance.model.verification import Range
from nats_balance.transport.system.stream_api import State, StreamApi
from nats_balance.verify.compare import MOST_GAPS
from nats_balance.verify.ranges import Ranges, among, joined, without
from nats_balance.verify.reading import Reading, spans

_MOST_DELETED = 200_000
"""The server lists deleted sequences one by one, in a single reply."""


class Unreadable(NamedTuple):
    first: int
    last: int
    messages: int


async def unreadable(gaps: Ranges, api: StreamApi, reading: Reading) -> list[Unreadable] | None:
    """Return the gaps that no removal explains, read twice. None if the server's list is too long."""
    found = await _unexplained(list(gaps), api)
    if not found:
        return [] if found is not None and gaps.is_complete else None
    again = Ranges(MOST_GAPS)
    for first, last in spans(found):
        while first <= last:
            first = (await reading.read(first, last, again)).next
    found = await _unexplained(list(again), api)
    return None if found is None else [Unreadable(first, last, last + 1 - first) for first, last in found]


async def unreadable_by_count(before: State, api: StreamApi, reading: Reading) -> list[Unreadable] | None:
    """Count one copy again. None if it has removed a message since `before`, which could explain a lack."""

    async def has_removed_none() -> bool:
        now = (await api.info()).state
        return now.last_seq - now.messages == before.last_seq - before.messages

    if not await has_removed_none():
        return None
    again = await reading.read(before.first_seq, before.last_seq, Ranges(0))
    if not await has_removed_none():
        return None
    lacking = before.messages - sum(again.read.values())
    return [Unreadable(before.first_seq, before.last_seq, lacking)] if lacking > 0 else []


async def _unexplained(gaps: list[Range], api: StreamApi) -> list[Range] | None:
    state = (await api.info()).state
    if state.holes > _MOST_DELETED:
        return None
    state = (await api.info(deleted_details=True)).state
    deleted = state.deleted or []
    if len(deleted) < state.holes:
        return None
    # No removal lowers the last sequence, so a gap beyond it is never explained.
    start = state.first_seq if state.messages else state.last_seq + 1
    counted = without(((max(first, start), last) for first, last in gaps if last >= start), sorted(deleted))
    # A server that meets a corrupt block stops counting its messages, as if they were removed.
    lost = sorted(state.lost.msgs or ()) if state.lost else []
    return joined([*counted, *((own, own) for own in among(gaps, lost))])
