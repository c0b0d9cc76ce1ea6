"""What has become of the streams that earlier polls listed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.common.debounce import Condition, Debouncer, Streak
from nats_balance.config.schema import Config
from nats_balance.history.remembered_streams import RememberedConfig, RememberedGroup, StreamEnd
from nats_balance.history.removals import LostStream, RemovalMemory, RemovalTracker, created_at
from nats_balance.model.evidence import OldestMessage
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Asset, Group, Server, StreamConfig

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
    unwatched_since: float = 0
    """If it happened while the exporter was away: when the end before was seen, in seconds since 1970."""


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
    made_again: set[Asset] = field(default_factory=set)
    """Since the poll before."""
    last_seen: dict[Asset, float] = field(default_factory=dict)
    """When each was last listed that is not now, in seconds since 1970."""


class _Absence(Struct):
    """Of a stream that the last poll did not list."""

    seen_at: float
    """In seconds since 1970."""
    holder_ids: frozenset[str]
    """The ids of the domain's members at that time."""
    stopped: bool = False
    vanished: bool = False
    read_at: float = 0
    """The same moment, on the earliest of their clocks."""


class _Known(Struct, gc=False):
    group: Group
    config: StreamConfig | RememberedConfig | None = None
    end: StreamEnd = StreamEnd()
    unwatched_since: float = 0
    """While its end is from before the exporter's start: when that was seen, in seconds since 1970."""
    absence: _Absence | None = None
    regression: Regression | None = None


class StreamsMemory(Section):
    """Of one domain."""

    polled_at: float
    known: dict[str, list[tuple[RememberedGroup, RememberedConfig | None]]]
    ends: dict[str, list[tuple[StreamEnd, int]]]
    """By account, in the order of `known`, and with each stream's size."""
    absences: list[tuple[Asset, _Absence]]
    unwatched_since: list[tuple[Asset, float]]
    unlisted: list[tuple[Unlisted, Streak]]
    regressions: list[Regression]
    removals: RemovalMemory


class StreamTracker:
    """For one domain."""

    def __init__(self) -> None:
        self._known: dict[Asset, _Known] = {}
        self._removals = RemovalTracker()
        self._ends, self._unlisted = Debouncer(polls=_POLLS_BELOW_END), Debouncer(polls=_POLLS_UNTIL_DELETED)
        self._polled_at = self._read_at = 0.0
        self._member_ids: frozenset[str] = frozenset()

    def __contains__(self, stream: Asset) -> bool:
        return stream in self._known

    @property
    def groups(self) -> Iterator[Group]:
        return (known.group for known in self._known.values())

    def update(
        self,
        domain: DomainFacts,
        configs: Mapping[Asset, StreamConfig],
        oldest_messages: Mapping[Asset, OldestMessage],
        config: Config,
        now: float,
        taken_at: float,
        summary: StreamSummary,
    ) -> None:
        """Add to `summary` the streams that have vanished, are awaited, or whose end has fallen."""
        before, self._known = self._known, {}
        window = config.checks.sequence_regressed.window
        self._ends.next_poll(now)
        self._unlisted.next_poll(now)
        self._removals.next_poll(domain, now)
        for group in _streams(domain):
            known = before.pop(group.asset, None)
            if known is None:
                self._removals.note_new(group)
                known = _Known(group)
            elif self._was_made_again(known, group, domain):
                summary.made_again.add(group.asset)
                known = _Known(group)
            known.group, known.absence = group, None
            known.config = configs.get(group.asset, known.config)
            _follow_end(known, oldest_messages.get(group.asset), self._ends, now)
            self._known[group.asset] = known
            if known.regression and now - known.regression.at >= window:
                known.regression = None
            if known.regression:
                summary.regressions.append(known.regression)
        for asset, known in before.items():
            if config.filters.admits(asset.account, asset.stream):
                self._follow_unlisted(known, domain, summary)
        summary.lost += filter(self._is_still_lost, self._removals.lost_since(now - window))
        self._note_poll(taken_at, domain.members.values())

    def remember(self) -> StreamsMemory:
        by_account: dict[str, list[_Known]] = defaultdict(list)
        unusual = []
        for asset, known in self._known.items():
            by_account[asset.account].append(known)
            if known.absence or known.unwatched_since or known.regression:
                unusual.append(known)
        # By name, so that an election, which changes their order, changes nothing that is written.
        for streams in by_account.values():
            streams.sort(key=attrgetter("group.asset.stream"))
        return StreamsMemory(
            polled_at=self._polled_at,
            known={account: list(map(_record_of, streams)) for account, streams in by_account.items()},
            ends={
                account: [(own.end, own.group.bytes) for own in streams]
                for account, streams in by_account.items()
            },
            absences=[(own.group.asset, own.absence) for own in unusual if own.absence],
            unwatched_since=[
                (own.group.asset, own.unwatched_since) for own in unusual if own.unwatched_since
            ],
            unlisted=self._unlisted.streaks(Unlisted),
            regressions=[own.regression for own in unusual if own.regression],
            removals=self._removals.remember(),
        )

    def resume(self, domain: str, memory: StreamsMemory, members: Sequence[Server]) -> None:
        for account, streams in memory.known.items():
            for (stream, config), (end, size) in zip(streams, memory.ends[account], strict=True):
                group = stream.as_group(domain, account, end.last_seq, size)
                self._known[group.asset] = _Known(group, config, end, memory.polled_at)
        for asset, absence in memory.absences:
            self._known[asset].absence, self._known[asset].unwatched_since = absence, absence.seen_at
        for asset, since in memory.unwatched_since:
            self._known[asset].unwatched_since = since
        for regression in memory.regressions:
            self._known[regression.stream.asset].regression = regression
        self._unlisted.resume(memory.unlisted)
        self._removals.resume(memory.removals, members)
        self._note_poll(memory.polled_at, members)

    def _note_poll(self, taken_at: float, members: Collection[Server]) -> None:
        self._polled_at, self._member_ids = taken_at, frozenset(server.id for server in members)
        self._read_at = min((server.read_at for server in members if server.read_at), default=0)

    def _since_last_listed(self, known: _Known) -> _Absence:
        return known.absence or _Absence(self._polled_at, self._member_ids, read_at=self._read_at)

    def _was_made_again(self, known: _Known, group: Group, domain: DomainFacts) -> bool:
        if known.group.is_same_stream(group):
            return False
        # Before 2.11, a repeated request to create a stream changes its creation time, and only a server that
        # loads the stream afresh shows that. It was not made again at a time after which it was still listed.
        since = self._since_last_listed(known)
        holders = (domain.members[name] for name in known.group.members if name in domain.members)
        return any(server.id in since.holder_ids for server in holders) or created_at(group) >= since.read_at

    def _follow_unlisted(self, known: _Known, domain: DomainFacts, summary: StreamSummary) -> None:
        group = known.group
        absence = known.absence = self._since_last_listed(known)
        if absence.vanished:
            self._removals.note_vanished(group)
        elif known.unwatched_since and group.asset.account not in domain.record.listed_accounts:
            self._removals.note_vanished(group, known.unwatched_since)
        if _may_still_exist(known, absence, domain, self._unlisted, summary):
            self._known[group.asset] = known
            summary.last_seen[group.asset] = absence.seen_at

    def _is_still_lost(self, lost: LostStream) -> bool:
        known = self._known.get(lost.stream.asset)
        if known is None:
            return True
        if lost.unwatched_since:
            return known.absence is not None
        # One that has been restored is another stream, and one whose end fell is reported as such.
        return known.group.is_same_stream(lost.stream) and not known.regression


