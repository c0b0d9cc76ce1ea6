"""The plan and the result of `roll`, as text and as JSON."""

from collections.abc import Sequence

from rich.console import Console

from nats_balance.common.text import listing, without_credentials
from nats_balance.planner.roll import RollPlan, ServerOutcome
from nats_balance.report.answer_parts import Moment, group_rows
from nats_balance.report.answers import RollAnswer, RolledServerRow
from nats_balance.report.restart import print_costs, print_restart, reason_rows
from nats_balance.report.terminal import STYLES, say

_STATUSES = {
    "restarted": "restarted",
    "skipped": "left out",
    "unfinished": "its restart did not finish",
    "not_begun": "not restarted",
}


def print_roll_plan(plan: RollPlan, command: str, out: Console) -> None:
    if plan.verdicts:
        names = [server.name for server in plan.servers]
        say(out, f"The order, with the meta leader last: {listing(names, len(names))}.", "bold")
        say(out, f"The command for each: {without_credentials(command)}")
    for server, reason in plan.skipped:
        say(out, f"Leaving out {server.name}: {reason}.")
    # While the cluster is unhealthy, every no is about the same fault.
    for verdict in plan.blocked[:1] if plan.why_unhealthy else plan.verdicts:
        if not verdict.safe:
            print_restart(verdict, Moment(None, saved=False), out)
        elif verdict.interrupted or verdict.accepted or verdict.rewound:
            say(out, f"While {verdict.server.name} restarts:")
            print_costs(verdict, out)
    notes = (note for verdict in plan.verdicts if verdict.safe for note in verdict.notes)
    for note in dict.fromkeys([*plan.notes, *notes]):
        say(out, note, STYLES["warning"])


def print_outcomes(outcomes: Sequence[ServerOutcome], out: Console) -> None:
    say(out, "The servers now:", "bold")
    for own in outcomes:
        version = f" on {own.server.version}" if own.server.version else ""
        state = f"{own.why_not_recovered}{version and f'. It is{version}'}" if own.why_not_recovered else ""
        line = f"  {own.server.name}: {_STATUSES[own.status]}; {state or f'healthy{version}'}."
        say(out, line, STYLES["warning"] if state or own.status == "unfinished" else "")


def roll_json(plan: RollPlan | None, outcomes: Sequence[ServerOutcome], stopped: str | None) -> RollAnswer:
    verdicts = {verdict.server.full_name: verdict for verdict in plan.verdicts} if plan else {}
    rows = []
    for own in outcomes:
        server, verdict = own.server, verdicts.get(own.server.full_name)
        rows.append(
            RolledServerRow(
                server=server.name,
                domain=server.domain,
                status=own.status,
                reason=own.reason or None,
                state="down"
                if server.state != "ready"
                else "unhealthy"
                if own.why_not_recovered
                else "healthy",
                version=server.version or None,
                blocking=reason_rows(verdict) if verdict else [],
                interrupted=group_rows(verdict.interrupted if verdict else ()),
                rewound=group_rows(verdict.rewound if verdict else ()),
            )
        )
    return RollAnswer(rows, stopped)
