"""What `can-restart` and `can-remove` would answer for one server, in short."""

from nats_balance.analysis.lookup import UnanswerableError, require_a_view
from nats_balance.analysis.removal import judge_removal
from nats_balance.analysis.restart import judge_restart
from nats_balance.checks.assessment import Assessment
from nats_balance.model.snapshot import Server
from nats_balance.report.details import GateRow
from nats_balance.report.removal import removal_details, removal_summary
from nats_balance.report.restart import restart_details, restart_summary


def gates_of(server: Server, assessment: Assessment) -> tuple[GateRow | None, GateRow | None]:
    """Return the answers about a restart and about a removal."""
    snapshot, domains = assessment.snapshot, assessment.domains
    if not server.member:
        return None, None
    try:
        require_a_view(snapshot, domains)
    except UnanswerableError:
        unknown = GateRow(None, "Cannot tell, because the system cannot be judged just now.", [])
        return unknown, unknown
    restart, removal = judge_restart(snapshot, domains, server), judge_removal(snapshot, domains, server)
    return (
        GateRow(restart.safe, restart_summary(restart), restart_details(restart)),
        GateRow(removal.safe, removal_summary(removal), removal_details(removal)),
    )