def _record_of(known: _Known) -> tuple[RememberedGroup, RememberedConfig | None]:
    config = known.config
    essentials = RememberedConfig(config.storage, config.mirror, config.api_level) if config else None
    return RememberedGroup.of(known.group), essentials


def _streams(domain: DomainFacts) -> Iterator[Group]:
    return (group for cohort in domain.cohorts if cohort.kind == "stream" for group in cohort.groups)


def _follow_end(known: _Known, oldest: OldestMessage | None, ends: Debouncer, now: float) -> None:
    """Note how far the stream has come, or a regression once it has stayed behind that."""
    group, end = known.group, known.end
    # Each copy of an empty mirror has a last sequence of its own.
    if not group.reported_by_leader or (known.config and known.config.mirror and not group.messages):
        ends.keep(EndFell(group.asset))
        return
    if group.last_seq < end.last_seq or (oldest and _has_reused_its_sequence(oldest, known)):
        if len(group.replicas) > 1 and not ends.observe(EndFell(group.asset)).confirmed:
            return
        expected = known.config is not None and known.config.storage == "memory" and group.size == 1
        known.regression = Regression(group, end.last_seq, now, expected, known.unwatched_since)
    # Where a leader's clock was ahead of the next one's, the oldest message has the later time.
    newest = oldest.time if oldest and _is_later(oldest.time, group.last_ts) else group.last_ts
    known.end, known.unwatched_since = StreamEnd(group.last_seq, group.first_seq, newest), 0


def _has_reused_its_sequence(oldest: OldestMessage, known: _Known) -> bool:
    """Whether a stream was emptied and has filled again, perhaps beyond its old end."""
    end = known.end
    # Clocks that differ can put a middle message after the newest, so those are asked only after a gap.
    highest = end.last_seq if known.unwatched_since else min(end.first_seq, end.last_seq)
    return oldest.sequence <= highest and _is_later(oldest.time, end.newest_time)


def _is_later(one: str, other: str) -> bool:
    # Without their Z, a server's times sort as text. Parsing them all would cost far more.
    return one[:-1] > other[:-1] and one[-1:] == other[-1:] == "Z"


def _may_still_exist(
    known: _Known, absence: _Absence, domain: DomainFacts, unlisted: Debouncer, summary: StreamSummary
) -> bool:
    """Whether to keep a stream that no server lists. It is added to `summary` if that is for a fault."""
    group, record = known.group, domain.record
    holders = [domain.members[name] for name in group.members if name in domain.members]
    ready = [server for server in holders if server.state == "ready"]
    symptoms = {symptom.kind for symptom in domain.symptoms_by_asset.get(group.asset, ())}
    # While a member is missing, its list is from this very poll.
    if domain.not_ready and group.asset.account in record.listed_accounts and not symptoms:
        return False
    was_deleted = unlisted.previous(Unlisted(group.asset)) is not None and not absence.stopped
    if not was_deleted and (record.conflict or (holders and not ready)):
        summary.vanished.append(group)
        absence.vanished = True
        return True
    if (
        not was_deleted
        and ready
        and known.config
        and all(server.api_level < known.config.api_level for server in ready)
    ):
        summary.too_new.append(group)
        return True
    if not was_deleted and any(
        server.id not in absence.holder_ids and server.just_started for server in ready
    ):
        summary.awaited.append(group)
        return True
    # A ready member that does not list it means that it was deleted or moved.
    is_gone = unlisted.observe(Unlisted(group.asset)).confirmed
    absence.stopped = "not_running" in symptoms or group.asset.account in domain.expired_accounts
    return absence.stopped or not is_gone
