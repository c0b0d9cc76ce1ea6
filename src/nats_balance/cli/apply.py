from collections import Counter
from dataclasses import replace
from typing import Annotated

import typer
from rich.console import Console

from nats_balance.cli.apply_data import DataRun, Pacing, confirm_empty
from nats_balance.cli.apply_leaders import known_accounts, list_skipped, step_down, still_led
from nats_balance.cli.exits import NO, CannotTellError, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import seconds, split_names, with_shared_options
from nats_balance.cli.plan import Drain, Evacuate, MoveStreams, goal_for, plan_for
from nats_balance.cli.rates import By, Measure, RatesFrom, Sample, poll_with_rates
from nats_balance.common.text import count, listing, size, span
from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import require_urls
from nats_balance.config.values import byte_size
from nats_balance.executor.move_scheduler import Budget
from nats_balance.executor.step_down import owner
from nats_balance.model.snapshot import Snapshot
from nats_balance.report.plans import print_leader_moves, print_move_plan
from nats_balance.report.terminal import console, say


@with_shared_options(takes_accounts=True)
def apply(
    invocation: Invocation,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    drain: Drain = None,
    evacuate: Evacuate = None,
    move_streams: MoveStreams = False,
    by: By = Measure.COUNT,
    sample: Sample = None,
    exporter: RatesFrom = None,
    parallel: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Move this many streams at once. Default: 1.")
    ] = None,
    max_moves: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Move at most this many streams in one run.")
    ] = None,
    max_bytes: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Copy at most this much in one run, such as 20GiB.")
    ] = None,
    pace: Annotated[str, typer.Option(metavar="DURATION", help="Pause after each step-down or move.")] = "1s",
    min_uptime: Annotated[
        str, typer.Option(metavar="DURATION", help="Hold back while a server has run for less.")
    ] = "0",
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if anything is skipped for want of credentials.")
    ] = False,
) -> None:
    """Make the plan's leader step-downs, one at a time, and first the stream moves that a flag asks for.

    It stops if the cluster gets worse, and is safe to interrupt and run again. Exits 0 when done, 1 when it
    stopped, held back or left a drain or an evacuation incomplete, and 3 when it cannot plan, log in or
    connect.

    \b
    Examples:
      nats-balance apply nats-0:8222 --discover --account SHOP=nats://shop:secret@nats-0:4222
      nats-balance apply --context sys --account SHOP=context:shop
      nats-balance apply --config nats-balance.yaml --drain nats-2 --yes
      nats-balance apply nats://admin:secret@nats-0:4222 --evacuate nats-4
    """
    if invocation.saved_file:
        raise CannotTellError("apply needs the live cluster; use `plan --from` on a snapshot")
    moves_data = bool(evacuate or move_streams)
    if not moves_data and (parallel or max_moves or max_bytes):
        raise CannotTellError("--parallel, --max-moves and --max-bytes need --move-streams or --evacuate")
    config, out = invocation.config, console()
    logins = config.accounts
    require_urls(logins)
    pacing = Pacing(seconds(pace, "--pace"), parallel or 1, Budget(max_moves, _bytes(max_bytes)))
    least_uptime = seconds(min_uptime, "--min-uptime")
    snapshot, rates = poll_with_rates(
        invocation.unfiltered() if moves_data else invocation, by, sample, exporter
    )
    _hold_back_for_young_servers(snapshot, least_uptime, out)

    has_skipped = False
    if moves_data:
        goal = replace(goal_for(snapshot, config, evacuate, move_streams, drain), rates=rates)
        data = DataRun(invocation.unfiltered(), snapshot, goal, logins, out)
        yes = _move_data(data, pacing, yes, out) or yes
        has_skipped = data.has_skipped
        snapshot = invocation.snapshot()
        logins = _with_system_logins(logins, data, snapshot)

    plan = plan_for(snapshot, config, [*split_names(drain), *split_names(evacuate)], rates=rates)
    print_leader_moves(plan, out)
    for notice in snapshot.notices:
        say(out, notice, "yellow")
    planned = [*plan.meta_moves, *plan.moves]
    moves = [move for move in planned if owner(move, snapshot) in logins]
    skipped = Counter(account for move in planned if (account := owner(move, snapshot)) not in logins)
    if skipped:
        list_skipped(skipped, logins, snapshot, out)
    if planned and not moves_data and not logins.keys() & known_accounts(snapshot):
        raise CannotTellError(
            "nothing can be moved without an account's credentials; give --account ID=URL, or "
            "`accounts` in the config"
        )
    if moves:
        if not yes:
            _require_consent(f"Make {count(len(moves), 'step-down')}?", out)
        step_down(moves, snapshot, invocation, logins, pacing.pause, out)
    # A script that drains a server restarts it next.
    if drain and (kept := still_led(invocation, split_names(drain))):
        say(out, f"The drain is not complete: {kept}.", "bold red")
        raise Finished(NO)
    if evacuate:
        confirm_empty(invocation.unfiltered(), split_names(evacuate), out)
    if strict and (skipped or has_skipped):
        raise Finished(NO)


def _move_data(data: DataRun, pacing: Pacing, yes: bool, out: Console) -> bool:
    """Whether there was any to move."""
    plan = data.plan()
    print_move_plan(plan, out)
    for note in plan.notes:
        say(out, note, "yellow")
    if plan.moves:
        if not yes:
            moves = f"{count(len(plan.moves), 'stream move')}, copying {size(plan.bytes)}"
            _require_consent(f"Make {moves}, and then balance the leaders?", out)
        data.carry_out(plan, pacing)
    out.print()
    return bool(plan.moves)


def _with_system_logins(
    logins: dict[str, AccountLogin], data: DataRun, snapshot: Snapshot
) -> dict[str, AccountLogin]:
    """What may move streams also hands over the meta group."""
    found = {domain.system_account: data.credentials.system_login(domain.name) for domain in snapshot.domains}
    return {account: login for account, login in found.items() if account and login} | logins


def _hold_back_for_young_servers(snapshot: Snapshot, least_uptime: float, out: Console) -> None:
    members = [server for server in snapshot.servers if server.member and server.answered]
    if young := [server.name for server in members if (server.uptime or 0) < least_uptime]:
        say(out, f"Holding back: {listing(young)} started less than {span(least_uptime)} ago.")
        raise Finished(NO)


def _bytes(text: str | None) -> int | None:
    try:
        return None if text is None else byte_size(1)(text)
    except ValueError as error:
        raise CannotTellError(f"--max-bytes: {error}") from None


def _require_consent(question: str, out: Console) -> None:
    try:
        agreed = typer.confirm(question, err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        say(out, "Nothing was changed.")
        raise Finished(NO)
