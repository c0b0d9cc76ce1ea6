import asyncio
from dataclasses import replace
from typing import Annotated

import typer

from nats_balance.cli.event_printer import EventPrinter
from nats_balance.cli.exits import NO, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import accepted_streams, with_shared_options
from nats_balance.cli.prompt import confirm
from nats_balance.cli.verify import Rate, for_reading
from nats_balance.common.signals import until_signal
from nats_balance.executor import repair as operation
from nats_balance.planner.repair import RepairPlan
from nats_balance.report.terminal import console, say


@with_shared_options(takes_accounts=True)
def repair(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="ACCOUNT/STREAM", help="The stream to repair.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    keep: Annotated[
        str | None,
        typer.Option(
            metavar="SERVER",
            help="Where the copies have forked, keep this one. What only the others hold is lost.",
        ),
    ] = None,
    accepted: Annotated[
        list[str] | None,
        typer.Option(
            "--accept",
            metavar="ACCOUNT/STREAM",
            help="A last resort: take the risk that a refusal has named.",
        ),
    ] = None,
    rate: Rate = None,
) -> None:
    """Rebuild a stream's damaged copies from a verified one, and verify it again.

    It shows its plan and asks first. It is safe to interrupt: the next run finishes it. Exits 0 when the
    stream is verified again, 1 when it stopped, and 3 when it refuses.

    \b
    Examples:
      nats-balance repair SHOP/ORDERS nats-0:8222 --discover --account SHOP=nats://shop:secret@nats-0:4222
      nats-balance repair SHOP/ORDERS --config nats-balance.yaml --keep nats-1 --yes
    """
    invocation = for_reading(invocation.unfiltered(), rate, "repair")
    # A damaged stream is often in the config's list so that restarts can go on, which accepts no risk here.
    config = replace(invocation.config, accept=tuple(accepted_streams(accepted or [])))
    out, has_begun = console(), False

    async def approve(plan: RepairPlan) -> bool:
        nonlocal has_begun
        has_begun = yes or await confirm(f"Repair {plan.stream.asset}?")
        if not has_begun:
            say(out, "Nothing was changed.")
        return has_begun

    async def run() -> bool:
        async with replace(invocation, config=config).reader() as reader:
            with EventPrinter(out, invocation.clock, knows_total=False) as printer:
                return await operation.repair(reader, name, keep, printer.print, approve)

    is_done = asyncio.run(until_signal(run()))
    if is_done is None:
        say(
            out,
            f"Interrupted. {'Run it again to finish the repair' if has_begun else 'Nothing was changed'}.",
        )
    if not is_done:
        raise Finished(NO)
