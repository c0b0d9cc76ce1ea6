"""An account that has streams has expired."""

from nats_balance.checks.groups import why_unread
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.checks.remedies import RENEW
from nats_balance.model.snapshot import EXPIRY, is_account_key

REMEDY = f"{RENEW} Restart no server before that, because it would not load the account's streams."


def applies(context: Context) -> bool:
    """Only an account with a JWT can expire. While no server answers, any may have one."""
    record = context.domain.record
    return not record.system_account or any(
        map(is_account_key, (record.system_account, *context.snapshot.accounts))
    )


def judge(context: Context) -> Verdict:
    domain = context.domain
    findings = [
        Finding(
            severity="critical",
            message=f"Account {account} has expired, so none of its clients can connect to its streams.",
            remedy=REMEDY,
            account=account,
        )
        for account in sorted(domain.expired_accounts)
    ]
    unknown = why_unread(domain.members.values(), EXPIRY)
    if len(domain.not_ready) == len(domain.members):
        unknown = "no member is ready"
    return Verdict(findings, unknown)


CHECK = Check(
    "account_expired",
    title="An account has expired",
    fires_when="Critical: the JWT of an account that has streams has expired. Only in operator mode",
    topic="groups",
    rank=21,
    per_domain=judge,
    standalone=True,
    needs_pages=(EXPIRY,),
    applies=applies,
)
