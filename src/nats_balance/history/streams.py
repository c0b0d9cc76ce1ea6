"""What has become of the streams that earlier polls listed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.config.schema import Config
from nats_balance.history.removals import LostStream, RemovalTracker
from nats_balance.model.snapshot import Asset, Group, StreamConfig

_POLLS_UNTIL_DELETED = 4
"""A stream can be missing from a poll or two while its server loads it."""
_POLLS_BELOW_END = 2
"""A new leader may be read just before it has stored what the old one had."""


class EndFell(Condition, frozen=True):
    stream: Asset


class Unlisted(Condition, frozen=True):
    """A member that is ready does not list the stream."""

    stream: Asset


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
    lost: list[LostStream] = field(default_factory=list)


class _Known(Struct, gc=False):
    group: Group
    config: StreamConfig | None = None
    holder_ids: frozenset[str] = frozenset()
    """Shared by all streams: the ids of the domain's members when it was last listed."""
    end: int = 0
    stopped: bool = False
    vanished: bool = False
    regression: Regression | None = None


class StreamTracker:
    """For one domain."""

    def __init__(self) -> None:
        self._known: dict[Asset, _Known] = {}
        self._removals = RemovalTracker()
        self._ends, self._unlisted = Debouncer(polls=_POLLS_BELOW_END), Debouncer(polls=_POLLS_UNTIL_DELETED)

    def update(
        self,
        domain: DomainFacts,
        configs: dict[Asset, StreamConfig],
        config: Config,
        now: float,
        summary: StreamSummary,
    ) -> None:
        """Add to `summary` the streams that have vanished, are awaited, or whose end has fallen."""
        before, self._known = self._known, {}
        self._ends.next_poll(now)
        self._unlisted.next_poll(now)
        ids = frozenset(server.id for server in domain.members.values())
        self._removals.next_poll(domain, now)
        for group in _streams(domain):
            known = before.pop(group.asset, None)
            if known is None:
                self._removals.note_new(group)
            if known is None or not known.group.is_same_stream(group):
                known = _Known(group)
            known.group, known.holder_ids, known.stopped, known.vanished = group, ids, False, False
            known.config = configs.get(group.asset, known.config)
            _follow_end(known, self._ends, now)
            self._known[group.asset] = known
            if known.regression and now - known.regression.at < config.checks.sequence_regressed.window:
                summary.regressions.append(known.regression)
        for asset, known in before.items():
            if not config.filters.admits(asset.account, asset.stream):
                continue
            if known.vanished:
                self._removals.note_vanished(known.group)
            if _may_still_exist(known, domain, self._unlisted, summary):
                self._known[asset] = known
        window = config.checks.sequence_regressed.window
        for lost in self._removals.lost_since(now - window):
            known = self._known.get(lost.stream.asset)
            # One that has been restored is another stream, and one whose end fell is reported as such.
            if known is None or (known.group.is_same_stream(lost.stream) and not known.regression):
                summary.lost.append(lost)


def _streams(domain: DomainFacts) -> Iterator[Group]:
    return (group for cohort in domain.cohorts if cohort.kind == "stream" for group in cohort.groups)


def _follow_end(known: _Known, ends: Debouncer, now: float) -> None:
    """Note the stream's last sequence, or a regression once it has stayed lower."""
    group = known.group
    # Each copy of an empty mirror has a last sequence of its own.
    if not group.reported_by_leader or (known.config and known.config.mirror and not group.messages):
        ends.keep(EndFell(group.asset))
    elif group.last_seq >= known.end:
        known.end = group.last_seq
    elif len(group.replicas) == 1 or ends.observe(EndFell(group.asset)).confirmed:
        in_memory = known.config is not None and known.config.storage == "memory"
        known.regression = Regression(group, known.end, now, expected=in_memory and group.size == 1)
        known.end = group.last_seq


def _may_still_exist(known: _Known, domain: DomainFacts, unlisted: Debouncer, summary: StreamSummary) -> bool:
    """Whether to keep a stream that no server lists. It is added to `summary` if that is for a fault."""
    group, record = known.group, domain.record
    holders = [domain.members[name] for name in group.members if name in domain.members]
    ready = [server for server in holders if server.state == "ready"]
    symptoms = {symptom.kind for symptom in domain.symptoms_by_asset.get(group.asset, ())}
    # While a member is missing, its list is from this very poll.
    if domain.not_ready and group.asset.account in record.listed_accounts and not symptoms:
        return False
    was_deleted = unlisted.previous(Unlisted(group.asset)) is not None and not known.stopped
    if not was_deleted and (record.conflict or (holders and not ready)):
        summary.vanished.append(group)
        known.vanished = True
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
    is_gone = unlisted.observe(Unlisted(group.asset)).confirmed
    known.stopped = "not_running" in symptoms or group.asset.account in domain.expired_accounts
    return known.stopped or not is_gone
