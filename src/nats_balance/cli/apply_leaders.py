"""The part of `apply` that moves leaders."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console

from nats_balance.analysis.facts import absent_names, analyse
from nats_balance.analysis.lookup import find_server
from nats_balance.analysis.outage import groups_in
from nats_balance.cli.exits import NO, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.output import print_failures
from nats_balance.cli.progress import INTERRUPTED, RunDisplay
from nats_balance.collect.poller import Poller
from nats_balance.common.signals import until_signal
from nats_balance.common.text import count, listing
from nats_balance.config.access import AccountLogin
from nats_balance.executor.accounts import connections
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.runner import Run
from nats_balance.executor.step_down import StepDowns, owner
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Snapshot
from nats_balance.planner.plan import StepDown
from nats_balance.report.terminal import say


def known_accounts(snapshot: Snapshot) -> set[str]:
    return {*snapshot.accounts, *(domain.system_account for domain in snapshot.domains)}


def still_led(invocation: Invocation, names: list[str]) -> str:
    """From a new poll without filters, because the plan may be out of date or have left groups out."""
    domains = analyse(invocation.unfiltered().snapshot(), invocation.config.checks)
    drained = {find_server(domains, name).full_name for name in names}
    if absent := absent_names(domains):
        return f"it cannot be confirmed without data from {listing(absent)}"
    led = groups_in(
        cohort
        for domain in domains
        for cohort in filter(None, [domain.meta, *domain.cohorts])
        if len(cohort.members) > 1
        # Any member may still win an election that is under way.
        and any(
            (domain.name, name) in drained for name in ([cohort.leader] if cohort.leader else cohort.members)
        )
    )
    if not led:
        return ""
    return f"{listing(names)} still leads {listing(group.asset for group in led)}"


def list_skipped(
    skipped: Counter[str], logins: Mapping[str, AccountLogin], snapshot: Snapshot, out: Console
) -> None:
    for account, moves in sorted(skipped.items()):
        what = f"{count(moves, 'step-down')} in account {account}"
        say(out, f"Skipping {what}: it has no credentials (--account).", "yellow")
    if strays := sorted(logins.keys() - known_accounts(snapshot)):
        say(out, f"There are credentials for {listing(strays)}, but no account has that id.", "yellow")


def step_down(
    moves: Sequence[StepDown],
    snapshot: Snapshot,
    invocation: Invocation,
    logins: Mapping[str, AccountLogin],
    pace: float,
    out: Console,
) -> None:
    """It returns only if all of them have landed."""
    config, clock = invocation.config, invocation.clock
    owners = sorted({owner(move, snapshot) for move in moves})

    async def carry_out() -> bool:
        async with connections(logins, owners, config.timeout) as accounts, Poller(config, clock) as poller:
            guard = HealthGuard(poller, config.checks, clock, snapshot)

            async def make(some: Sequence[StepDown], display: RunDisplay) -> list[StepDown]:
                agenda = StepDowns(some, accounts, config, clock, guard, pace)
                await Run(guard, clock, pace).make(agenda, lambda task: display.ending(task, len(some)))
                return agenda.undone()

            first, second = RunDisplay(out, clock), RunDisplay(out, clock)
            try:
                undone = await make(moves, first)
                missed = len(moves) - first.made
                if undone:
                    say(out, f"Making {count(len(undone), 'step-down')} again, after a later election.")
                    undone_again = await make(undone, second)
                    missed += len(undone) - second.made + len(undone_again)
            except StopError as error:
                say(out, f"Stopped after {first.made} of {len(moves)}: {error}.", "bold red")
                return False
            finally:
                print_failures(poller.failures.take())
        if missed:
            say(out, f"{missed} of {len(moves)} did not land; run it again.", "bold")
        else:
            say(out, f"Done: {count(first.made, 'step-down')}.", "bold")
        return not missed

    done = asyncio.run(until_signal(carry_out()))
    if done is None:
        say(out, INTERRUPTED)
    if not done:
        raise Finished(NO)
