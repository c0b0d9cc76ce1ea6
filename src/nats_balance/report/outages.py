"""The answers of `what-if` and `can-restart`, as JSON and as text."""

from collections.abc import Sequence

from rich.console import Console

from nats_balance.analysis.health import fault_of
from nats_balance.analysis.restart import RestartVerdict
from nats_balance.analysis.what_if import Prediction
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Group, Replica
from nats_balance.planner.replacement import Replacement
from nats_balance.report.answers import GroupRow, RestartAnswer, WhatIfAnswer, names_of
from nats_balance.report.terminal import STYLES, say

_GROUPS_SHOWN = 20


def _rows(groups: Sequence[Group]) -> list[GroupRow]:
    return [GroupRow(*names_of(group.asset)) for group in groups]


def prediction_json(prediction: Prediction, room: Replacement) -> WhatIfAnswer:
    return WhatIfAnswer(
        lost_servers=[server.name for server in prediction.lost],
        meta_has_quorum=prediction.meta_has_quorum,
        groups_without_quorum=_rows(prediction.without_quorum),
        unreplicated_lost=_rows(prediction.unreplicated),
        unknown=prediction.doubts,
        has_room=room.has_room,
        without_room=_rows(room.without_room),
    )


def restart_json(verdict: RestartVerdict) -> RestartAnswer:
    return RestartAnswer(
        server=verdict.server.name,
        can_restart=verdict.safe,
        meta_blocks=verdict.meta_blocks,
        blocking=_rows(verdict.blocking),
        interrupted=_rows(verdict.interrupted),
        unknown=verdict.doubts,
        emptied=_rows(verdict.emptied),
        already_down=verdict.already_down,
        already_degraded=verdict.already_degraded,
        margin=verdict.margin,
    )


def print_prediction(prediction: Prediction, room: Replacement, out: Console) -> None:
    say(out, f"Without {listing((server.name for server in prediction.lost), 20)}:", "bold")
    if prediction.meta_has_quorum is False:
        say(
            out,
            "The meta group loses its quorum: nothing can be created, changed or deleted.",
            STYLES["critical"],
        )
    _print_groups("would have no quorum", prediction.without_quorum, STYLES["critical"], out)
    _print_groups("would go away, being R1", prediction.unreplicated, STYLES["warning"], out)
    print_doubts(prediction.doubts, out)
    if (
        prediction.stops_something
        and prediction.meta_has_quorum
        and any(server.cluster for server in prediction.lost)
    ):
        say(out, "The meta group keeps its quorum.")
    if not prediction.stops_something and not prediction.doubts:
        say(out, "Nothing stops: every group keeps a quorum of healthy members.", STYLES["ok"])
    if room.has_room:
        say(out, "The servers that remain have room to replace every replica that is lost.")
    elif room.without_room:
        fate = (
            "would have no place for a new replica"
            if room.is_certain
            else "may have no place for a new replica"
        )
        _print_groups(fate, room.without_room, STYLES["warning"], out)
    else:
        say(out, "Whether the servers that remain have room for what is lost is unknown just now.")


def restart_summary(verdict: RestartVerdict) -> str:
    name = verdict.server.name
    if verdict.safe:
        return f"Yes: {name} can restart."
    if verdict.safe is None:
        return f"Cannot tell whether {name} can restart."
    blockers = []
    if verdict.meta_blocks:
        blockers.append("the meta group")
    if verdict.without_quorum:
        blockers.append(count(len(verdict.without_quorum), "group"))
    if not blockers:
        return f"No: a copy that lacks messages could come to lead {count(len(verdict.exposed), 'group')}."
    return f"No: without {name}, {' and '.join(blockers)} would lack a quorum of healthy members."


def print_restart(verdict: RestartVerdict, out: Console) -> None:
    say(out, restart_summary(verdict), STYLES[{True: "ok", False: "critical", None: "unknown"}[verdict.safe]])
    if verdict.safe:
        _print_margin(verdict, out)
    for cut in verdict.cuts[:_GROUPS_SHOWN]:
        say(out, f"{cut.first} and {cut.second} have no {cut.link} to each other.", STYLES["warning"])
    _print_groups("would block", verdict.blocking, "", out)
    _print_groups(
        "would pause, being R1 or R2, which does not block", verdict.interrupted, STYLES["warning"], out
    )
    _print_groups("would lose every message, being R1 and in memory", verdict.emptied, STYLES["warning"], out)
    print_doubts(verdict.doubts, out)


def _print_margin(verdict: RestartVerdict, out: Console) -> None:
    if verdict.already_down:
        say(out, f"The cluster is already without {listing(verdict.already_down)}.", STYLES["warning"])
    else:
        say(out, "No server is down.")
    if verdict.already_degraded:
        say(
            out,
            f"Healthy replicas are already missing in {count(verdict.already_degraded, 'group')}.",
            STYLES["warning"],
        )
    if verdict.margin == 0:
        say(out, "There is no margin: while it is away, one more loss can cost a quorum.")
    elif verdict.margin:
        say(out, f"While it is away, {count(verdict.margin, 'more server')} may fail.")


def _print_groups(fate: str, groups: Sequence[Group], style: str, out: Console) -> None:
    if not groups:
        return
    say(out, f"{count(len(groups), 'group')} {fate}:", style)
    for group in sorted(groups, key=lambda group: group.asset.kind != "stream")[:_GROUPS_SHOWN]:
        members = (_member(group, replica) for replica in group.replicas)
        say(out, f"  {group.asset.kind} {group.asset} on {', '.join(members)}")
    if len(groups) > _GROUPS_SHOWN:
        say(out, f"  ... and {len(groups) - _GROUPS_SHOWN:,} more; see --json")


def _member(group: Group, replica: Replica) -> str:
    if fault := fault_of(group, replica.server):
        return f"{replica.server} ({fault.kind.replace('_', ' ')})"
    if replica.contact in ("silent", "offline"):
        return f"{replica.server} ({replica.contact})"
    if replica.lag and not replica.current:
        return f"{replica.server} ({replica.lag:,} behind)"
    return replica.server


def print_doubts(doubts: Sequence[str], out: Console) -> None:
    for doubt in doubts:
        say(out, f"Cannot tell everything: {doubt}.", STYLES["unknown"])
