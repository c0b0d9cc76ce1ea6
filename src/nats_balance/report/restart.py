"""The answer of `can-restart`, as JSON and as text."""

from rich.console import Console

from nats_balance.analysis.restart import RestartVerdict
from nats_balance.common.shell import shell_line
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Group
from nats_balance.report.answer_parts import (
    ANSWER_STYLES,
    MOST_SHOWN,
    Moment,
    group_rows,
    in_doubt,
    print_doubts,
    print_groups,
    print_members,
    print_moment,
)
from nats_balance.report.answers import ReasonRow, RestartAnswer
from nats_balance.report.restart_reasons import Reason, reasons_for
from nats_balance.report.terminal import STYLES, say


def restart_json(verdict: RestartVerdict, moment: Moment) -> RestartAnswer:
    return RestartAnswer(
        server=verdict.server.name,
        can_restart=verdict.safe,
        meta_blocks=verdict.meta_blocks,
        blocking=group_rows(verdict.blocking),
        interrupted=group_rows(verdict.interrupted),
        unknown=verdict.doubts,
        emptied=group_rows(verdict.emptied),
        already_down=verdict.already_down,
        already_degraded=verdict.already_degraded,
        margin=verdict.margin,
        first_step=_first_step(verdict),
        reasons=reason_rows(verdict),
        accepted=[_row(reason) for reason in reasons_for(verdict.accepted, verdict.server)],
        rewound=group_rows(verdict.rewound),
        in_maintenance=verdict.in_maintenance,
        notes=verdict.notes,
        taken_at=moment.taken_at,
        saved=moment.saved,
    )


def reason_rows(verdict: RestartVerdict) -> list[ReasonRow]:
    return [_row(reason) for reason in reasons_for(verdict.obstacles, verdict.server)]


def _first_step(verdict: RestartVerdict) -> str | None:
    if verdict.cuts and not verdict.safe:
        links = " and ".join(sorted({f"{cut.link}s" for cut in verdict.cuts}, reverse=True))
        return f"Restore the missing {links}, and ask again. Until then, any other step may fail."
    older = verdict.older_than_meta_leader
    if older and any(reason.may_scale for reason in reasons_for(verdict.obstacles, verdict.server)):
        return (
            f"Let a server older than NATS 2.15 ({listing(older, 3)}) lead the meta group: repeat "
            "`nats server raft step-down` until one does. Under a newer one, a scaling or move may never end."
        )
    return None


def _row(reason: Reason) -> ReasonRow:
    risk, cause = reason.obstacle
    kind, server = (cause.kind, cause.server) if cause else (None, None)
    return ReasonRow(risk, kind, server, f"{reason.reason}.", reason.step, group_rows(reason.groups))


def restart_summary(verdict: RestartVerdict) -> str:
    name = verdict.server.name
    if verdict.safe:
        return f"Yes: {name} can restart."
    if verdict.safe is None:
        return f"Cannot tell whether {name} can restart."
    if emptied := verdict.at_risk("in_memory"):
        return f"No: restarting {name} would destroy the messages of {count(len(emptied), 'memory stream')}."
    if without_quorum := verdict.at_risk("no_quorum"):
        others = len(without_quorum) - verdict.meta_blocks
        who = ["the meta group"] * verdict.meta_blocks + [count(others, "group")] * bool(others)
        return f"No: without {name}, {' and '.join(who)} would lack a quorum of healthy members."
    if exposed := verdict.at_risk("incomplete_leader"):
        groups = count(len(exposed), "group")
        return (
            f"No: without {name}, the next leader of {groups} could hold other messages than the present one."
        )
    if pairs := verdict.at_risk("upgrade"):
        return f"No: upgrading {name} could leave {count(len(pairs), 'memory stream')} without a leader."
    if mirrors := verdict.at_risk("old_follower"):
        return f"No: without {name}, the next leader of {count(len(mirrors), 'mirror')} could crash a server."
    return f"No: after a restart, {name} might not have {count(len(verdict.blocking), 'stream')} any more."


def restart_progress(verdict: RestartVerdict) -> str:
    """Say in one line what is being waited for."""
    reasons = map(_in_short, reasons_for(verdict.obstacles, verdict.server)[:3])
    return " ".join([restart_summary(verdict), *reasons, *map(in_doubt, verdict.doubts)])


