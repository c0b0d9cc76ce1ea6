"""A stream has no member left that answers."""

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset

REMEDY = "Bring the server back with its disk. Do not peer-remove it: that destroys an R1 stream."


def applies(context: Context) -> bool:
    return context.history is not None or bool(context.domain.not_ready or context.domain.unnamed)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    domain, findings, unknown = context.domain, [], ""
    for asset, (servers, size) in _missing(context, cluster).items():
        unreached = [name for name in servers if name in domain.members and not domain.members[name].answered]
        leader_unasked = bool(domain.meta and domain.meta.leader and domain.meta.healthy is None)
        if any(leader_unasked or domain.may_be_well(name) for name in unreached):
            unknown = f"{listing(unreached)} may be healthy, and only out of the exporter's reach"
            continue
        findings.append(
            Finding(
                severity="critical",
                message=f"Stream {asset} is unavailable: no server but {listing(servers)} can hold it.",
                remedy=REMEDY,
                weight=size,
                server_name=servers[0] if len(servers) == 1 else None,
                account=asset.account,
                stream=asset.stream,
            )
        )
    if context.history and (awaited := cluster.own(context.history.streams.awaited)):
        unknown = f"the server of {awaited[0].asset} has just started, and does not list it yet"
    in_doubt = bool(unknown)
    if any(not server.id for server in domain.members.values()) or domain.unnamed or context.history is None:
        unknown = _why_unseen(domain)
    sure = {server.name for server in cluster.ready if not server.just_started}
    all_confirmed = all(symptom.confirmed for symptom in domain.record.symptoms if symptom.kind == "unlisted")
    listed = domain.record.listed_accounts if all_confirmed and not in_doubt else ()
    return Verdict(findings, unknown, sure_of_servers=sure, sure_of_accounts=listed)


def _missing(context: Context, cluster: ClusterFacts) -> dict[Asset, tuple[list[str], int]]:
    """The streams that no server lists, with the servers that hold or may hold them, and their size."""
    domain = context.domain
    missing = {}
    remembered = context.history.streams.vanished if context.history else []
    for stream in cluster.own(remembered):
        missing[stream.asset] = list(stream.members), stream.bytes
    # The owner does not say where a stream is, so the first cluster that misses a member gets it.
    if cluster is next((other for other in domain.clusters if other.absent), None):
        seen_before = {stream.asset for stream in remembered}
        for asset, symptoms in domain.symptoms_by_asset.items():
            if asset not in seen_before and all(s.kind == "unlisted" and s.confirmed for s in symptoms):
                missing[asset] = domain.not_ready, 0
    return missing


def _why_unseen(domain: DomainFacts) -> str:
    listed = domain.record.listed_accounts
    absent = listing(domain.not_ready) or "a missing member"
    if listed:
        return f"the R1 streams on {absent} are known only for {listing(listed)}"
    return f"the R1 streams on {absent} were never seen, and only their owners can list them (see `accounts`)"


CHECK = Check(
    "stream_unavailable",
    title="A stream is unavailable",
    fires_when=(
        "Critical: a stream that was seen earlier, or that its owner lists, has no member left that answers. "
        "Unknown until the meta leader misses that member too"
    ),
    topic="groups",
    rank=23,
    per_cluster=judge,
    standalone=True,
    applies=applies,
    uses_history=True,
    follows_from=("lost quorum",),
)
