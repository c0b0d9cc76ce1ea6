"""What has become of the streams that earlier polls listed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Group, StreamConfig

_LINGER_POLLS = 3
"""A stream can be missing from a poll or two while its server loads it."""


@dataclass(frozen=True)
class Regression:
    stream: Group
    """As it was when its end had fallen."""
    end_before: int
    at: float
    expected: bool
    """It is R1 and in memory, so any restart empties it."""


@dataclass
class StreamSummary:
    vanished: list[Group] = field(default_factory=list)
    """Now without a member that could list them."""
    awaited: list[Group] = field(default_factory=list)
    """Their server has just started, and does not list them yet."""
    too_new: list[Group] = field(default_factory=list)
    """Stopped, because they need a higher API level than their servers now have."""
    regressions: list[Regression] = field(default_factory=list)


class _Known(Struct, gc=False):
    group: Group
    config: StreamConfig | None = None
    holder_ids: frozenset[str] = frozenset()
    """Shared by all streams: the ids of the domain's members when it was last listed."""
    end: int = 0
    polls_below_end: int = 0
    polls_unlisted: int = 0
    stopped: bool = False
    regression: Regression | None = None


class StreamTracker:
    """For one domain."""

    def __init__(self) -> None:
        self._known: dict[Asset, _Known] = {}

    def update(
        self,
        domain: DomainFacts,
        configs: dict[Asset, StreamConfig],
        config: Config,
        now: float,
        summary: StreamSummary,
    ) -> None:
        before, self._known = self._known, {}
        ids = frozenset(server.id for server in domain.members.values())
        for group in _streams(domain):
            known = before.pop(group.asset, None)
            if known is None or not known.group.is_same_stream(group):
                known = _Known(group)
            known.group, known.holder_ids, known.polls_unlisted, known.stopped = group, ids, 0, False
            known.config = configs.get(group.asset, known.config)
            _follow_end(known, now)
            self._known[group.asset] = known
            if known.regression and now - known.regression.at < config.checks.sequence_regressed.window:
                summary.regressions.append(known.regression)
        for asset, known in before.items():
            if config.filters.admits(asset.account, asset.stream) and _may_still_exist(
                known, domain, summary
            ):
                self._known[asset] = known


def _streams(domain: DomainFacts) -> Iterator[Group]:
    return (group for cohort in domain.cohorts if cohort.kind == "stream" for group in cohort.groups)


def _follow_end(known: _Known, now: float) -> None:
    group = known.group
    if not group.reported_by_leader:
        return
    if group.last_seq >= known.end:
        known.end, known.polls_below_end = group.last_seq, 0
        return
    known.polls_below_end += 1
    # A new leader may be read just before it has stored what the old one had.
    if len(group.replicas) == 1 or known.polls_below_end > 1:
        in_memory = known.config is not None and known.config.storage == "memory"
        known.regression = Regression(group, known.end, now, expected=in_memory and group.size == 1)
        known.end, known.polls_below_end = group.last_seq, 0


def _may_still_exist(known: _Known, domain: DomainFacts, summary: StreamSummary) -> bool:
    """For a stream that no server lists."""
    group, record = known.group, domain.record
    holders = [domain.members[name] for name in group.members if name in domain.members]
    ready = [server for server in holders if server.state == "ready"]
    symptoms = {symptom.kind for symptom in domain.symptoms_by_asset.get(group.asset, ())}
    if group.asset.account in record.listed_accounts and "unlisted" not in symptoms:
        return False
    was_deleted = known.polls_unlisted > 0 and not known.stopped
    if not was_deleted and (record.conflict or (holders and not ready)):
        summary.vanished.append(group)
        return True
    if (
        not was_deleted
        and ready
        and known.config
        and all(server.api_level < known.config.api_level for server in ready)
    ):
        summary.too_new.append(group)
        return True
    if not was_deleted and any(server.id not in known.holder_ids and server.just_started for server in ready):
        summary.awaited.append(group)
        return True
    # A ready member that does not list it means that it was deleted or moved.
    known.polls_unlisted += 1
    known.stopped = "not_running" in symptoms
    return known.stopped or known.polls_unlisted <= _LINGER_POLLS
