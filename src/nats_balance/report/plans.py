"""A plan, as JSON and as text."""

from itertools import groupby

from rich.console import Console

from nats_balance.common.text import count, listing, per_second, printable, size
from nats_balance.model.snapshot import ASSET_KINDS, STORAGES
from nats_balance.planner.by_load import Outcome
from nats_balance.planner.move_plan import HeldCopy, MovePlan
from nats_balance.planner.plan import ClusterLoad, Plan, StepDown
from nats_balance.planner.safe_moves import StreamMove
from nats_balance.report.answers import (
    BusiestRow,
    HeldRow,
    HoldingRow,
    LoadRow,
    MoveRow,
    PlanAnswer,
    ShiftRow,
    StreamMoveRow,
)
from nats_balance.report.model import GroupRow, names_of
from nats_balance.report.terminal import say, table
from nats_balance.report.wording import cluster_title

_MOVES_SHOWN = 40
_OUTCOMES: dict[Outcome, str] = {
    "quiet": "The busiest server is under checks.load_imbalance.min_rate, so nothing moves for its load.",
    "near the best": "The gain is too small to tell from chance, so no busy group moves.",
    "spread": "",
    "spread with uneven counts": (
        "There are too few idle groups to keep the counts even as well, so a plain `apply` would undo this."
    ),
}


def plan_json(plan: Plan) -> PlanAnswer:
    def row(move: StepDown) -> MoveRow:
        return MoveRow(*names_of(move.group.asset), move.group.leader, move.target)

    return PlanAnswer(
        moves=[row(move) for move in plan.moves],
        meta_moves=[row(move) for move in plan.meta_moves],
        can_choose_leaders=plan.can_choose_leaders,
        servers=[
            LoadRow(
                load.server.name,
                load.server.domain,
                load.server.cluster,
                load.before,
                load.after,
                load.rate_before,
                load.rate_after,
            )
            for load in plan.loads
        ],
        stream_moves=[
            StreamMoveRow(
                *names_of(move.group.asset),
                move.source,
                move.destination,
                move.group.bytes,
                move.is_steered,
                list(move.candidates),
                list(move.tags),
            )
            for move in plan.stream_moves
            if not move.hold
        ],
        held_back=[*_waiting_rows(plan.stream_moves), *map(_held_row, plan.data.held if plan.data else ())],
        notes=plan.notes,
        holdings=[
            ShiftRow(
                shift.server.name,
                shift.server.domain,
                shift.server.cluster,
                HoldingRow(shift.before.streams, shift.before.used),
                HoldingRow(shift.after.streams, shift.after.used),
            )
            for shift in (plan.data.shifts if plan.data else ())
        ],
        bytes_to_copy=sum(move.group.bytes for move in plan.stream_moves),
        busiest=[
            BusiestRow(
                load.domain,
                load.cluster,
                load.before,
                load.after,
                load.best,
                load.mean,
                GroupRow(*names_of(load.limit)) if load.limit else None,
            )
            for load in plan.busiest
        ],
    )


def _waiting_rows(moves: list[StreamMove]) -> list[HeldRow]:
    return [
        HeldRow(*names_of(move.group.asset), move.source, move.destination, hold.reason, hold.until)
        for move in moves
        if (hold := move.hold)
    ]


def _held_row(copy: HeldCopy) -> HeldRow:
    return HeldRow(*names_of(copy.group.asset), copy.source, None, copy.hold.reason, copy.hold.until)


def describe(move: StepDown) -> str:
    asset = move.group.asset
    return f"{f'{asset.kind} {asset}' if asset.stream else asset}: {move.group.leader} -> {move.target}"


