"""Each account's use of storage, and of its limits."""

from collections import Counter
from collections.abc import Iterable, Iterator

from nats_balance.config.schema import Filters
from nats_balance.model.snapshot import AccountStorage, Group, Quota, Storage
from nats_balance.reconcile.inspection import Inspection


def find_quotas(groups: Iterable[Group], inspection: Inspection, filters: Filters) -> tuple[Quota, ...]:
    # Servers tell each other of their use with a delay, so the highest figure is the newest or the safest.
    fullest: dict[tuple[str, Storage, str], Quota] = {}
    for quota in (*_flat(inspection, filters), *_tiered(groups, inspection)):
        key = quota.account, quota.storage, quota.tier
        if key not in fullest or quota.used > fullest[key].used:
            fullest[key] = quota
    return tuple(fullest[key] for key in sorted(fullest))


def find_account_storage(inspection: Inspection, filters: Filters) -> tuple[AccountStorage, ...]:
    used: dict[tuple[str, Storage], int] = {}
    unlimited: set[tuple[str, Storage]] = set()
    for view in inspection.views.values():
        for account, use in view.accounts.items():
            for storage, size in use.used.items():
                used[account, storage] = max(size, used.get((account, storage), 0))
                if storage in use.unlimited:
                    unlimited.add((account, storage))
    return tuple(
        AccountStorage(account, storage, used[account, storage], (account, storage) in unlimited)
        for account, storage in sorted(used)
        if filters.admits_account(account)
    )


def _flat(inspection: Inspection, filters: Filters) -> Iterator[Quota]:
    for view in inspection.views.values():
        for account, use in view.accounts.items():
            if use.limits and filters.admits_account(account):
                for storage, limit in use.limits.items():
                    yield Quota(account, storage, "", use.used[storage], limit)


def _tiered(groups: Iterable[Group], inspection: Inspection) -> Iterator[Quota]:
    """Yield the quotas of tiers. No page shows a tier's use, so it is added up from the streams."""
    tiers = {account: own for view in inspection.views.values() for account, own in view.tiers.items()}
    if not tiers:
        return
    used: Counter[tuple[str, Storage, str]] = Counter()
    is_clustered = any(view.clustered for view in inspection.views.values())
    for group in groups if is_clustered else ():
        if config := inspection.stream_configs.get(group.asset):
            used[group.asset.account, config.storage, f"R{config.replicas}"] += group.bytes * config.replicas
    for view in inspection.views.values():
        if not view.clustered:
            for account, use in view.accounts.items():
                used.update({(account, storage, "R1"): size for storage, size in use.used.items()})
    for account, own in tiers.items():
        for tier, limits in own.items():
            if tier in ("R1", "R2", "R3", "R4", "R5"):
                for storage, limit in limits.items():
                    in_use = min(used[account, storage, tier], 2**63 - 1)
                    yield Quota(account, storage, tier, in_use, limit * int(tier[1]))
