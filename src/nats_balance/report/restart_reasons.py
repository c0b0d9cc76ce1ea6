"""Each obstacle to a restart in words: the reason, and a step that can be taken now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nats_balance.analysis.causes import Cause, CauseKind
from nats_balance.analysis.old_mirrors import TURN_OFF
from nats_balance.analysis.restart import Obstacle, Risk
from nats_balance.checks.remedies import DAMAGE_GUIDE, RENEW, REPAIR, STRAY, for_stream
from nats_balance.common.shell import command, runbook, shell_line
from nats_balance.model.snapshot import Group, Server

_BY_HAND = f"If that refuses, see {DAMAGE_GUIDE}."
_MORE_REPLICAS = (
    "As its owner, give it more replicas for the restart, with `nats stream edit STREAM --replicas 3`."
)
_WAIT_THEN_RESTART = "Ask again with --wait 10m. If it stays so, restart {other} first."
_ASSIGNMENTS_GUIDE = runbook("asset_not_running")
_WITHOUT_THE_EMPTY_COPY = (
    "Stop {other} first, if can-restart agrees, or its empty copy could win the election. "
    f"{_MORE_REPLICAS} That works even if the request times out. "
    "Start {other} again once the stream has a leader."
)
_RISKS: dict[Risk, str] = {
    "no_quorum": "there would be no quorum of healthy members",
    "incomplete_leader": "a copy that lacks messages could come to lead",
    "in_memory": "the only complete copy is in the memory of {server}, and every message would be lost",
    "upgrade": "these R2 memory streams may elect no leader if {server} comes back as NATS 2.12 or later",
    "old_follower": "it could crash once a newer server takes over these mirrors",
    "expired": "the account has expired, so {server} would not load these streams again",
    "stray": "{server} holds messages in a copy that is not assigned to it, and may delete that",
}
_CAUSES: dict[CauseKind, tuple[str, str]] = {
    "down": ("{other} is not up", "Bring {other} back under its own name and with its disk, and ask again."),
    "behind": (
        "The copy on {other} is still catching up",
        "Ask again with --wait 10m. If that copy does not grow, restart {other} first.",
    ),
    "out_of_touch": (
        "The copy on {other} is out of touch with its leader",
        f"{_WAIT_THEN_RESTART} If that does not help, rebuild the copy with {REPAIR}. {_BY_HAND}",
    ),
    "stalled": (
        "The copy on {other} has stalled",
        "Free the disk of {other} or fix the error in its log, and restart it first. If that gets a no too, "
        f"or the copy stays short, rebuild the copy with {REPAIR}. {_BY_HAND}",
    ),
    "not_running": (
        "{other} does not run its copy",
        "Fix what the log of {other} names, usually a storage limit or an account's settings, and restart "
        "it first. If the log names nothing, have it fetch its assignments again, from a meta leader that "
        f"runs the stream: {_ASSIGNMENTS_GUIDE}.",
    ),
    "expired": ("{other} does not run its copy, because the account has expired", RENEW),
    "diverged": ("The copy on {other} is damaged", f"Rebuild that copy first, with {REPAIR}. {_BY_HAND}"),
    "surplus": (
        "The copy on {other} holds messages that the others do not",
        "Save that copy's folder, which may be all that has them. Then rebuild it from the others, with "
        f"{REPAIR}, adding --keep and the server of a copy to keep. {_BY_HAND}",
    ),
    "only_copy": (
        "Only the copy on {other} has the stream's messages",
        "Stop the stream's publishers. Rebuild the others from the copy on {other}, with "
        f"{REPAIR}, adding --keep {{other}}. {_BY_HAND}",
    ),
    "may_keep_acked": (
        "The copy on {other} differs, perhaps only in messages that every consumer has acknowledged",
        "Remove those as the stream's owner, which loses nothing, and ask again: `{purge}`.",
    ),
    "sourced": (
        "The copy on {other} differs, because {follower} sources from this interest stream before NATS 2.14",
        "Let the stream's consumers catch up, which evens out the copies, and ask again. A rebuild would not "
        "last.",
    ),
    "cut_off": ("{other} cannot reach every other member", "Restore the routes of {other}, and ask again."),
    "stale_peer": (
        "Raft still counts a member that has left",
        f"Make it forget that member, by rebuilding the stream without a restart: {DAMAGE_GUIDE}.",
    ),
    "uncounted_peer": (
        "Raft has left a member out, and ignores its votes",
        f"Make it count every member, by rebuilding the stream without a restart: {DAMAGE_GUIDE}.",
    ),
    "old_peer": (
        "{other} runs a version before NATS 2.12",
        f"{_MORE_REPLICAS} If this server is to come back on an older version, say so with --to-version.",
    ),
    "new_peer": (
        "The copy on {other} is empty since its upgrade, and the two versions cannot elect a leader",
        _WITHOUT_THE_EMPTY_COPY,
    ),
    "empty_peer": (
        "The copy on {other} is empty, and Raft waits for the vote of a member that has left",
        _WITHOUT_THE_EMPTY_COPY,
    ),
    "unwell": (
        "{other} has stalled in other groups and cannot hand a stream over",
        "Do not scale or move it now, because its new copies could start empty. Ask again with --wait 10m. "
        "If it stays so, stop its publishers, let its consumers read it to the end, and empty it with "
        "`nats stream purge STREAM`.",
    ),
    "crashes": (
        "{other} runs a version before NATS 2.14",
        "Upgrade {other} first. If that gets a no too, restart the upgraded servers with {turn_off} in their "
        "config, and keep that until all are upgraded.",
    ),
    "in_repair": (
        "A repair has lowered its number of replicas",
        f"Wait until that ends. If no repair is running, finish it with {REPAIR}.",
    ),
    "dropped": (
        "It has too few members",
        "Add a server that fits its placement, or lower the stream's number of replicas.",
    ),
}
_FIXED_BY_SCALING: set[CauseKind] = {
    "stalled",
    "diverged",
    "surplus",
    "only_copy",
    "stale_peer",
    "uncounted_peer",
    "old_peer",
    "new_peer",
    "empty_peer",
    "dropped",
    "in_repair",
}
"""A rebuild counts, because the guide scales the stream down and up again."""
_NO_YES_FOR_META = (
    "If {other} gets a no as well, the meta group is short of a quorum already, and only restarting them one "
    "at a time helps."
)


class Reason(NamedTuple):
    obstacle: Obstacle
    reason: str
    step: str
    groups: list[Group]

    @property
    def may_scale(self) -> bool:
        """Whether its step can change a stream's number of replicas."""
        risk, cause = self.obstacle
        if not any(group.asset.stream for group in self.groups):
            return False
        return cause.kind in _FIXED_BY_SCALING if cause else risk == "in_memory"


