import asyncio
from dataclasses import replace
from typing import Annotated

import typer

from nats_balance.cli.event_printer import EventPrinter
from nats_balance.cli.exits import CANNOT_TELL, NO, YES, CannotTellError, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.common.signals import until_signal
from nats_balance.config.accounts import require_urls
from nats_balance.config.verify import rate as parse_rate
from nats_balance.executor import verify as operation
from nats_balance.report.terminal import console
from nats_balance.report.verification import VerifyAnswer, print_summary

Rate = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Read at most this much in a second, from all copies together; 0 for no cap. Default: 8MiB.",
    ),
]


def for_reading(invocation: Invocation, rate: str | None, command: str) -> Invocation:
    """Check that the command can read messages, and apply its --rate."""
    if invocation.saved_file:
        raise CannotTellError(f"{command} needs the live cluster, because a snapshot holds no message")
    config = invocation.config
    require_urls(config.accounts)
    try:
        settings = config.verify if rate is None else replace(config.verify, rate=parse_rate(rate))
    except ValueError as error:
        raise CannotTellError(f"--rate: {error}") from None
    return replace(invocation, config=replace(config, verify=settings))


@with_shared_options(takes_accounts=True)
def verify(
    invocation: Invocation,
    streams: Annotated[
        list[str] | None,
        typer.Option(
            "--stream",
            metavar="ACCOUNT/STREAM",
            help="Repeat it for more. Default: every stream whose account has a login.",
        ),
    ] = None,
    rate: Rate = None,
    as_json: AsJson = False,
) -> None:
    """Read the messages of every copy of a stream, and compare them.

    It changes no stream, and shows no message. Exits 0 if the copies of every stream are identical, 1 if one
    is damaged, and otherwise 3: some could not be verified.

    \b
    Examples:
      nats-balance verify nats-0:8222 --discover --account SHOP=nats://shop:secret@nats-0:4222
      nats-balance verify --config nats-balance.yaml --stream SHOP/ORDERS --rate 32MiB --json
    """
    invocation, names = for_reading(invocation, rate, "verify"), split_names(streams)
    if streams and not names:
        raise CannotTellError("--stream needs the name of a stream")
    out = console(stderr=as_json)

    async def run() -> VerifyAnswer:
        async with (invocation.unfiltered() if names else invocation).reader() as reader:
            with EventPrinter(out, invocation.clock) as printer:
                return await operation.verify(reader, names, printer.print)

    answer = asyncio.run(until_signal(run()))
    if answer is None:
        raise CannotTellError("it was interrupted, so not every stream is verified")
    if as_json:
        print_json(answer)
    else:
        print_summary(answer, out)
    statuses = {result.status for result in answer.streams}
    if "damaged" in statuses:
        raise Finished(NO)
    raise Finished(CANNOT_TELL if "unverified" in statuses or answer.unknown else YES)
