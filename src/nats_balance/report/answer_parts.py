"""What the answers of `what-if`, `can-restart` and `can-remove` share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.console import Console

from nats_balance.analysis.health import fault_of
from nats_balance.common.text import count
from nats_balance.model.snapshot import Group, Replica
from nats_balance.report.model import GroupRow, names_of
from nats_balance.report.terminal import STYLES, say
from nats_balance.report.wording import FAULTS

MOST_SHOWN = 20
ANSWER_STYLES = {True: STYLES["ok"], False: STYLES["critical"], None: STYLES["unknown"]}


class Moment(NamedTuple):
    """The time that an answer speaks of."""

    taken_at: str | None
    saved: bool


def group_rows(groups: Iterable[Group]) -> list[GroupRow]:
    return [GroupRow(*names_of(group.asset)) for group in groups]


def print_moment(moment: Moment, out: Console) -> None:
    if moment.saved:
        when = moment.taken_at or "an unknown time"
        say(
            out,
            f"This answer is about a snapshot of {when}, and not about the cluster now.",
            STYLES["unknown"],
        )


def print_groups(fate: str, groups: Sequence[Group], style: str, out: Console) -> None:
    if groups:
        say(out, f"{count(len(groups), 'group')} {fate}:", style)
        print_members(groups, out)


def print_members(groups: Sequence[Group], out: Console) -> None:
    for group in sorted(groups, key=lambda group: (bool(group.asset.consumer), group.asset))[:MOST_SHOWN]:
        name = f"{group.asset.kind} {group.asset}" if group.asset.stream else str(group.asset)
        say(out, f"  {name} on {', '.join(_member(group, replica) for replica in group.replicas)}")
    if len(groups) > MOST_SHOWN:
        say(out, f"  ... and {len(groups) - MOST_SHOWN:,} more; see --json")


def _member(group: Group, replica: Replica) -> str:
    if fault := fault_of(group, replica.server):
        return f"{replica.server} ({FAULTS[fault.kind]})"
    if replica.contact in ("silent", "offline"):
        return f"{replica.server} ({replica.contact})"
    if replica.lag and not replica.current:
        return f"{replica.server} ({replica.lag:,} behind)"
    return replica.server


def print_doubts(doubts: Sequence[str], out: Console) -> None:
    for doubt in doubts:
        say(out, in_doubt(doubt), STYLES["unknown"])


def in_doubt(doubt: str) -> str:
    return f"This is not certain: {doubt}."
