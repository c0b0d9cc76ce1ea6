"""The servers run different versions, or one is too old for a stream that it holds."""

from collections import defaultdict

from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset

REMEDY = (
    "Finish the upgrade, and ask can-restart before each server. Use no feature of the newer "
    "version until then."
)
UPGRADE = (
    "Upgrade that server. Until then it must not lead these streams, and `nats-balance plan` never picks it."
)


def judge(context: Context) -> Verdict:
    domain = context.domain
    by_version: dict[str, list[str]] = defaultdict(list)
    for server in domain.members.values():
        if server.version:
            by_version[server.version].append(server.name)
    findings = []
    if len(by_version) > 1:
        versions = "; ".join(
            f"{version} on {listing(names)}" for version, names in sorted(by_version.items())
        )
        findings.append(
            Finding(
                severity="info", message=f"The servers run different versions: {versions}.", remedy=REMEDY
            )
        )
    for name, streams in _too_new_by_server(context).items():
        server = domain.members[name]
        findings.append(
            Finding(
                severity="warning",
                message=(
                    f"{name} runs {server.version}, which is too old for the features of "
                    f"{listing(sorted(streams))}."
                ),
                remedy=UPGRADE,
                weight=len(streams),
                server_name=name,
                nats_cluster=server.cluster,
            )
        )
    silent = [server.name for server in domain.members.values() if not server.answered]
    return Verdict(
        findings,
        f"no data from {listing(silent)}" if silent else "",
        sure_of_servers=domain.members.keys() - set(domain.not_ready),
    )


def _too_new_by_server(context: Context) -> dict[str, list[Asset]]:
    streams: dict[str, list[Asset]] = defaultdict(list)
    for cohort in context.domain.cohorts:
        if cohort.kind == "stream":
            for name in cohort.too_old & context.domain.members.keys():
                streams[name] += [group.asset for group in cohort.groups]
    return streams


CHECK = Check(
    "version_mixed",
    title="The servers run different versions",
    fires_when="Info. Warning where a server is too old for a stream that it holds",
    topic="servers",
    rank=65,
    per_domain=judge,
)
