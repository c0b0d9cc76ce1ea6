import asyncio
from dataclasses import dataclass
from typing import Annotated

import typer

from nats_balance.cli.event_printer import EventPrinter
from nats_balance.cli.exits import NO, CannotTellError, Finished
from nats_balance.cli.exporter import ForGates, with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, seconds, split_names, version, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.cli.prompt import confirm
from nats_balance.common.failures import UserError
from nats_balance.common.shell import shell_line
from nats_balance.common.signals import until_signal
from nats_balance.common.text import count
from nats_balance.config.accounts import require_urls
from nats_balance.executor import events
from nats_balance.executor import roll as operation
from nats_balance.executor.restart import RestartOptions
from nats_balance.executor.restart_command import RestartCommand
from nats_balance.planner.roll import RollPlan
from nats_balance.report.answers import RollAnswer
from nats_balance.report.roll import roll_json
from nats_balance.report.terminal import console, say


@dataclass
class _Result:
    plan: RollPlan | None = None
    ended: events.RollEnded | None = None
    stopped: str | None = None

    def note(self, event: events.Event) -> None:
        match event:
            case events.RollPlanned(plan):
                self.plan = plan
            case events.RollEnded():
                self.ended = event
            case events.Stopped(reason) | events.HeldBack(reason):
                self.stopped = reason

    def answer(self) -> RollAnswer:
        return roll_json(self.plan, self.ended.outcomes if self.ended else [], self.stopped)

    def last_line(self) -> str:
        if self.ended is None:
            return "Nothing was restarted."
        outcomes = self.ended.outcomes
        if not self.stopped:
            return f"Done: {count(sum(own.status == 'restarted' for own in outcomes), 'server')} restarted."
        servers = (own.server for own in outcomes if own.status in ("restarted", "skipped"))
        has_domains = len({own.server.domain for own in outcomes}) > 1
        done = ",".join(server.names[has_domains] for server in servers)
        advice = "Once every server is healthy, run it again to go on"
        if not done:
            return f"{advice}."
        condition = ". If you change the command, add" if self.ended.can_be_resumed else ", and add"
        return f"{advice}{condition} {shell_line(f'--skip={done}')}"


@with_shared_options(takes_accounts=True, takes_accept=True)
def roll(
    invocation: Invocation,
    restart: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            help="Restarts one server. Its name replaces {server}, and is in NATS_BALANCE_SERVER. "
            "No shell is used, and nothing can ask for a password.",
        ),
    ],
    to_version: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="The version that each must come back as, such as 2.12.8. One that has it is left out.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave this server out. Repeat it for more.")
    ] = None,
    restart_all: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Restart every server, even one that has the version or was restarted already.",
        ),
    ] = False,
    wait: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How long to wait for a yes, and for a server to be healthy."),
    ] = "10m",
    command_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the command may take for one server.")
    ] = "10m",
    pace: Annotated[str, typer.Option(metavar="DURATION", help="Pause after each step-down.")] = "100ms",
    exporter: ForGates = None,
    as_json: AsJson = False,
) -> None:
    """Restart every server in turn, each only once that is safe, and then even out the leaders.

    It shows its order and asks first. It stops if a restart fails or the cluster gets worse, and the next run
    goes on from there. Exits 0 when done, 1 when it stopped, and 3 when it refuses to begin.

    \b
    Examples:
      nats-balance roll --context sys --restart 'ssh {server} sudo systemctl restart nats-server'
      nats-balance roll --config nats-balance.yaml --restart './upgrade {server}' --to-version 2.12.8 --yes
    """
    if invocation.saved_file:
        raise CannotTellError("roll needs the live cluster; use `can-restart --from` on a snapshot")
    each = RestartOptions(
        RestartCommand(restart),
        version(to_version),
        seconds(command_timeout, "--command-timeout"),
        seconds(wait, "--wait"),
    )
    if not (each.command_timeout and each.wait):
        raise CannotTellError("--wait and --command-timeout must be more than 0")
    options = operation.RollOptions(each, split_names(skip), restart_all, seconds(pace, "--pace"))
    require_urls(invocation.config.accounts)
    invocation = with_exporters_knowledge(invocation.unfiltered().following_restarts(), exporter)
    out, result = console(stderr=as_json), _Result()

    async def approve(plan: RollPlan) -> bool:
        work = f"Restart {count(len(plan.servers), 'server')}, and then even" if plan.servers else "Only even"
        is_approved = yes or await confirm(f"{work} out the leaders of the accounts that have a login?")
        if not is_approved:
            result.stopped = "the answer was no"
        return is_approved

    async def run() -> bool:
        async with invocation.reader() as reader:
            with EventPrinter(out, invocation.clock) as printer:

                def emit(event: events.Event) -> None:
                    printer.print(event)
                    result.note(event)

                return await operation.roll(reader, options, emit, approve)

    try:
        is_done = asyncio.run(until_signal(run()))
    except UserError as error:
        if as_json and result.ended:
            result.stopped = str(error)
            print_json(result.answer())
        raise
    if is_done is None:
        say(out, "Interrupted.")
        result.stopped = "it was interrupted"
    say(out, result.last_line(), "bold")
    if as_json:
        print_json(result.answer())
    if not is_done:
        raise Finished(NO)
