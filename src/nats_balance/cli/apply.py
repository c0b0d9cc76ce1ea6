import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from nats_balance.cli.apply_result import ApplyResult
from nats_balance.cli.event_printer import EventPrinter
from nats_balance.cli.exits import NO, CannotTellError, Finished
from nats_balance.cli.exporter import with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, seconds, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.cli.plan import Drain, Evacuate, MoveStreams, servers_to_evacuate
from nats_balance.cli.prompt import confirm
from nats_balance.cli.rates import By, Measure, RatesFrom, Sample, rates_for
from nats_balance.common.failures import UserError
from nats_balance.common.signals import until_signal
from nats_balance.common.text import count, size
from nats_balance.config.accounts import require_urls
from nats_balance.config.values import byte_size
from nats_balance.executor import apply as operation
from nats_balance.executor.allowance import Budget
from nats_balance.executor.events import Event
from nats_balance.executor.unattended import apply_unattended
from nats_balance.planner.move_plan import MovePlan
from nats_balance.planner.plan import StepDown
from nats_balance.report.terminal import console, say


@with_shared_options(takes_accounts=True, takes_accept=True)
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
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Hold back while a server has run for less. Default: 0; unattended, 10m after a restart.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if anything is skipped for want of credentials.")
    ] = False,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify", help="Read and compare a stream's copies before its move, and again after it."
        ),
    ] = False,
    unattended: Annotated[
        bool,
        typer.Option(
            "--unattended",
            help="For a timer: ask nothing, move only leaders, and only while a balance check warns.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make the plan's leader step-downs, one at a time, and first the stream moves that a flag asks for.

    It stops if the cluster gets worse, and is safe to interrupt and run again. Exits 0 when done, 1 when it
    stopped, held back, skipped a stream or left a drain or an evacuation incomplete, and 3 when it cannot
    plan, log in or connect. With --unattended, holding back exits 0.

    \b
    Examples:
      nats-balance apply nats-0:8222 --discover --account SHOP=nats://shop:secret@nats-0:4222
      nats-balance apply --context sys --account SHOP=context:shop
      nats-balance apply --config nats-balance.yaml --drain nats-2 --yes
      nats-balance apply nats://admin:secret@nats-0:4222 --evacuate nats-4
      nats-balance apply --config nats-balance.yaml --unattended --json
    """
    if invocation.saved_file:
        raise CannotTellError("apply needs the live cluster; use `plan --from` on a snapshot")
    options = operation.ApplyOptions(
        drain=split_names(drain),
        evacuate=servers_to_evacuate(evacuate),
        move_streams=move_streams,
        filters=invocation.config.filters,
        pace=seconds(pace, "--pace"),
        parallel=parallel or 1,
        budget=Budget(max_moves, _bytes(max_bytes)),
        min_uptime=None if min_uptime is None else seconds(min_uptime, "--min-uptime"),
        strict=strict,
        verify=verify,
    )
    if not options.moves_data and (parallel or max_moves or max_bytes):
        raise CannotTellError("--parallel, --max-moves and --max-bytes need --move-streams or --evacuate")
    if verify and not options.moves_data:
        raise CannotTellError("--verify needs --move-streams or --evacuate; see also `nats-balance verify`")
    if unattended and (options.moves_data or options.drain):
        raise CannotTellError(
            "--unattended only balances leaders; leave out --drain, --evacuate and --move-streams"
        )
    require_urls(invocation.config.accounts)
    invocation = with_exporters_knowledge(invocation, exporter)
    out, result, has_begun = console(stderr=as_json), ApplyResult(), unattended

    async def approve(work: MovePlan | Sequence[StepDown]) -> bool:
        nonlocal has_begun
        has_begun = yes or await confirm(_question(work, options.budget))
        if not has_begun:
            say(out, "Nothing was changed.")
            result.stopped = "the answer was no"
        return has_begun

    async def run() -> bool:
        async with (invocation.unfiltered() if options.moves_data else invocation).reader() as reader:
            measure_rates = partial(rates_for, invocation, reader, by, sample, exporter)
            with EventPrinter(out, invocation.clock) as printer:

                def emit(event: Event) -> None:
                    printer.print(event)
                    result.note(event)

                if unattended:
                    return await apply_unattended(reader, options, emit, measure_rates)
                with_rates = replace(options, rates=await measure_rates())
                return await operation.apply(reader, with_rates, emit, approve)

    try:
        is_done = asyncio.run(until_signal(run()))
    except UserError as error:
        # A script must still learn what was changed before that.
        if as_json and result.answer().done:
            result.stopped = str(error)
            print_json(result.answer())
        raise
    if is_done is None:
        say(out, f"Interrupted. {'Run it again to go on from here' if has_begun else 'Nothing was changed'}.")
        result.stopped = "it was interrupted"
    if as_json:
        print_json(result.answer())
    if not is_done:
        raise Finished(NO)


def _question(work: MovePlan | Sequence[StepDown], budget: Budget) -> str:
    if isinstance(work, MovePlan):
        moves = f"{count(len(work.moves), 'stream move')}, copying {size(work.bytes)}"
        limit = "" if budget == Budget() else ", as far as the budget allows"
        return f"Make {moves}{limit}, and then balance the leaders of the accounts that have a login?"
    return f"Make {count(len(work), 'step-down')}?"


def _bytes(text: str | None) -> int | None:
    try:
        return None if text is None else byte_size(1)(text)
    except ValueError as error:
        raise CannotTellError(f"--max-bytes: {error}") from None
