"""The answer of `can-remove`, as JSON and as text."""

from rich.console import Console

from nats_balance.analysis.removal import RemovalVerdict
from nats_balance.common.text import count, listing
from nats_balance.planner.move_plan import placement_tag_reminder
from nats_balance.report.answer_parts import Moment, print_doubts, print_moment
from nats_balance.report.answers import RemovalAnswer
from nats_balance.report.commands import shell_line
from nats_balance.report.model import GroupRow, names_of
from nats_balance.report.terminal import STYLES, say


def removal_json(verdict: RemovalVerdict, moment: Moment) -> RemovalAnswer:
    return RemovalAnswer(
        server=verdict.server.name,
        can_remove=verdict.safe,
        meta_blocks=verdict.meta_blocks,
        holds=[GroupRow(*names_of(asset)) for asset in verdict.holds],
        unknown=verdict.doubts,
        notes=_notes(verdict),
        destroyed=[GroupRow(*names_of(asset)) for asset in verdict.destroyed],
        steps=_steps(verdict),
        taken_at=moment.taken_at,
        saved=moment.saved,
    )


def print_removal(verdict: RemovalVerdict, moment: Moment, out: Console) -> None:
    print_moment(moment, out)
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
    if verdict.destroyed:
        lost = listing(verdict.destroyed, 20)
        say(out, f"Removing it would destroy {lost}, which no other server holds.", STYLES["critical"])
    if verdict.meta_blocks:
        say(
            out,
            f"No: without {name}, the meta group would lack a quorum of healthy members.",
            STYLES["critical"],
        )
    for step in _steps(verdict):
        say(out, step)
    print_doubts(verdict.doubts, out)
    for note in _notes(verdict):
        say(out, note, STYLES["warning"])


def _steps(verdict: RemovalVerdict) -> list[str]:
    name, steps = verdict.server.name, []
    evacuate = shell_line("nats-balance", "apply", "--evacuate", name)
    if verdict.holds and verdict.is_down:
        steps.append(
            "It is down, so nothing can be moved off it. Bring it back with its disk, or if that is gone, "
            "follow docs/runbooks/guide_replace_server.md."
        )
    elif verdict.unsupported:
        steps.append(
            f"It is too old to run {listing(verdict.unsupported)}. Run the newer version again, and then "
            f"empty it with `{evacuate}`."
        )
    elif verdict.holds:
        steps.append(f"Empty it first, with `{evacuate}`.")
    if verdict.meta_blocks:
        steps.append(
            "Bring back the other meta peers first, or add a server. `nats-balance check` names them."
        )
    return steps


def _notes(verdict: RemovalVerdict) -> list[str]:
    if not verdict.safe or verdict.meta_size_after is None:
        return verdict.notices
    notes = [*verdict.notices, placement_tag_reminder(verdict.server)]
    if verdict.leads_meta:
        notes.append("It leads the meta group, so stopping it causes an election.")
    if verdict.meta_size_after < 3:
        notes.append(f"The meta group will have {verdict.meta_size_after} members, and cannot lose one more.")
    return list(filter(None, notes))
