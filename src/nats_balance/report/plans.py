"""A plan, as JSON and as text."""

from itertools import groupby

from rich.console import Console

from nats_balance.planner.plan import Move, Plan
from nats_balance.report.outages import asset_json
from nats_balance.report.terminal import say, table
from nats_balance.report.wording import cluster_title
from nats_balance.snapshot import ASSET_KINDS
from nats_balance.text import count, printable, size

_MOVES_SHOWN = 40


def plan_json(plan: Plan) -> dict[str, object]:
    def move_json(move: Move) -> dict[str, object]:
        return {**asset_json(move.group.asset), "from": move.group.leader, "to": move.target}

    return {
        "moves": [move_json(move) for move in plan.moves],
        "meta_moves": [move_json(move) for move in plan.meta_moves],
        "can_choose_leaders": plan.can_choose_leaders,
        "servers": [
            {
                "name": load.server.name,
                "domain": load.server.domain,
                "cluster": load.server.cluster,
                "before": load.before,
                "after": load.after,
            }
            for load in plan.loads
        ],
        "stream_moves": [
            {**asset_json(m.group.asset), "from": m.source, "to": m.destination, "bytes": m.group.bytes}
            for m in plan.stream_moves
        ],
        "notes": plan.notes,
    }


def describe(move: Move) -> str:
    asset = move.group.asset
    return f"{f'{asset.kind} {asset}' if asset.stream else asset}: {move.group.leader} -> {move.target}"


def print_leader_moves(plan: Plan, out: Console) -> None:
    for (domain, cluster), loads in groupby(
        plan.loads, key=lambda load: (load.server.domain, load.server.cluster)
    ):
        grid = table(cluster_title(domain, cluster, ()), "Server", "Stream leaders", "Consumer leaders")
        for load in loads:
            grid.add_row(
                printable(load.server.name),
                *(f"{load.before[kind]:,} -> {load.after[kind]:,}" for kind in ASSET_KINDS),
            )
        out.print(grid)
        out.print()
    moves = [*plan.meta_moves, *plan.moves]
    say(
        out,
        f"{count(len(moves), 'step-down')}:"
        if moves
        else "Leaders are as even as the placement allows: nothing to do.",
        "bold",
    )
    for move in moves[:_MOVES_SHOWN]:
        say(out, f"  {describe(move)}")
    if len(moves) > _MOVES_SHOWN:
        say(out, f"  ... and {len(moves) - _MOVES_SHOWN:,} more; see `plan --json`")


def print_plan(plan: Plan, out: Console) -> None:
    print_leader_moves(plan, out)
    if plan.moves or plan.meta_moves:
        say(out, "`nats-balance apply` makes them; `plan --commands` prints them for the nats CLI.", "dim")
    if plan.stream_moves:
        out.print()
        total = size(sum(move.group.bytes for move in plan.stream_moves))
        say(
            out,
            (
                f"Advice: {count(len(plan.stream_moves), 'stream move')}, copying {total}. "
                "`apply` never makes these; see `plan --commands`."
            ),
            "bold",
        )
        for move in plan.stream_moves:
            say(
                out,
                f"  stream {move.group.asset}: {move.source} -> {move.destination}, {size(move.group.bytes)}",
            )
    if plan.notes:
        out.print()
    for note in plan.notes:
        say(out, note, "yellow")
