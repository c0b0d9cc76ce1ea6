"""One stream, server or account, at a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from nats_balance.common.text import per_second, printable, size
from nats_balance.report import details
from nats_balance.report.paragraphs import causes_first, paragraphs
from nats_balance.report.terminal import STYLES, say, table
from nats_balance.report.wording import (
    account_facts,
    account_summary,
    placement_summary,
    server_facts,
    server_state,
    verification_summary,
)

_ROWS_SHOWN = 30
_HEALTH = {True: "ok", False: "warning", None: "unknown"}


def print_stream(answer: details.StreamAnswer, out: Console) -> None:
    leader = f"led by {answer.leader}" if answer.leader else "with no leader"
    say(out, f"Stream {answer.account}/{answer.stream} is {answer.state}, {leader}.", "bold")
    if answer.last_seen:
        say(out, f"No server lists it now. Its members are as last seen, at {answer.last_seen}.")
    say(out, verification_summary(answer.verification))
    if answer.placement:
        say(out, placement_summary(answer.placement))
    if answer.moving:
        say(out, answer.moving.message, STYLES["info"])
    if answer.message_rate is not None:
        say(out, f"It stores messages at {per_second(answer.message_rate)}.")
    out.print()
    grid = table("Replicas", "Server", "State", "Messages", "First", "Last", "Size")
    for replica in answer.replicas:
        figures = map(_figure, (replica.messages, replica.first_seq, replica.last_seq))
        state = Text(replica.state, STYLES[_HEALTH[replica.healthy]])
        grid.add_row(printable(replica.server), state, *figures, _size(replica.bytes))
    out.print(grid)
    out.print()
    if answer.consumers:
        grid = table("Consumers", "Name", "State", "Leader", "Members", "Deliveries", "At sequence", "Rate")
        for consumer in sorted(answer.consumers, key=lambda each: each.state == "healthy")[:_ROWS_SHOWN]:
            members = ", ".join(
                m.server if m.healthy else f"{m.server} ({m.state})" for m in consumer.replicas
            )
            names = map(printable, (consumer.name, consumer.state, consumer.leader or "none", members))
            grid.add_row(
                *names,
                _figure(consumer.delivered),
                _figure(consumer.stream_seq),
                _rate(consumer.message_rate),
            )
        out.print(grid)
        _print_rest(len(answer.consumers), out)
    elif answer.state != "unavailable":
        say(out, "No server that answers lists a consumer of it.")
    _print_findings(answer.findings, out)


def print_server(answer: details.ServerAnswer, out: Console) -> None:
    say(out, f"Server {answer.name}: {server_state(answer)}.", "bold")
    for label, fact in server_facts(answer):
        say(out, f"{label}: {fact}")
    for kind, row in answer.kinds.items():
        say(
            out, f"{kind.capitalize()}s: it holds {row.replicas:,}, and leads {row.leaders:,} replicated ones"
        )
    for question, gate in (
        ("Can it restart?", answer.can_restart),
        ("Can it be removed?", answer.can_remove),
    ):
        if gate:
            say(out, f"{question} {gate.summary}")
    for move in answer.moving[:_ROWS_SHOWN]:
        say(out, move.message, STYLES["info"])
    if answer.routes:
        out.print()
        grid = table("Routes", "Peer", "Round trip", "Waiting")
        for route in answer.routes:
            rtt = "?" if route.rtt_seconds is None else f"{route.rtt_seconds * 1000:.1f} ms"
            grid.add_row(printable(route.peer), rtt, size(route.pending_bytes))
        out.print(grid)
    _print_streams(answer.streams, out)
    _print_findings(answer.findings, out)


def print_account(answer: details.AccountAnswer, out: Console) -> None:
    say(out, f"Account {answer.account}: {account_summary(answer)}", "bold")
    for reason in answer.unknown:
        say(out, f"This may be incomplete: {reason}.", STYLES["unknown"])
    for label, fact in account_facts(answer):
        say(out, f"{label}: {fact}")
    _print_streams(answer.streams, out)
    _print_findings(answer.findings, out)


def _print_streams(streams: Sequence[details.ListedGroup], out: Console) -> None:
    if not streams:
        return
    out.print()
    grid = table(
        "Streams, the unhealthy and the large first", "Stream", "State", "Leader", "Messages", "Size", "Rate"
    )
    for stream in sorted(streams, key=lambda row: (row.state == "healthy", -(row.bytes or 0)))[:_ROWS_SHOWN]:
        state = f"{stream.state}, last seen {stream.last_seen}" if stream.last_seen else stream.state
        names = map(printable, (f"{stream.account}/{stream.stream}", state, stream.leader or "none"))
        grid.add_row(*names, _figure(stream.messages), _size(stream.bytes), _rate(stream.message_rate))
    out.print(grid)
    _print_rest(len(streams), out)


def _print_findings(findings: Sequence[details.CheckFinding], out: Console) -> None:
    out.print()
    for paragraph in paragraphs(causes_first(findings)[:_ROWS_SHOWN]):
        for finding, words in paragraph.lines:
            say(out, f"{finding.severity.upper()} {finding.check}: {words}", STYLES[finding.severity])
        if paragraph.shared:
            say(out, f"  {paragraph.shared}")
        if paragraph.remedy:
            say(out, f"  Fix: {paragraph.remedy}", "dim")
    _print_rest(len(findings), out)
    if not findings:
        say(out, "No finding names it.")


def _print_rest(rows: int, out: Console) -> None:
    if rows > _ROWS_SHOWN:
        say(out, f"... and {rows - _ROWS_SHOWN:,} more; see --json")


def _figure(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _size(number: int | None) -> str:
    return "?" if number is None else size(number)


def _rate(rate: float | None) -> str:
    return "?" if rate is None else per_second(rate)
