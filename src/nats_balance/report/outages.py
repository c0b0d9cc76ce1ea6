"""The answers of `what-if` and `can-restart`, as JSON and as text."""

from collections.abc import Sequence

from rich.console import Console

from nats_balance.planner.what_if import Prediction, RestartVerdict
from nats_balance.report.terminal import STYLES, say
from nats_balance.snapshot import Asset, Group
from nats_balance.text import count, listing

_GROUPS_SHOWN = 20


def asset_json(asset: Asset) -> dict[str, str | None]:
    return {
        "kind": asset.kind,
        "domain": asset.domain,
        "account": asset.account,
        "stream": asset.stream,
        "consumer": asset.consumer or None,
    }


def prediction_json(prediction: Prediction) -> dict[str, object]:
    return {
        "lost_servers": [server.name for server in prediction.lost],
        "meta_has_quorum": prediction.meta_has_quorum,
        "groups_without_quorum": [asset_json(group.asset) for group in prediction.without_quorum],
        "unreplicated_lost": [asset_json(group.asset) for group in prediction.unreplicated],
        "unknown": prediction.doubts,
    }


def restart_json(verdict: RestartVerdict) -> dict[str, object]:
    return {
        "server": verdict.server.name,
        "can_restart": verdict.safe,
        "meta_blocks": verdict.meta_blocks,
        "blocking": [asset_json(group.asset) for group in verdict.blocking],
        "interrupted": [asset_json(group.asset) for group in verdict.interrupted],
        "unknown": verdict.doubts,
    }


def print_prediction(prediction: Prediction, out: Console) -> None:
    say(out, f"Without {listing((server.name for server in prediction.lost), 20)}:", "bold")
    if prediction.meta_has_quorum is False:
        say(
            out,
            "The meta group loses its quorum: nothing can be created, changed or deleted.",
            STYLES["critical"],
        )
    _print_groups("would have no quorum", prediction.without_quorum, STYLES["critical"], out)
    _print_groups("would go away, being R1", prediction.unreplicated, STYLES["warning"], out)
    _print_doubts(prediction.doubts, out)
    if (
        prediction.stops_something
        and prediction.meta_has_quorum
        and any(server.cluster for server in prediction.lost)
    ):
        say(out, "The meta group keeps its quorum.")
    if not prediction.stops_something and not prediction.doubts:
        say(out, "Nothing stops: every group keeps a quorum of healthy members.", STYLES["ok"])


def restart_summary(verdict: RestartVerdict) -> str:
    name = verdict.server.name
    if verdict.safe:
        return f"Yes: {name} can restart."
    if verdict.safe is None:
        return f"Cannot tell whether {name} can restart."
    blockers = (["the meta group"] if verdict.meta_blocks else []) + (
        [count(len(verdict.blocking), "group")] if verdict.blocking else []
    )
    return f"No: without {name}, {' and '.join(blockers)} would lack a quorum of healthy members."


def print_restart(verdict: RestartVerdict, out: Console) -> None:
    say(out, restart_summary(verdict), STYLES[{True: "ok", False: "critical", None: "unknown"}[verdict.safe]])
    _print_groups("would block", verdict.blocking, "", out)
    _print_groups(
        "would pause, being R1 or R2, which does not block", verdict.interrupted, STYLES["warning"], out
    )
    _print_doubts(verdict.doubts, out)


def _print_groups(fate: str, groups: Sequence[Group], style: str, out: Console) -> None:
    if not groups:
        return
    say(out, f"{count(len(groups), 'group')} {fate}:", style)
    for group in sorted(groups, key=lambda group: group.asset.kind != "stream")[:_GROUPS_SHOWN]:
        members = [
            replica.server
            + (
                f" ({replica.contact})"
                if replica.contact in ("silent", "offline")
                else f" ({replica.lag:,} behind)"
                if replica.lag and not replica.current
                else ""
            )
            for replica in group.replicas
        ]
        say(out, f"  {group.asset.kind} {group.asset} on {', '.join(members)}")
    if len(groups) > _GROUPS_SHOWN:
        say(out, f"  ... and {len(groups) - _GROUPS_SHOWN:,} more; see --json")


def _print_doubts(doubts: Sequence[str], out: Console) -> None:
    for doubt in doubts:
        say(out, f"Cannot tell everything: {doubt}.", STYLES["unknown"])
