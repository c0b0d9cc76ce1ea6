"""The flags of a plan by load, and the rates that they lead to."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

import typer

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.exporter import EXPORTER_HELP, fetch_answer
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import seconds
from nats_balance.common.text import listing, span
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.reader.rate_sample import sample_rates
from nats_balance.reader.reader import Reader
from nats_balance.report.details import RatesAnswer
from nats_balance.report.terminal import console, say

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
    str | None,
    typer.Option(
        "--exporter",
        metavar="URL",
        help=f"{EXPORTER_HELP} The plan then keeps to its maintenance list and its damaged copies, "
        "and --by load can take its rates.",
    ),
]


async def rates_for(
    invocation: Invocation, reader: Reader, by: Measure, sample: str | None, exporter: str | None
) -> Mapping[Asset, float] | None:
    """Return the rates that the flags ask for. None for a plan by count."""
    if by is Measure.COUNT:
        if sample is not None:
            raise CannotTellError("--sample needs --by load")
        return None
    if exporter is not None and sample is None:
        return await _from_exporter(
            reader.config, exporter, invocation.saved() or (await reader.read()).snapshot
        )
    if invocation.saved_file:
        raise CannotTellError("a snapshot holds no rates; with --from, --by load needs --exporter")
    length = seconds(_DEFAULT_SAMPLE if sample is None else sample, "--sample")
    if length < 1:
        raise CannotTellError("--sample: it must be 1s or more")
    say(console(stderr=True), f"Measuring the rates for {span(length)}...", "dim")
    return await sample_rates(reader, length)


async def _from_exporter(config: Config, url: str, snapshot: Snapshot) -> dict[Asset, float]:
    answer, _ = await fetch_answer(config, url, ["rates"], {}, RatesAnswer)
    ready = [server for server in snapshot.servers if server.member and server.state == "ready"]
    if unseen := [server.name for server in ready if server.id not in answer.server_ids]:
        raise UnanswerableError(
            f"the exporter has no figures from {listing(unseen)}; check that it watches the same system"
        )
    if answer.filtered and not config.filters.active:
        raise CannotTellError(
            "the exporter has filters, so it lacks some rates; use --sample, or its filters"
        )
    if answer.seconds < answer.window:
        measured = f"The exporter has measured for only {span(answer.seconds)} of its {span(answer.window)}"
        say(console(stderr=True), f"{measured}, so a short burst weighs more in this plan.", "yellow")
    return {
        Asset(row.domain, row.account or "", row.stream or "", row.consumer or ""): row.message_rate
        for row in answer.rates
    }
