"""A plan as commands for the `nats` CLI."""

import json
from collections.abc import Iterator
from itertools import groupby

from nats_balance.common.shell import shell_line
from nats_balance.common.text import printable, size
from nats_balance.planner.plan import Plan, StepDown
from nats_balance.planner.safe_moves import StreamMove

_MOVE_HAZARDS = (
    "The server may pick a destination that is down, so move only while every server is up.",
    "It can drop the old replica before the new one is filled, so wait until `nats-balance stream`",
    "shows every replica healthy. With no room in this cluster, it may move the stream to another.",
    "`nats-balance apply` with --move-streams or --evacuate guards against all three.",
)


def plan_commands(plan: Plan) -> Iterator[str]:
    """Lines of a shell script.

    Step-down subjects carry no account, so each block needs its own credentials.
    """
    yield from map(_comment, plan.notes)
    for (domain, account), moves in groupby(sorted([*plan.meta_moves, *plan.moves], key=_owner), key=_owner):
        who = f"account {account}" if account else "the system account"
        yield ""
        yield _comment(f"With the credentials of {who}{f', in domain {domain}' if domain else ''}:")
        yield from (_step_down(move, plan.can_choose_leaders) for move in moves)
    if plan.stream_moves:
        yield ""
        yield _comment(
            "Stream moves copy data, so they are commented out. Run them "
            "one at a time, with the system account:"
        )
        yield from map(_comment, _MOVE_HAZARDS)
        for move in plan.stream_moves:
            caveat = "" if move.is_steered else ", which no tag singles out, so the server may pick another"
            yield _comment(f"{size(move.group.bytes)} to {move.destination}{caveat}")
            yield _comment(
                f"  Not yet for {move.group.asset}: {move.hold}. `apply` sees to that."
                if move.hold
                else f"  {_stream_move(move)}"
            )


def _owner(move: StepDown) -> tuple[str, str]:
    return move.group.asset.domain, move.group.asset.account


def _step_down(move: StepDown, can_choose: bool) -> str:
    asset = move.group.asset
    if not asset.stream:
        host = [f"--host={move.target}"] if can_choose else []
        return shell_line("nats", "server", "cluster", "step-down", "-f", *host)
    flags = []
    if asset.domain:
        flags.append(f"--js-domain={asset.domain}")
    if can_choose:
        flags.append(f"--preferred={move.target}")
    names = [name for name in (asset.stream, asset.consumer) if name]
    # A name may start with a dash, or with the @ that makes the CLI read a file.
    separator = ["--"] if any(name.startswith(("-", "@")) for name in names) else []
    return shell_line("nats", asset.kind, "cluster", "step-down", "-f", *flags, *separator, *names)


def _stream_move(move: StreamMove) -> str:
    asset = move.group.asset
    body: dict[str, object] = {"server": move.source, "cluster": move.group.cluster}
    if move.tags:
        body["tags"] = move.tags
    return shell_line(
        "nats", "request", f"$JS.API.ACCOUNT.STREAM.MOVE.{asset.account}.{asset.stream}", json.dumps(body)
    )


def _comment(text: str) -> str:
    return f"# {printable(text)}"