def print_leader_moves(plan: Plan, out: Console) -> None:
    for (domain, cluster), loads in groupby(
        plan.loads, key=lambda load: (load.server.domain, load.server.cluster)
    ):
        grid = table(cluster_title(domain, cluster, ()), "Server", "Stream leaders", "Consumer leaders")
        if plan.busiest:
            grid.add_column("Messages led")
        for load in loads:
            cells = [f"{load.before[kind]:,} -> {load.after[kind]:,}" for kind in ASSET_KINDS]
            if load.rate_before is not None and load.rate_after is not None:
                cells.append(f"{per_second(load.rate_before)} -> {per_second(load.rate_after)}")
            grid.add_row(printable(load.server.name), *cells)
        out.print(grid)
        for busiest in plan.busiest:
            if (busiest.domain, busiest.cluster) == (domain, cluster):
                say(out, _about_the_busiest(busiest))
        out.print()
    moves = [*plan.meta_moves, *plan.moves]
    if moves:
        say(out, f"{count(len(moves), 'step-down')}:", "bold")
    elif plan.busiest:
        say(out, "No step-down is worth making: nothing to do.", "bold")
    else:
        say(out, "Leaders are as even as the placement allows: nothing to do.", "bold")
    for move in moves[:_MOVES_SHOWN]:
        say(out, f"  {describe(move)}")
    if len(moves) > _MOVES_SHOWN:
        say(out, f"  ... and {len(moves) - _MOVES_SHOWN:,} more; see `plan --json`")


def _about_the_busiest(load: ClusterLoad) -> str:
    words = [
        f"The busiest server leads {per_second(load.before)}, and will lead {per_second(load.after)}. "
        f"The best spread found would bring that to {per_second(load.best)}, and the mean is "
        f"{per_second(load.mean)}.",
        _OUTCOMES[load.outcome],
    ]
    if load.limit:
        words.append(f"The {load.limit.kind} {load.limit} alone sets that limit, wherever it is led.")
    return " ".join(filter(None, words))


def print_move_plan(plan: MovePlan, out: Console) -> None:
    for (domain, cluster), shifts in groupby(
        plan.shifts, key=lambda shift: (shift.server.domain, shift.server.cluster)
    ):
        grid = table(cluster_title(domain, cluster, ()), "Server", "Stream replicas", "File", "Memory")
        for shift in shifts:
            grid.add_row(
                printable(shift.server.name),
                f"{shift.before.streams:,} -> {shift.after.streams:,}",
                *(
                    f"{size(shift.before.used[storage])} -> {size(max(0, shift.after.used[storage]))}"
                    for storage in STORAGES
                ),
            )
        out.print(grid)
        out.print()
    if not plan.moves:
        say(out, "No stream can move now." if plan.held else "No stream needs to move.", "bold")
        return
    say(out, f"{count(len(plan.moves), 'stream move')}, copying {size(plan.bytes)}:", "bold")
    _print_stream_moves(plan.moves[:_MOVES_SHOWN], out)
    if len(plan.moves) > _MOVES_SHOWN:
        say(out, f"  ... and {len(plan.moves) - _MOVES_SHOWN:,} more; see `plan --json`")


def print_plan(plan: Plan, out: Console) -> None:
    if plan.data:
        print_move_plan(plan.data, out)
        out.print()
    if plan.data and plan.data.moves:
        say(out, "`nats-balance apply` with the same flags makes them, and then plans the leaders.", "dim")
    else:
        print_leader_moves(plan, out)
        if plan.moves or plan.meta_moves:
            say(
                out, "`nats-balance apply` with the same flags makes them, and --commands prints them.", "dim"
            )
        _print_advice(plan.stream_moves, out)
    if plan.notes:
        out.print()
    for note in plan.notes:
        say(out, note, "yellow")


def _print_advice(moves: list[StreamMove], out: Console) -> None:
    if moves:
        out.print()
        total = size(sum(move.group.bytes for move in moves))
        say(out, f"Advice: {count(len(moves), 'stream move')}, copying {total}.", "bold")
        say(out, "`apply` moves data only with --move-streams.", "dim")
        _print_stream_moves(moves, out)


def _print_stream_moves(moves: list[StreamMove], out: Console) -> None:
    for move in moves:
        if not move.is_steered:
            how = f"predicted: the server picks among {listing(move.candidates)}"
        elif move.tags:
            how = f"steered with {', '.join(move.tags)}"
        else:
            how = "the only candidate"
        way = f"{move.source} -> {move.destination}"
        say(out, f"  stream {move.group.asset}: {way}, {size(move.group.bytes)} ({how})")
        if move.hold:
            say(out, f"    Not yet: {move.hold}. `apply` sees to that.", "yellow")
