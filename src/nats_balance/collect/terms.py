"""Reads Raft terms and backlogs, within a budget. Terms only grow, so accounts can take turns."""

import math
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from nats_balance.config.checks import RaftBacklog
from nats_balance.model.evidence import META_GROUP, Account, Backlog, Backlogs, Term
from nats_balance.model.snapshot import MARKS_EMPTY_VOTES
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint

ROUND_SECONDS = 120
_JITTER_MARGIN = 1.1
_USUAL_SIZE = 3
"""Leaving it out saves memory. A group that counts three needs two votes, unless one of them is empty."""
_LOG_IN_MEMORY = "M-"
"""Part of such a Raft group's name, as in S-R3M-abcdefgh."""

RaftGroup = tuple[str, str, str]
"""Domain, account id and name."""


@dataclass
class RaftReadings:
    with_log_ages: bool = False
    terms: dict[RaftGroup, Term] = field(default_factory=dict)
    backlogs: Backlogs = field(default_factory=dict)
    _newest_logs: dict[RaftGroup, tuple[int, tuple[ServerView, ...]]] = field(default_factory=dict)
    """The highest term of any member's last entry, and the members that have it."""

    def compare_log(self, group: RaftGroup, view: ServerView, last_term: int) -> None:
        """Mark in their views the members whose logs end in an earlier term than another member's."""
        newest, holders = self._newest_logs.get(group, (last_term, ()))
        if last_term == newest:
            self._newest_logs[group] = newest, (*holders, view)
            return
        if last_term > newest:
            self._newest_logs[group] = last_term, (view,)
        for member in holders if last_term > newest else (view,):
            member.logs_of_an_old_term.add(group[2])

    def end_comparison(self) -> None:
        """Free what `compare_log` keeps for each group, before the merge needs the memory."""
        self._newest_logs.clear()

    def accounts_behind(self, settings: RaftBacklog, most: int) -> set[Account]:
        """Those to read again at the next poll, out of their turn."""
        behind = {
            (server.domain, account)
            for (server, account), backlogs in self.backlogs.items()
            if account and any(settings.is_notable(each.unapplied, each.queued) for each in backlogs)
        }
        return set(sorted(behind)[:most])


class AccountRotation:
    def __init__(self, per_poll: int, interval: float) -> None:
        self._per_poll, self._interval = per_poll, interval
        self._read_at: dict[Account, float] = {}
        self._last_poll: float | None = None

    def due(self, accounts: Iterable[Account], now: float) -> set[Account]:
        since_last = 0 if self._last_poll is None else now - self._last_poll
        period = max(self._interval, since_last) * _JITTER_MARGIN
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


def replicated_accounts(view: ServerView) -> set[Account]:
    return {(view.server.domain, account) for account in view.replicated_accounts}


async def read_terms(
    endpoint: Endpoint, view: ServerView, accounts: Iterable[Account], into: RaftReadings
) -> None:
    system_account = view.system_account or pages.DEFAULT_SYSTEM_ACCOUNT
    # Always name the account: 2.10.17 does not survive a request without one if it has no system account.
    for account in (system_account, *sorted(account for _, account in accounts)):
        backlogs: list[Backlog] = []
        async with aclosing(endpoint.get(pages.TERMS.of_account(account))) as parts:
            async for raftz in parts:
                nodes = raftz.get(account, {})
                backlogs += filter(None, map(_backlog, nodes, nodes.values()))
                _note_terms(view, account, nodes, into)
        into.backlogs[view.server.full_name, "" if account == system_account else account] = backlogs


def _note_terms(view: ServerView, account: str, nodes: dict[str, wire.RaftNode], into: RaftReadings) -> None:
    server = view.server
    marks_empty_votes = server.release >= MARKS_EMPTY_VOTES
    for name, node in nodes.items():
        key = server.domain, "" if name == META_GROUP else account, name
        may_need_all = marks_empty_votes and _LOG_IN_MEMORY in name
        if (node.size != _USUAL_SIZE or may_need_all) and name != META_GROUP:
            view.raft_sizes[account, name] = node.size
        if node.wal_error is not None:
            view.wal_errors[name] = _described(node.wal_error)
        if into.with_log_ages and name.startswith("S-"):
            _note_log_age(view, name, node)
        if node.paused or node.catching_up:
            view.catching_up.add(name)
        else:
            into.compare_log(key, view, node.pterm)
        term = into.terms.get(key)
        if term is None:
            term = into.terms[key] = Term()
        term.reporters += 1
        if node.term > term.highest:
            term.highest = node.term
        if node.state == "LEADER":
            if node.term > term.leader_term:
                term.leader, term.leader_term = server.name, node.term
        elif node.term - node.pterm >= 2 and (node.state == "CANDIDATE" or not node.leader):
            term.runaway = True


def _note_log_age(view: ServerView, raft_group: str, node: wire.RaftNode) -> None:
    if node.wal == msgspec.Raw(b"null"):
        return
    log = wire.decode(node.wal, wire.RaftLog, "/raftz")
    age = view.age_of(log.first_ts) if log.messages else 0
    if age is not None:
        view.log_ages[raft_group] = age


def _described(wal_error: object) -> str:
    number = wal_error.get("Err") if isinstance(wal_error, dict) else None
    return "its Raft log cannot be written" + (f", with errno {number}" if isinstance(number, int) else "")


def _backlog(raft_group: str, node: wire.RaftNode) -> Backlog | None:
    is_queued = node.ipq_proposal_len or node.ipq_entry_len or node.ipq_resp_len or node.ipq_apply_len
    # A member that is being filled holds its entries back on purpose, and shows as a degraded group.
    if not (is_queued or node.committed > node.applied) or node.paused or node.catching_up:
        return None
    unapplied = min(max(0, node.committed - node.applied), 2**62)
    queued = max(node.ipq_proposal_len, node.ipq_entry_len, node.ipq_resp_len, node.ipq_apply_len)
    return Backlog(raft_group, unapplied, queued)
