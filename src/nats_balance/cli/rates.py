"""The flags of a plan by load, and the rates that they lead to."""

import asyncio
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

import typer

from nats_balance.analysis.facts import absent_names, analyse
from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.exporter import EXPORTER_HELP, fetch_answer
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import seconds
from nats_balance.cli.output import print_failures
from nats_balance.collect.poller import Poller
from nats_balance.common.text import listing, span
from nats_balance.history.rates import RateTracker
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.report.details import RatesAnswer
from nats_balance.report.terminal import console, say

_STEPS = 6
_DEFAULT_SAMPLE = "30s"


class Measure(StrEnum):
    COUNT = "count"
    LOAD = "load"


By = Annotated[Measure, typer.Option(help="Balance the leaders by their number, or by their message rates.")]
Sample = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help=f"How long --by load measures the rates. Default: {_DEFAULT_SAMPLE}."
    ),
]
RatesFrom = Annotated[
    str | None, typer.Option("--exporter", metavar="URL", help=f"{EXPORTER_HELP} --by load takes its rates.")
]


def poll_with_rates(
    invocation: Invocation, by: Measure, sample: str | None, exporter: str | None
) -> tuple[Snapshot, Mapping[Asset, float] | None]:
    if by is Measure.COUNT:
        if sample is not None or exporter is not None:
            raise CannotTellError("--sample and --exporter need --by load")
        return invocation.snapshot(), None
    if exporter is not None:
        if sample is not None:
            raise CannotTellError("give either --sample or --exporter, not both")
        snapshot = invocation.snapshot()
        return snapshot, _from_exporter(invocation, exporter, snapshot)
    if invocation.saved_file:
        raise CannotTellError("a snapshot holds no rates; with --from, --by load needs --exporter")
    length = seconds(_DEFAULT_SAMPLE if sample is None else sample, "--sample")
    if length < 1:
        raise CannotTellError("--sample: it must be 1s or more")
    rates = asyncio.run(_sampled(invocation, length))
    return invocation.snapshot(), rates


def _from_exporter(invocation: Invocation, url: str, snapshot: Snapshot) -> dict[Asset, float]:
    answer, _ = fetch_answer(invocation.config, url, ["rates"], {}, RatesAnswer)
    ready = [server for server in snapshot.servers if server.member and server.state == "ready"]
    if unseen := [server.name for server in ready if server.id not in answer.server_ids]:
        raise CannotTellError(
            f"the exporter has no figures from {listing(unseen)}; check that it watches the same system"
        )
    if answer.filtered and not invocation.config.filters.active:
        raise CannotTellError(
            "the exporter has filters, so it lacks some rates; use --sample, or its filters"
        )
    if answer.seconds < answer.window:
        say(console(stderr=True), f"The exporter has measured for only {span(answer.seconds)}.", "yellow")
    return {
        Asset(row.domain, row.account or "", row.stream or "", row.consumer or ""): row.message_rate
        for row in answer.rates
    }


async def _sampled(invocation: Invocation, length: float) -> Mapping[Asset, float]:
    """In several steps, so that a jump in a sequence can be left out."""
    config, clock, memory = invocation.config, invocation.clock, RateTracker()
    say(console(stderr=True), f"Measuring the rates for {span(length)}...", "dim")
    began = clock.now()
    async with Poller(config, clock) as poller:
        for step in range(_STEPS + 1):
            await clock.sleep(max(0, began + step * length / _STEPS - clock.now()))
            domains = analyse((await poller.poll()).snapshot, config.checks)
            # A window far longer than the sample weighs all its steps alike.
            rates = memory.update(domains, 1000 * length, clock.now())
            if absent := absent_names(domains):
                raise CannotTellError(f"cannot measure the rates: no data from {listing(absent)}")
            if not domains:
                break
        print_failures(poller.failures.take())
    return rates.smoothed
