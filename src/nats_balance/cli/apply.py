import asyncio
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from nats_balance.apply.accounts import account_logins, connections
from nats_balance.apply.run import Run, owner
from nats_balance.apply.stepper import StopError
from nats_balance.cli.exits import NO, CannotTellError, Finished
from nats_balance.cli.options import Invocation, seconds, with_shared_options
from nats_balance.cli.plan import Drain, plan_for
from nats_balance.config.access import AccountLogin
from nats_balance.config.schema import Config
from nats_balance.planner.plan import Move
from nats_balance.report.plans import describe, print_leader_moves
from nats_balance.report.terminal import console, say
from nats_balance.signals import until_signal
from nats_balance.snapshot import Snapshot
from nats_balance.sources.poller import Poller
from nats_balance.text import count, listing, span


@with_shared_options()
def apply(
    invocation: Invocation,
    accounts: Annotated[
        list[str] | None,
        typer.Option(
            "--account",
            metavar="ID=URL",
            help="An account's id and its own nats:// URL; repeat for more, or use `accounts` in the config.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    drain: Drain = None,
    pace: Annotated[str, typer.Option(metavar="DURATION", help="Pause between step-downs.")] = "1s",
    min_uptime: Annotated[
        str, typer.Option(metavar="DURATION", help="Hold back while a server has run for less.")
    ] = "0",
) -> None:
    """Make the plan's leader step-downs, one at a time.

    It stops if the cluster gets worse, and is safe to interrupt and run again. Exits 0 when done, 1 when it
    stopped, held back or left a drain incomplete, and 3 when it cannot plan or connect.

    \b
    Examples:
      nats-balance apply nats-0:8222 --discover --account SHOP=nats://shop:secret@nats-0:4222
      nats-balance apply --config nats-balance.yaml --drain nats-2 --yes
    """
    if invocation.saved_file:
        raise CannotTellError("apply needs the live cluster; use `plan --from` on a snapshot")
    config, out = invocation.config, console()
    logins, pause, least_uptime = (
        account_logins(config.accounts, accounts or ()),
        seconds(pace, "--pace"),
        seconds(min_uptime, "--min-uptime"),
    )
    snapshot = invocation.snapshot()
    if young := [
        s.name for s in snapshot.servers if s.member and s.answered and (s.uptime or 0) < least_uptime
    ]:
        say(out, f"Holding back: {listing(young)} started less than {span(least_uptime)} ago.")
        raise Finished(NO)
    plan = plan_for(snapshot, config, drain)
    print_leader_moves(plan, out)
    planned = [*plan.meta_moves, *plan.moves]
    moves = [move for move in planned if owner(move, snapshot) in logins]
    skipped = Counter(account for move in planned if (account := owner(move, snapshot)) not in logins)
    if skipped:
        _list_skipped(skipped, logins, snapshot, out)
    if moves:
        if not yes and not _confirmed(len(moves)):
            say(out, "Nothing was changed.")
            raise Finished(NO)
        done = asyncio.run(until_signal(_carry_out(moves, snapshot, config, logins, pause, out)))
        if done is None:
            say(out, "Interrupted. Run it again to go on from here.")
        if not done:
            raise Finished(NO)
    # A script that drains a server restarts it next.
    if drain and skipped:
        say(out, f"The drain is not complete: it skipped {count(skipped.total(), 'step-down')}.", "bold red")
        raise Finished(NO)


def _list_skipped(
    skipped: Counter[str], logins: Mapping[str, AccountLogin], snapshot: Snapshot, out: Console
) -> None:
    for account, moves in sorted(skipped.items()):
        what = f"{count(moves, 'step-down')} in account {account}"
        say(out, f"Skipping {what}: it has no credentials (--account).", "yellow")
    known = {group.asset.account for group in snapshot.groups} | {d.system_account for d in snapshot.domains}
    if strays := sorted(logins.keys() - known):
        say(out, f"There are credentials for {listing(strays)}, but no stream has that account id.", "yellow")


def _confirmed(moves: int) -> bool:
    print(f"Make {count(moves, 'step-down')}? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


async def _carry_out(
    moves: Sequence[Move],
    snapshot: Snapshot,
    config: Config,
    logins: Mapping[str, AccountLogin],
    pace: float,
    out: Console,
) -> bool:
    owners = sorted({owner(move, snapshot) for move in moves})
    made = missed = 0
    async with connections(logins, owners, config.timeout) as clients, Poller(config) as poller:
        with Progress(console=out, transient=True, disable=not out.is_terminal) as progress:
            bar = progress.add_task("Moving leaders", total=len(moves))
            try:
                async for move, outcome, good in Run(config, snapshot, poller, clients, pace).make(moves):
                    made, missed = made + good, missed + (not good)
                    say(
                        out,
                        f"[{made + missed}/{len(moves)}] {describe(move)}: {outcome}",
                        "" if good else "yellow",
                    )
                    progress.advance(bar)
            except StopError as error:
                say(out, f"Stopped after {made} of {len(moves)}: {error}.", "bold red")
                return False
    say(
        out,
        f"{missed} of {len(moves)} did not land; run it again."
        if missed
        else f"Done: {count(made, 'step-down')}.",
        "bold",
    )
    return not missed
