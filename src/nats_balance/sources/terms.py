"""Reads Raft terms, within a budget. Terms only grow, so accounts can take turns."""

import math
from collections.abc import Iterable

from nats_balance.evidence import META_GROUP, Term
from nats_balance.sources import wire
from nats_balance.sources.endpoint import Endpoint
from nats_balance.sources.reader import read_page
from nats_balance.sources.reading import Reading

ROUND_SECONDS = 120
_JITTER_MARGIN = 1.1

Account = tuple[str, str]
"""Domain and account id."""
Terms = dict[tuple[str, str, str], Term]


class Turns:
    def __init__(self, per_poll: int, interval: float) -> None:
        self._per_poll, self._interval = per_poll, interval
        self._read_at: dict[Account, float] = {}
        self._last_poll: float | None = None

    def due(self, accounts: Iterable[Account], now: float) -> set[Account]:
        period = (
            max(self._interval, now - (now if self._last_poll is None else self._last_poll)) * _JITTER_MARGIN
        )
        self._last_poll = now
        self._read_at = {account: self._read_at.get(account, -math.inf) for account in sorted(accounts)}
        waiting = sorted(self._read_at, key=self._read_at.__getitem__)
        share = max(self._per_poll, math.ceil(len(waiting) / max(1, ROUND_SECONDS // period)))
        overdue = [
            account for account in waiting if ROUND_SECONDS < now + period - self._read_at[account] < math.inf
        ]
        due = {*waiting[:share], *overdue}
        self._read_at.update(dict.fromkeys(due, now))
        return due


def replicated_accounts(reading: Reading) -> set[Account]:
    return {(group.asset.domain, group.asset.account) for group in reading.streams if len(group.replicas) > 1}


async def read_terms(endpoint: Endpoint, reading: Reading, accounts: Iterable[Account], into: Terms) -> None:
    server = reading.server
    # Always name the account: 2.10.17 does not survive a request without one if it has no system account.
    for account in (reading.system_account or "$SYS", *sorted(account for _, account in accounts)):
        raftz = await read_page(endpoint, "raftz", {"acc": account}, wire.Raftz)
        for name, node in raftz.get(account, {}).items():
            key = server.domain, "" if name == META_GROUP else account, name
            term = into.get(key) or into.setdefault(key, Term())
            term.reporters += 1
            term.highest = max(term.highest, node.term)
            if node.state == "LEADER":
                if node.term > term.leader_term:
                    term.leader, term.leader_term = server.name, node.term
            elif node.term - node.pterm >= 2 and (node.state == "CANDIDATE" or not node.leader):
                term.runaway = True
