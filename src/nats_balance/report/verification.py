"""What `verify` and `repair` print."""

from msgspec import Struct
from rich.console import Console

from nats_balance.common.shell import command
from nats_balance.common.text import count, listing, span
from nats_balance.model.snapshot import Asset
from nats_balance.model.verification import STREAM_STATUSES, StreamResult
from nats_balance.planner.repair import RepairPlan
from nats_balance.report.terminal import STYLES, say

_BAR_WIDTH = 20
_STYLES = {"identical": "", "damaged": STYLES["critical"], "unverified": STYLES["unknown"]}


class VerifyAnswer(Struct):
    """The JSON of `verify`. It is public: fields may only be added."""

    streams: list[StreamResult]
    unknown: list[str]
    """Why the list may not be complete."""


def reading_progress(stream: Asset, done: float, seconds_left: float | None) -> str:
    bar = ("#" * int(done * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
    left = "" if seconds_left is None else f", about {span(max(1, round(seconds_left)))} left"
    return f"[{bar}] {done:.0%}{left}: reading {stream}"


def print_result(result: StreamResult, out: Console) -> None:
    name, style = f"{result.account}/{result.stream}", _STYLES[result.status]
    if result.status == "identical":
        messages, servers = max(copy.read for copy in result.copies), result.servers("good")
        say(out, f"{name} is identical: {count(messages, 'message')} on {listing(servers)}.")
        return
    say(out, f"{name} is {result.status}: {result.reason}.", style)
    for copy in result.copies if result.status == "damaged" else ():
        read = f"{count(copy.read, 'message')} read" if copy.read_in_full else "not read"
        say(out, f"  {copy.server}: {copy.status}, {read}." + (f" It {copy.reason}." if copy.reason else ""))


def print_summary(answer: VerifyAnswer, out: Console) -> None:
    for reason in answer.unknown:
        say(out, f"This is not complete: {reason}.", STYLES["unknown"])
    statuses = [result.status for result in answer.streams]
    figures = (f"{statuses.count(status):,} {status}" for status in STREAM_STATUSES if status in statuses)
    say(out, f"{count(len(statuses), 'stream')}: {listing(figures) or 'none to verify'}.", "bold")
    for result in answer.streams:
        if result.status == "damaged" and len(result.copies) > 1:
            repair = command("repair", f"{result.account}/{result.stream}")
            say(out, f"To see how it can be repaired, run {repair} with the same targets and logins.")
            return


def print_repair_plan(plan: RepairPlan, out: Console) -> None:
    out.print()
    say(out, f"The plan for {plan.stream.asset}:", "bold")
    for number, step in enumerate(plan.steps, 1):
        say(out, f"  {number}. {step}")
    say(out, "At risk:", "bold")
    for risk in plan.risks:
        say(out, f"  - {risk}", "yellow")
    out.print()