def restart_details(verdict: RestartVerdict) -> list[str]:
    """What stands in the way, with the next steps, and what a restart costs even after a yes."""
    lines = [f"First: {step}"] if (step := _first_step(verdict)) else []
    lines += [
        f"{_in_short(own)} Next: {own.step}" for own in reasons_for(verdict.obstacles, verdict.server)[:3]
    ]
    lines += [
        f"Accepted, and at stake. {_in_short(own)}"
        for own in reasons_for(verdict.accepted, verdict.server)[:3]
    ]
    for fate, groups in _costs(verdict).items():
        lines.append(f"{count(len(groups), 'group')} {fate}: {listing((own.asset for own in groups), 3)}.")
    return [*lines, *map(in_doubt, verdict.doubts), *verdict.notes]


def _in_short(reason: Reason) -> str:
    return f"{reason.reason}: {listing((group.asset for group in reason.groups), 3)}."


def restart_refusal(verdict: RestartVerdict) -> str:
    """The same, with the first step to take."""
    steps = (reason.step for reason in reasons_for(verdict.obstacles, verdict.server))
    step = _first_step(verdict) or next(steps, "`nats-balance check` says what is wrong.")
    return f"{restart_progress(verdict).rstrip('.')}. Next: {step}"


def print_restart(verdict: RestartVerdict, moment: Moment, out: Console) -> None:
    print_moment(moment, out)
    say(out, restart_summary(verdict), ANSWER_STYLES[verdict.safe])
    if verdict.safe:
        _print_margin(verdict, out)
    if verdict.in_maintenance:
        warning = (
            f"Also in maintenance: {listing(verdict.in_maintenance)}. This answer counts on what is up now."
        )
        say(out, warning, STYLES["warning"])
    for cut in verdict.cuts[:MOST_SHOWN]:
        say(out, f"{cut.first} and {cut.second} have no {cut.link} to each other.", STYLES["warning"])
    if first_step := _first_step(verdict):
        say(out, f"  First: {first_step}", "bold")
    _print_reasons(verdict, out)
    print_costs(verdict, out)
    print_doubts(verdict.doubts, out)
    if verdict.safe is None and not moment.saved:
        say(
            out,
            "Next: If a server has just started or stopped, ask again with --wait 10m. Otherwise "
            "`nats-balance check` says what to do.",
        )
    for note in verdict.notes:
        say(out, note, STYLES["warning"])


def _print_reasons(verdict: RestartVerdict, out: Console) -> None:
    reasons = reasons_for(verdict.obstacles, verdict.server)
    for reason in reasons[:MOST_SHOWN]:
        say(out, f"{reason.reason}:")
        print_members(reason.groups, out)
        say(out, f"  Next: {reason.step}", "bold")
    if len(reasons) > MOST_SHOWN:
        say(out, f"... and {len(reasons) - MOST_SHOWN:,} more reasons; see --json")
    streams = list(dict.fromkeys(str(group.asset.parent) for group in verdict.blocking))
    if streams and not verdict.meta_blocks:
        flags = shell_line(*(f"--accept={stream}" for stream in streams[:3])) + " ..." * (len(streams) > 3)
        say(out, f"As a last resort, take the risk with {flags}")


def print_costs(verdict: RestartVerdict, out: Console) -> None:
    """Print what the restart does even after a yes."""
    for reason in reasons_for(verdict.accepted, verdict.server)[:MOST_SHOWN]:
        say(out, f"Accepted, and at stake. {reason.reason}:", STYLES["warning"])
        print_members(reason.groups, out)
    for fate, groups in _costs(verdict).items():
        print_groups(fate, groups, STYLES["warning"], out)


def _costs(verdict: RestartVerdict) -> dict[str, list[Group]]:
    listed = {group.asset for group in (*verdict.blocking, *verdict.emptied, *verdict.rewound)}
    costs = {
        "would pause, being R1 or R2, which does not block": [
            group for group in verdict.interrupted if group.asset not in listed
        ],
        "would lose its position, being kept only in memory": verdict.rewound,
    }
    return {fate: groups for fate, groups in costs.items() if groups}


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
