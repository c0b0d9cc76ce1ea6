"""Which copies of a stream a repair keeps, and which it rebuilds."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.shell import runbook
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Fault, Group, StreamConfig
from nats_balance.model.verification import StreamResult

_CURED_BY_REBUILDING = ("diverged", "surplus", "stalled", "adrift")
_GUIDE = runbook("guide_damaged_replica")


@dataclass(frozen=True)
class Targets:
    good: list[str]
    """Any of them may lead while the others are rebuilt."""
    to_rebuild: list[str]
    faults: list[Fault]
    """What the counts show of the copies to rebuild, those of consumers included."""


def targets_of(
    family: Sequence[Group], config: StreamConfig, result: StreamResult, keep: str | None
) -> Targets:
    """`family` is the stream and its consumers. Raises UnanswerableError if no repair is safe."""
    stream = next(group for group in family if not group.asset.consumer)
    faults = [fault for group in family for fault in group.faults if fault.kind in _CURED_BY_REBUILDING]
    if lasting := next((fault for fault in faults if fault.sourced_by or fault.acked_up_to), None):
        raise UnanswerableError(
            f"a rebuild of the copy on {lasting.server} would not last; `nats-balance check` says what helps"
        )
    # Reading overrules the stream's own counts, which only say who differs from the leader.
    cleared = {*result.servers("good"), keep} - set(result.servers("damaged"))
    faults = [own for own in faults if own not in stream.faults or own.server not in cleared]
    to_rebuild = {*result.servers("damaged"), *(fault.server for fault in faults)}
    good = result.servers("good")
    if config.acks_remove and len(stream.members) > 1:
        # Only its leader can be read, so the others are judged by their counts until one leads.
        was_read = any(copy.read_in_full for copy in result.copies)
        good = result.servers("unknown") if was_read else []
    good = [name for name in good if name not in to_rebuild]
    _require_no_fork(result, keep)
    if unknown := [name for name in stream.members if name not in (*good, *to_rebuild)]:
        reasons = (
            f"the copy on {own.server} {own.reason}"
            for own in result.copies
            if own.server in unknown and own.reason
        )
        raise UnanswerableError(f"not every copy could be verified: {next(reasons, result.reason)}")
    if not good:
        raise UnanswerableError(
            f"no copy is good, and a rebuild would spread the damage. Save the stream's folder on "
            f"{listing(stream.members)}, and see {_GUIDE}"
        )
    if keep in to_rebuild:
        raise UnanswerableError(f"the copy on {keep} is damaged itself; keep that on {listing(good)}")
    return Targets(good, sorted(to_rebuild), faults)


def _require_no_fork(result: StreamResult, keep: str | None) -> None:
    if result.forked:
        step = (
            "Choose the one to keep, with --keep SERVER"
            if keep is None
            else f"--keep {keep} does not settle it"
        )
        raise UnanswerableError(
            "the copies have forked, so a rebuild could drop acknowledged messages that only one side has. "
            f"Save the stream's folder on each server. {step}; see {_GUIDE}"
        )
