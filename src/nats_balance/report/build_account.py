"""Builds the answer about one account."""

from collections.abc import Iterator

from nats_balance.analysis.facts import absent_names
from nats_balance.checks.assessment import Assessment
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Domain, why_in_doubt
from nats_balance.report.build_details import findings_where, listed_group
from nats_balance.report.catalog import Catalog, Selection
from nats_balance.report.details import AccountAnswer, AccountStorageRow


def account_answer(catalog: Catalog, account: str) -> AccountAnswer:
    catalog.require_account(account)
    assessment = catalog.assessment
    snapshot = assessment.snapshot
    streams = [listed_group(entry, assessment) for entry in catalog.select(Selection(account=account))]
    storage = [row for domain in snapshot.domains for row in _storage(domain, account)]
    rates = [stream.message_rate for stream in streams]
    return AccountAnswer(
        account=account,
        streams=sorted(streams, key=lambda stream: -(stream.bytes or 0)),
        consumers=len(catalog.select(Selection(kind="consumer", account=account))),
        storage=storage,
        message_rate=sum(filter(None, rates)) if rates and None not in rates else None,
        findings=findings_where(assessment, lambda finding: finding.account == account),
        unknown=list(_why_incomplete(assessment, account, storage)),
        taken_at=snapshot.time,
        consumers_taken_at=snapshot.consumers_time,
    )


def _storage(domain: Domain, account: str) -> Iterator[AccountStorageRow]:
    quotas = [quota for quota in domain.quotas if quota.account == account]
    for quota in quotas:
        yield AccountStorageRow(domain.name, quota.storage, quota.tier or None, quota.used, quota.limit, True)
    with_own_row = {quota.storage for quota in quotas if not quota.tier}
    for own in domain.account_storage:
        if own.account == account and own.storage not in with_own_row:
            has_limit = False if own.unlimited else None
            yield AccountStorageRow(domain.name, own.storage, None, own.used, None, has_limit)


def _why_incomplete(assessment: Assessment, account: str, storage: list[AccountStorageRow]) -> Iterator[str]:
    if absent := absent_names(assessment.domains):
        yield f"there is no data from {listing(absent)}, which may hold more of its streams"
    if assessment.snapshot.filtered:
        yield "the filters may leave out some of its streams"
    if not storage:
        yield "its use of storage was not read"
    doubts = (doubt for doubt in assessment.snapshot.doubts if doubt.asset.account == account)
    yield from filter(None, [why_in_doubt(doubts)])
