"""One remedy for each cause, so that two checks that report the same copy cannot give opposite orders."""

from nats_balance.analysis.causes import CauseKind

_ASK_FIRST = "Restart no server unless `nats-balance can-restart` agrees."
REPAIR = "`nats-balance repair ACCOUNT/STREAM`"
RENEW = "Renew the account's JWT and push it to the servers."
"""For everything that follows from an expired account."""
REMEDIES: dict[CauseKind, str] = {
    "down": (
        "Bring the missing server back; NATS does not replace a dead replica. "
        "`nats-balance what-if` shows what one more loss would stop."
    ),
    "behind": f"Wait for the copy to catch up. If it does not grow, restart its server. {_ASK_FIRST}",
    "out_of_touch": (
        "Wait for the copy to find its leader. If it does not, restart its server, and if that does not "
        f"help, rebuild the copy. {_ASK_FIRST}"
    ),
    "stalled": (
        "The server is up. Free its disk or fix the error in its log, and restart it. If the copy stays "
        f"short, rebuild it. {_ASK_FIRST}"
    ),
    "not_running": (
        "The server's log says why, usually a storage limit below the stream's max_bytes, or an account "
        "without JetStream. Fix its config and restart it. Do not delete the stream: its messages are still "
        "on the disk. If the log names nothing, have the server fetch its assignments again, as the runbook "
        "shows."
    ),
    "expired": f"{RENEW} Then restart each server that does not run the account's streams.",
    "diverged": f"Rebuild that copy with {REPAIR}. {_ASK_FIRST}",
    "surplus": (
        "It may hold the only copy of some messages, so save its folder. Then choose the copy to keep, and "
        f"rebuild the others with {REPAIR} and --keep. {_ASK_FIRST}"
    ),
    "only_copy": (
        "Keep that copy: the others are empty. Stop the stream's publishers, and rebuild the others from it "
        f"with {REPAIR} and --keep."
    ),
    "may_keep_acked": (
        "Purge what every consumer has acknowledged, with the command that `nats-balance can-restart` gives. "
        "If the copies still differ then, rebuild that one."
    ),
    "sourced": (
        "A rebuild would not last. Let the stream's consumers catch up, which evens out the copies, and "
        "upgrade to NATS 2.14 or stop sourcing from it."
    ),
    "cut_off": "The servers are up. Restore the route between them; see route_missing.",
    "uncounted_peer": (
        "Rebuild the stream without a restart, as the guide to a damaged replica shows. That starts its Raft "
        "groups afresh."
    ),
    "stale_peer": f"The runbook says how to make it forget that member. {_ASK_FIRST}",
    "in_repair": f"If no repair is running, run {REPAIR} again, which finishes it.",
    "dropped": "Add a server that fits the stream's placement, or lower its number of replicas.",
}