def reasons_for(obstacles: Mapping[Obstacle, Sequence[Group]], server: Server) -> list[Reason]:
    """Put the obstacles into words, and join those that read alike."""
    first: dict[tuple[str, str], Obstacle] = {}
    groups = defaultdict(list)
    for obstacle, own in obstacles.items():
        for group in own:
            words = _reason(obstacle, server), _step(obstacle, group, server)
            first.setdefault(words, obstacle)
            groups[words].append(group)
    # The step's commands name the first stream, as an example for any others.
    return [
        Reason(obstacle, reason, for_stream(step, groups[reason, step][0].asset), groups[reason, step])
        for (reason, step), obstacle in first.items()
    ]


def _reason(obstacle: Obstacle, server: Server) -> str:
    risk = _RISKS[obstacle.risk].format(server=server.name)
    if (
        obstacle.risk == "incomplete_leader"
        and obstacle.cause
        and obstacle.cause.kind in ("surplus", "only_copy")
    ):
        risk = "a change of leader could lose those messages, or bring back ones that were removed"
    if obstacle.cause is None:
        return f"{risk[0].upper()}{risk[1:]}" if not risk.startswith(server.name) else risk
    cause = obstacle.cause
    follower = cause.fault.sourced_by if cause.fault else ""
    return f"{_CAUSES[cause.kind][0].format(other=cause.server, follower=follower)}, so {risk}"


def _step(obstacle: Obstacle, group: Group, server: Server) -> str:
    if obstacle.cause:
        return _step_for(obstacle.cause, group)
    if obstacle.risk == "expired":
        return RENEW
    if obstacle.risk == "stray":
        return STRAY
    if not server.cluster:
        return "Stop its publishers, and let its consumers read it to the end. Then purge it."
    evacuate = command("apply", "--evacuate", server.name)
    return f"{_MORE_REPLICAS} Or move everything off this server, with {evacuate}."


def _step_for(cause: Cause, group: Group) -> str:
    purge = ""
    if cause.fault and cause.fault.acked_up_to:
        flag = f"--seq={cause.fault.acked_up_to + 1}"
        purge = shell_line("nats", "stream", "purge", flag, "--", group.asset.stream)
    step = _CAUSES[cause.kind][1]
    if not group.asset.stream and cause.kind == "stalled":
        step = f"Free the disk of {{other}}, and restart it first. {_NO_YES_FOR_META}"
    elif not group.asset.stream and cause.kind == "out_of_touch":
        fetch = f"have it fetch its assignments again: {_ASSIGNMENTS_GUIDE}"
        step = f"{_WAIT_THEN_RESTART} If that does not help, {fetch}."
    elif group.asset.stream and cause.kind == "stale_peer" and group.size == 2:
        step = f"{_MORE_REPLICAS} To return to two afterwards, set 1 first, which starts a new Raft group."
    elif not group.asset.stream and cause.kind == "dropped":
        step = "Bring back the members that are missing, or add servers: fewer than three can spare none."
    return step.format(other=cause.server, purge=purge, turn_off=TURN_OFF)
