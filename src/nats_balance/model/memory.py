"""What the records of the state file share. Their fields are its format, so none may be renamed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Struct

from nats_balance.model.snapshot import Asset

T = TypeVar("T")
ByAccount = dict[str, dict[str, list[T]]]
"""By domain and account."""


class Section(Struct):
    """Each of its fields, and each entry of a dict among them, is written only when it has changed.

    A field that is UNSET keeps what is stored.
    """


def by_account(records: Iterable[tuple[Asset, T]]) -> ByAccount[T]:
    lists: dict[tuple[str, str], list[T]] = defaultdict(list)
    for asset, record in records:
        lists[asset.domain, asset.account].append(record)
    nested: ByAccount[T] = {}
    for (domain, account), own in lists.items():
        nested.setdefault(domain, {})[account] = own
    return nested


def with_accounts(nested: ByAccount[T]) -> Iterator[tuple[str, str, list[T]]]:
    """Yield each domain and account with its records."""
    for domain, accounts in nested.items():
        for account, records in accounts.items():
            yield domain, account, records
