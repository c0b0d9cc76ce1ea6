"""The answer of `can-remove`, as JSON and as text."""

from rich.console import Console

from nats_balance.analysis.removal import RemovalVerdict
from nats_balance.common.shell import command, runbook
from nats_balance.common.text import count, listing
from nats_balance.planner.move_plan import placement_tag_reminder
from nats_balance.report.answer_parts import ANSWER_STYLES, Moment, in_doubt, print_doubts, print_moment
from nats_balance.report.answers import RemovalAnswer
from nats_balance.report.model import GroupRow, names_of
from nats_balance.report.terminal import STYLES, say

_META_BLOCKS = "No: without {}, the meta group would lack a quorum of healthy members."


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
    say(out, removal_summary(verdict), ANSWER_STYLES[verdict.safe])
    for line in _further_objections(verdict):
        say(out, line, STYLES["critical"])
    for step in _steps(verdict):
        say(out, step)
    print_doubts(verdict.doubts, out)
    for note in _notes(verdict):
        say(out, note, STYLES["warning"])


def removal_summary(verdict: RemovalVerdict) -> str:
    name = verdict.server.name
    if verdict.safe:
        return f"Yes: {name} holds no replica, and can be removed."
    if verdict.holds:
        streams = dict.fromkeys(asset.parent for asset in verdict.holds)
        replicas = count(len(verdict.holds), "replica")
        return f"No: {name} holds {replicas}, counting consumers. They belong to {listing(streams, 20)}."
    return _META_BLOCKS.format(name) if verdict.meta_blocks else f"Cannot tell whether {name} can be removed."


def removal_details(verdict: RemovalVerdict) -> list[str]:
    return [*_further_objections(verdict), *_steps(verdict), *map(in_doubt, verdict.doubts), *_notes(verdict)]


def _further_objections(verdict: RemovalVerdict) -> list[str]:
    lines = []
    if verdict.destroyed:
        lines.append(
            f"Removing it would destroy {listing(verdict.destroyed, 20)}, which no other server holds."
        )
    if verdict.meta_blocks and verdict.holds:
        lines.append(_META_BLOCKS.format(verdict.server.name))
    return lines


def _steps(verdict: RemovalVerdict) -> list[str]:
    name, steps = verdict.server.name, []
    evacuate = command("apply", "--evacuate", name)
    if verdict.holds and verdict.is_down:
        steps.append(
            "It is down, so nothing can be moved off it. Bring it back with its disk, or if that is gone, "
            f"follow {runbook('guide_replace_server')}."
        )
    elif verdict.unsupported:
        steps.append(
            f"It is too old to run {listing(verdict.unsupported)}. Run the newer version again, and then "
            f"empty it with {evacuate}."
        )
    elif verdict.holds:
        steps.append(f"Empty it first, with {evacuate}.")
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
