"""A stream or a durable consumer has no member left that answers."""

from msgspec.structs import replace

from nats_balance.analysis.absence import may_be_out_of_reach
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.checks.groups import about, one_for_each_label_set, unwatched_members, why_unconfirmed
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.checks.origins import absence_of, origins_if_all
from nats_balance.common.shell import runbook
from nats_balance.common.text import listing, timestamp
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import Asset, Group, Symptom

REMEDY = "Bring the server back with its disk. Do not peer-remove it: that destroys an R1 stream."
CONSUMER_REMEDY = "Bring the server back with its disk. If you remove it, the consumer loses its position."
ON_NO_MEMBER = (
    "Every member answers, so its server has probably been removed; their logs name any other cause. "
    f"{runbook('guide_replace_server')} shows how to restore it."
)


def applies(context: Context) -> bool:
    domain = context.domain
    return context.history is not None or bool(
        domain.not_ready or domain.unnamed or _only_owners_list(domain)
    )


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    domain, findings, unknown = context.domain, [], ""
    history = context.history
    vanished = [*history.streams.vanished, *history.consumers.vanished] if history else []
    remembered = {group.asset: group for group in vanished}
    for asset, servers in _missing(context, cluster, remembered).items():
        if unreached := may_be_out_of_reach(servers, domain):
            unknown = f"{listing(unreached)} may be healthy, and only out of the exporter's reach"
        else:
            finding = _finding(asset, servers, remembered.get(asset), domain)
            if history and asset in remembered:
                finding = _with_last_sight(finding, remembered[asset], history)
            findings.append(finding)
    if context.history and (awaited := cluster.own(context.history.streams.awaited)):
        unknown = f"the server of {awaited[0].asset} has just started, and does not list it yet"
    unknown = unknown or why_unconfirmed(_only_owners_list(domain))
    # A warning does not tell whether a critical finding from before the exporter's start has ended.
    listed = set() if unknown else set(domain.record.listed_accounts)
    listed -= {finding.account or "" for finding in findings if finding.severity == "warning"}
    never_seen = [name for name in domain.not_ready if context.history is None or not domain.members[name].id]
    if never_seen or domain.unnamed:
        unknown = _why_unseen(domain)
    elif unwatched := unwatched_members(context):
        unknown = "; ".join(f"the R1 streams on {name} {why}" for name, why in sorted(unwatched.items())[:3])
    sure = {server.name for server in cluster.ready if not server.just_started}
    return Verdict(one_for_each_label_set(findings), unknown, sure_of_servers=sure, sure_of_accounts=listed)


def _finding(asset: Asset, servers: list[str], last_seen: Group | None, domain: DomainFacts) -> Finding:
    sole = servers[0] if len(servers) == 1 else None
    origins = origins_if_all(absence_of(name, domain) for name in servers)
    state = _state_of(servers, domain)
    where = (
        f"its only copy is on {sole}, {state}" if sole else f"its copies are on {listing(servers)}, {state}"
    )
    if not servers:
        errors = [symptom.detail for symptom in domain.symptoms_by_asset[asset] if symptom.detail]
        where = "its owner lists it, and no server runs it" + "".join(f" ({error})" for error in errors[:1])
    elif not last_seen and not sole:
        where = f"it is on one or more of {listing(servers)}, {state}"
    if not asset.consumer:
        return Finding(
            severity="critical",
            message=f"Stream {asset} is unavailable: {where}.",
            remedy=REMEDY if servers else ON_NO_MEMBER,
            weight=last_seen.bytes if last_seen else 0,
            server_name=sole,
            account=asset.account,
            stream=asset.stream,
            explained_by=origins,
        )
    if last_seen:
        return about(asset, "critical", f"is unavailable: {where}", CONSUMER_REMEDY, sole, origins)
    words = f"is unavailable: {where}. If it is ephemeral, its client has made another"
    return about(asset, "warning", words, CONSUMER_REMEDY if servers else ON_NO_MEMBER, sole, origins)


def _state_of(servers: list[str], domain: DomainFacts) -> str:
    states = {domain.members[name].state for name in servers if name in domain.members}
    verb = "is" if len(servers) == 1 else "are"
    if states == {"booting"}:
        return f"which {verb} still starting"
    return f"which {verb} not running JetStream" if states & {"booting", "disabled"} else f"which {verb} down"


def _with_last_sight(finding: Finding, group: Group, history: HistorySummary) -> Finding:
    position = "having delivered up to" if group.asset.consumer else "ending at"
    seen_at = timestamp(history.last_seen(group.asset) or 0)
    sentence = f"It was last seen at {seen_at}, {position} sequence {group.last_seq}."
    return replace(finding, message=f"{finding.message} {sentence}")


def _missing(
    context: Context, cluster: ClusterFacts, remembered: dict[Asset, Group]
) -> dict[Asset, list[str]]:
    """Return the assets that no server lists, with the servers that hold or may hold them."""
    domain, history = context.domain, context.history
    missing = {group.asset: list(group.members) for group in cluster.own(remembered.values())}
    # The owner does not say where an asset is, so the first cluster that misses a member gets it.
    if cluster is next((other for other in domain.clusters if other.absent), domain.clusters[0]):
        explained = remembered.keys() | (history.consumers.ephemeral if history else set())
        for symptom in _only_owners_list(domain):
            if symptom.confirmed and symptom.asset not in explained:
                missing[symptom.asset] = domain.not_ready
    return {
        asset: servers
        for asset, servers in missing.items()
        if not asset.consumer or asset.parent not in missing
    }


def _only_owners_list(domain: DomainFacts) -> list[Symptom]:
    """Leave out what asset_not_running reports, with the server's own reason."""
    symptoms = domain.record.symptoms
    not_running = {symptom.asset for symptom in symptoms if symptom.kind == "not_running"}
    return [
        symptom
        for symptom in symptoms
        if symptom.kind == "unlisted"
        and not_running.isdisjoint(
            (symptom.asset, symptom.asset.parent, Asset(domain.name, symptom.asset.account))
        )
    ]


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
        "Critical: a stream or durable consumer that was seen earlier, or a stream that its owner lists, "
        "runs on no server that answers. Warning for a consumer that only its owner lists. Unknown until the "
        "meta leader misses that member too"
    ),
    topic="groups",
    rank=23,
    per_cluster=judge,
    standalone=True,
    applies=applies,
    uses_history=True,
    follows_from=("lost quorum",),
)
