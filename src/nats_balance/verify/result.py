"""Sums up a reading as the result for the stream and for each copy."""

from collections.abc import Iterable, Mapping

from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Group
from nats_balance.model.verification import CopyResult, CopyStatus, Range, StreamResult, StreamStatus
from nats_balance.verify.blame import Blame, Damage
from nats_balance.verify.members import Members


def unverified(stream: Group, reason: str) -> StreamResult:
    asset = stream.asset
    copies = tuple(CopyResult(name, "unknown") for name in stream.members)
    return StreamResult(asset.domain, asset.account, asset.stream, "unverified", reason, copies)


def result_of(
    stream: Group, members: Members, blame: Blame, read: Mapping[str, int], last_seq: int, why_partial: str
) -> StreamResult:
    """`why_partial` says why the reading cannot show that a copy is good."""
    has_differences = any(damage.count for damage in blame.damage.values())
    copies, is_forked = [], blame.is_forked
    # Counts cannot tell who is right when one copy holds more, or other messages.
    undecided = {
        name for name, own in members.odd_by_counts.items() if own.kind == "surplus" or own.other_history
    }
    kept_against_counts = undecided & blame.kept
    for name in stream.members:
        damage, fault = blame.damage.get(name), members.odd_by_counts.get(name)
        status: CopyStatus = "good"
        reason = ""
        is_dropped = bool(kept_against_counts) and name not in blame.kept
        if damage and damage.count:
            status, reason = "damaged" if damage.is_certain else "unknown", _described(damage)
        elif is_dropped and not has_differences and not fault:
            status, reason = "damaged", "differs by its counts from the copy that is kept"
        elif fault and name not in kept_against_counts and not (damage and has_differences):
            # Counts only say who differs from the leader, so a reading that finds the cause overrules them.
            status, reason = "damaged", f"differs by its counts: {fault.detail}"
            is_forked |= not blame.kept and name in undecided and (damage is None or fault.kind == "surplus")
        elif damage is None or why_partial or (len(blame.damage) == 1 and members.unreadable):
            status, reason = "unknown", members.unreadable.get(name, "")
        copies.append(_copy(name, status, reason, damage, read.get(name, 0)))
    asset = stream.asset
    overall, why = _overall(copies, has_differences, is_forked, why_partial)
    return StreamResult(
        asset.domain, asset.account, asset.stream, overall, why, tuple(copies), last_seq, is_forked
    )


def _copy(name: str, status: CopyStatus, reason: str, damage: Damage | None, read: int) -> CopyResult:
    if damage is None:
        return CopyResult(name, status, reason=reason)
    return CopyResult(
        name,
        status,
        read,
        damage.missing.count,
        damage.differing.count,
        damage.extra.count,
        tuple(damage.missing),
        tuple(damage.differing),
        tuple(damage.extra),
        read_in_full=True,
        reason=reason,
    )


def _overall(
    copies: list[CopyResult], has_differences: bool, is_forked: bool, why_partial: str
) -> tuple[StreamStatus, str]:
    damaged = [copy.server for copy in copies if copy.status == "damaged"]
    good = [copy.server for copy in copies if copy.status == "good"]
    if not (damaged or has_differences):
        unread = (f"its copy on {copy.server} {copy.reason}" for copy in copies if copy.reason)
        return ("identical", "") if len(good) == len(copies) else ("unverified", why_partial or next(unread))
    if not damaged:
        return "damaged", "the copies disagree, and nothing shows which is right"
    reason = f"the {'copies' if len(damaged) > 1 else 'copy'} on {listing(damaged)} "
    reason += f"{'are' if len(damaged) > 1 else 'is'} damaged"
    if is_forked:
        reason += ", and may hold the only copy of acknowledged messages"
    if good:
        return "damaged", f"{reason}; {listing(good)} {'are' if len(good) > 1 else 'is'} good"
    if len(damaged) == len(copies):
        return "damaged", f"{reason}; no copy is good"
    return "damaged", f"{reason}; no other is known to be good"


def _described(damage: Damage) -> str:
    kinds = (
        ("lacks {}", damage.missing),
        ("has other contents for {}", damage.differing),
        ("holds {} that another copy does not", damage.extra),
    )
    return listing(
        f"{words.format(count(ranges.count, 'message'))}{_sequences(ranges)}"
        for words, ranges in kinds
        if ranges.count
    )


def _sequences(ranges: Iterable[Range]) -> str:
    shown = [f"{first}" if first == last else f"{first} to {last}" for first, last in ranges]
    return f" (at {', '.join(shown[:3])}{', and further on' if shown[3:] else ''})" if shown else ""
