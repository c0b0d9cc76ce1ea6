"""One remedy for each cause, so that two checks that report the same copy cannot give opposite orders."""

from nats_balance.analysis.causes import CauseKind
from nats_balance.common.shell import runbook, shell_line
from nats_balance.model.snapshot import Asset

_ASK_FIRST = "Ask can-restart before you restart any server."
_FULL_NAME = "ACCOUNT/STREAM"
REPAIR = f"`nats-balance repair {_FULL_NAME}`"
"""`for_stream` puts in the name."""
DAMAGE_GUIDE = runbook("guide_damaged_replica")
STRAY = (
    "Remove nothing yet, because the stream may be in use. The servers disagree about what is assigned, and "
    f"{runbook('replica_diverged')} shows which one to mend."
)
RENEW = "Renew the account's JWT and push it to the servers."
"""For everything that follows from an expired account."""
REMEDIES: dict[CauseKind, str] = {
    "down": ("Bring the missing server back, with its disk. NATS does not replace a dead replica by itself."),
    "behind": f"Wait for the copy to catch up. If it does not grow, restart its server. {_ASK_FIRST}",
    "out_of_touch": (
        "Wait for the copy to find its leader. If it does not, restart its server, and if that does not "
        f"help, rebuild the copy with {REPAIR}. {_ASK_FIRST}"
    ),
    "stalled": (
        "The server is up. Free its disk or fix the error in its log, and restart it. If the copy stays "
        f"short, rebuild it with {REPAIR}. {_ASK_FIRST}"
    ),
    "not_running": (
        "The server's log says why, usually a storage limit below the stream's max_bytes, or an account "
        "without JetStream. Fix its config and restart it. Do not delete the stream: its messages are still "
        "on the disk. If the log names nothing, have the server fetch its assignments again: "
        f"{runbook('asset_not_running')} shows how."
    ),
    "expired": f"{RENEW} Then restart each server that does not run the account's streams.",
    "diverged": f"Rebuild that copy with {REPAIR}, which needs the account's login. {_ASK_FIRST}",
    "surplus": (
        "It may hold the only copy of some messages, so save its folder. Then choose the copy to keep, and "
        f"rebuild the others with {REPAIR}, adding --keep and its server. {_ASK_FIRST}"
    ),
    "only_copy": (
        "Keep that copy: the others are empty. Stop the stream's publishers, and rebuild the others from it "
        f"with {REPAIR}, adding --keep and its server."
    ),
    "may_keep_acked": (
        "Purge what every consumer has acknowledged, as "
        f"{runbook('replica_diverged')} shows. If the copies still differ then, rebuild that one."
    ),
    "sourced": (
        "A rebuild would not last. Let the stream's consumers catch up, which evens out the copies, and "
        "upgrade to NATS 2.14 or stop sourcing from it."
    ),
    "cut_off": f"The servers are up. Restore the route between them: {runbook('route_missing')}.",
    "uncounted_peer": (
        f"Rebuild the stream without a restart, which starts its Raft groups afresh: {DAMAGE_GUIDE}."
    ),
    "stale_peer": f"Make Raft forget that member, as {runbook('group_degraded')} shows. {_ASK_FIRST}",
    "in_repair": f"If no repair is running, run {REPAIR} again, which finishes it.",
    "dropped": "Add a server that fits the stream's placement, or lower its number of replicas.",
}


def for_stream(advice: str, asset: Asset) -> str:
    """Put the name of the asset's stream into our commands."""
    name = f"{asset.domain}/{asset.parent}" if asset.domain else str(asset.parent)
    return advice.replace(_FULL_NAME, shell_line(name))
