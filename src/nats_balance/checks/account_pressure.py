"""An account is near its storage limit."""

from nats_balance.checks.groups import one_for_each_label_set, why_unread
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing, size
from nats_balance.model.snapshot import Quota

REMEDY = (
    "At the limit, every publish to its streams fails. Raise the account's limit, or tighten the retention "
    "of its largest streams."
)


def judge(context: Context) -> Verdict:
    settings, domain = context.settings.account_pressure, context.domain
    findings = [
        Finding(
            severity="critical" if fill >= settings.critical else "warning",
            message=_described(quota),
            remedy=REMEDY,
            weight=fill,
            value=fill,
            account=quota.account,
            storage=quota.storage,
        )
        for quota in domain.record.quotas
        if (fill := quota.used / quota.limit) >= settings.warning
    ]
    unknown = why_unread(domain.members.values(), "accountz")
    if len(domain.not_ready) == len(domain.members):
        unknown = "no member is ready"
    elif domain.not_ready and any(quota.tier for quota in domain.record.quotas):
        unknown = f"no data from {listing(domain.not_ready)}, whose streams may count towards a tier"
    return Verdict(one_for_each_label_set(findings), unknown)


def _described(quota: Quota) -> str:
    tier = f" for {quota.tier} streams" if quota.tier else ""
    return (
        f"Account {quota.account} uses {size(quota.used)} of its {size(quota.limit)} of {quota.storage} "
        f"storage{tier} ({quota.used / quota.limit:.0%}), counting every replica."
    )


CHECK = Check(
    "account_pressure",
    title="An account is near its storage limit",
    fires_when="Warning at 90% of an account's limit, or of one of its tiers, and critical at 98%",
    value_is="Part of the limit",
    topic="servers",
    rank=62,
    per_domain=judge,
    standalone=True,
    needs_pages=("accountz",),
)
