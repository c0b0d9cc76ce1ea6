"""The answer of `can-remove`, as JSON and as text."""

from rich.console import Console

from nats_balance.analysis.removal import RemovalVerdict
from nats_balance.common.text import count, listing
from nats_balance.planner.move_plan import placement_tag_reminder
from nats_balance.report.answers import GroupRow, RemovalAnswer, names_of
from nats_balance.report.outages import print_doubts
from nats_balance.report.terminal import STYLES, say


def removal_json(verdict: RemovalVerdict) -> RemovalAnswer:
    return RemovalAnswer(
        server=verdict.server.name,
        can_remove=verdict.safe,
        meta_blocks=verdict.meta_blocks,
        holds=[GroupRow(*names_of(asset)) for asset in verdict.holds],
        unknown=verdict.doubts,
        notes=_notes(verdict),
    )


def print_removal(verdict: RemovalVerdict, out: Console) -> None:
    name = verdict.server.name
    if verdict.safe:
        say(out, f"Yes: {name} holds no replica, and can be removed.", STYLES["ok"])
    elif verdict.safe is None:
        say(out, f"Cannot tell whether {name} can be removed.", STYLES["unknown"])
    if verdict.holds:
        streams = list(dict.fromkeys(asset.parent for asset in verdict.holds))
        say(
            out,
            f"No: {name} holds {count(len(verdict.holds), 'replica')}, of {listing(streams, 20)}.",
            STYLES["critical"],
        )
        say(out, f"Empty it first, with `nats-balance apply --evacuate {name}`.")
    if verdict.meta_blocks:
        say(
            out,
            f"No: without {name}, the meta group would lack a quorum of healthy members.",
            STYLES["critical"],
        )
    print_doubts(verdict.doubts, out)
    for note in _notes(verdict):
        say(out, note, STYLES["warning"])


def _notes(verdict: RemovalVerdict) -> list[str]:
    if not verdict.safe or verdict.meta_size_after is None:
        return []
    notes = [placement_tag_reminder(verdict.server)]
    if verdict.leads_meta:
        notes.append("It leads the meta group, so stopping it causes an election.")
    if verdict.meta_size_after < 3:
        notes.append(f"The meta group will have {verdict.meta_size_after} members, and cannot lose one more.")
    return list(filter(None, notes))
