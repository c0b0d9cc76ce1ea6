"""Which streams cannot be moved safely now, wherever they would go. docs/moves.md lists the cases."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import groups_in
from nats_balance.common.shell import runbook
from nats_balance.common.text import listing
from nats_balance.model.snapshot import MARKS_EMPTY_VOTES, Asset, Group, Snapshot, StreamConfig, StreamLog
from nats_balance.reconcile.damaged_copies import asset_of

_KEEPS_POSITIONS = (2, 11)
_CHECKS_BEFORE_LOGGING = (2, 12)
"""Older servers judge a message again when they replay it."""
_DECLARES_MOVES = (2, 15)
_COMPACTION_SECONDS = 200
"""NATS compacts a stream's Raft log every 2 to 3 minutes, if the stream has changed."""
_LOGGING_SECONDS = 2
"""A message's entry in a Raft log can be this much younger than the message."""
_IDLE_SECONDS = 60
"""An empty stream that has had no message for this long is not expected to get one while it moves."""


@dataclass(frozen=True)
class Hold:
    reason: str
    until: str
    """It continues a sentence after "until"."""
    is_brief: bool = False
    """`apply` can see it end within minutes."""
    needs_step_down: bool = False

    def __str__(self) -> str:
        return f"{self.reason}. It is held back until {self.until}"


def hold_on_every_move(domain: DomainFacts) -> Hold | None:
    known = [server for server in domain.members.values() if server.release]
    older = [server.name for server in known if server.release < _DECLARES_MOVES]
    if 0 < len(older) < len(known):
        return Hold(
            "a move can stick while some servers run NATS 2.15 and others do not",
            f"you have upgraded {listing(older)}",
        )
    return None


class Holds:
    def __init__(
        self,
        snapshot: Snapshot,
        domain: DomainFacts,
        unchanged_for: Mapping[Asset, float] | None = None,
        *,
        for_repair: bool = False,
    ) -> None:
        """`unchanged_for` has the seconds for which a run has seen each stream's config as it is."""
        self._domain, self._unchanged_for = domain, unchanged_for or {}
        self._is_for_repair = for_repair
        self._unhealthy = set() if for_repair else domain.accepted_and_unhealthy
        self._damaged = {asset_of(own) for own in snapshot.verifications or () if own.damaged}
        self._on_every_move = hold_on_every_move(domain)
        releases = [server.release for server in domain.members.values() if server.release]
        self._oldest, self._newest = min(releases, default=()), max(releases, default=())
        self._logs = {log.asset: log for log in snapshot.stream_logs}
        self._undercounted = {
            group.asset.parent: group.asset
            for group in groups_in(c for c in domain.cohorts if c.undercounting)
        }
        self._with_consumers = {
            group.asset.parent for c in domain.cohorts if c.kind == "consumer" for group in c.groups
        }
        policies = {own.asset: own.deliver_policy for own in snapshot.consumer_configs if own.durable}
        self._single_durables: dict[Asset, list[tuple[Group, str]]] = defaultdict(list)
        """By stream: its R1 durables, with their deliver policies."""
        for group in groups_in(c for c in domain.cohorts if c.kind == "consumer" and not c.replicated):
            if group.asset in policies:
                self._single_durables[group.asset.parent].append((group, policies[group.asset] or "all"))

    def of(self, stream: Group, config: StreamConfig, source: str) -> Hold | None:
        """Return what keeps the stream's copy on `source` from moving. A lasting hold comes first."""
        hold = self._on_every_move or self._for_its_state(stream, config)
        if not hold and stream.asset not in self._domain.record.accepted:
            hold = self._for_a_limit(stream, config) or self._for_a_consumer(stream, config, source)
            hold = hold or self._for_a_position(stream, config, source)
            hold = hold or self._for_its_only_copy(stream, config)
        return hold or self._for_its_log(stream, config) or self._for_its_leader(stream, config, source)

    def _for_its_state(self, stream: Group, config: StreamConfig) -> Hold | None:
        if stream.asset in self._unhealthy:
            return Hold("it is not healthy, so a move could copy from a damaged replica", "you repair it")
        if config.replicas == 1 and stream.asset in self._damaged:
            return Hold(
                "its only copy is damaged, and a new one could stick there",
                f"you follow {runbook('guide_damaged_replica')}",
            )
        if stream.asset.account in self._domain.expired_accounts:
            return Hold(
                "its account has expired, so no other server could load it", "you renew the account's JWT"
            )
        if group := self._undercounted.get(stream.asset):
            return Hold(
                f"a member of {group} ignores another's votes, so a move could leave it without a leader",
                f"you follow {runbook('group_degraded')}",
            )
        if self._newest >= _DECLARES_MOVES and config.mirror and stream.last_seq and not stream.messages:
            return Hold(
                "from NATS 2.15, an empty mirror's move ends only with its first message",
                "it gets one, or you delete it and make it again, which loses nothing",
            )
        if self._oldest < _DECLARES_MOVES and config.discard_new and _is_over_its_limit(stream, config):
            return Hold(
                "it holds more than its max_msgs or max_bytes, and a new copy would refuse the rest",
                "you raise that limit, or remove messages",
            )
        return None

    def _for_a_limit(self, stream: Group, config: StreamConfig) -> Hold | None:
        log, limit = self._logs.get(stream.asset), config.max_msgs_per_subject
        # Before 2.12, setting this limit removes nothing from the copies that exist.
        if log and limit and self._oldest < _CHECKS_BEFORE_LOGGING and stream.messages > log.subjects * limit:
            return Hold(
                "it holds more than its max_msgs_per_subject, and a new copy would drop the rest",
                f"you raise that limit, or give --accept {stream.asset}",
            )
        return None

    def _for_a_consumer(self, stream: Group, config: StreamConfig, source: str) -> Hold | None:
        if self._oldest >= _KEEPS_POSITIONS:
            return None
        for consumer, policy in self._single_durables.get(stream.asset, ()):
            if config.replicas > 1 and policy != "all" and source in consumer.members:
                return Hold(
                    f"on NATS 2.10, a move can make its R1 consumer {consumer.asset.consumer} skip messages, "
                    f"because that has the deliver policy {policy}",
                    f"you upgrade NATS, delete that consumer, or give --accept {stream.asset}",
                )
            if config.replicas == 1 and policy == "last" and not consumer.messages:
                return Hold(
                    f"on NATS 2.10, a move would rewind its consumer {consumer.asset.consumer} to the first "
                    "message, because that has the deliver policy last and has fetched nothing",
                    f"that consumer fetches a message, or you give --accept {stream.asset}",
                )
        return None

    def _for_a_position(self, stream: Group, config: StreamConfig, source: str) -> Hold | None:
        # A repair names this risk itself, because it may scale the stream instead.
        if self._oldest >= MARKS_EMPTY_VOTES or config.replicas == 1 or self._is_for_repair:
            return None
        for consumer, _ in self._single_durables.get(stream.asset, ()):
            if consumer.messages and source in consumer.members:
                return Hold(
                    f"before NATS 2.12, a move can rewind its R1 consumer {consumer.asset.consumer}",
                    f"you give that consumer more replicas, or give --accept {stream.asset}",
                )
        return None

    def _for_its_only_copy(self, stream: Group, config: StreamConfig) -> Hold | None:
        if config.replicas > 1 or self._oldest >= _DECLARES_MOVES or not self._keeps_by_interest(config):
            return None
        log = self._logs.get(stream.asset)
        is_in_use = bool(log and log.last_message_age is not None and log.last_message_age < _IDLE_SECONDS)
        if not (stream.messages or is_in_use):
            return None
        return Hold(
            "before NATS 2.15, the move of an R1 interest stream loses messages that are not acknowledged",
            f"it is empty and has had no message for a minute, you give it 3 replicas, or you give --accept "
            f"{stream.asset}",
        )

    def _for_its_leader(self, stream: Group, config: StreamConfig, source: str) -> Hold | None:
        if (
            config.replicas > 1
            and stream.leader == source
            and stream.messages
            and self._keeps_by_interest(config)
        ):
            return Hold(
                f"it is an interest stream, and its leader {source} could drop its messages before the new "
                "copy has them",
                "it has stepped down, which needs the owner's login (--account)",
                is_brief=True,
                needs_step_down=True,
            )
        return None

    def _keeps_by_interest(self, config: StreamConfig) -> bool:
        """A server that loses its consumers drops their messages, even while it fills a new copy."""
        return config.interest and config.asset in self._with_consumers

    def _for_its_log(self, stream: Group, config: StreamConfig) -> Hold | None:
        """A new member replays the Raft log through the present config. No page says how old that is."""
        if config.replicas == 1 or not stream.last_seq:
            return None
        log = self._logs.get(stream.asset)
        oldest_entry_age: float = _COMPACTION_SECONDS
        if log and log.oldest_entry_age is not None:
            # An entry that has outlasted two compactions is no message that the stream has stored.
            oldest_entry_age = min(log.oldest_entry_age, 2 * _COMPACTION_SECONDS)
        reach = oldest_entry_age + _LOGGING_SECONDS
        settled_for = max(self._unchanged_for.get(stream.asset, 0), (log and log.last_message_age) or 0)
        if not oldest_entry_age or settled_for > reach:
            return None
        if feature := self._feature_that_changes_a_replay(config):
            reason = f"{feature}, so a new copy could store its recent messages differently"
        elif log and _may_bring_messages_back(stream, config, log, reach):
            reason = "it has recently removed messages, which a new copy could bring back from the Raft log"
        else:
            return None
        return Hold(reason, "NATS compacts its Raft log, which takes up to 3 minutes", is_brief=True)

    def _feature_that_changes_a_replay(self, config: StreamConfig) -> str:
        if config.subject_transform:
            return "it has a subject_transform"
        if self._oldest >= _CHECKS_BEFORE_LOGGING:
            return ""
        if config.sealed:
            return "it is sealed"
        if config.max_msg_size:
            return "it has a max_msg_size"
        if config.discard_new and (config.max_msgs or config.max_bytes):
            return "it discards new messages at a limit"
        return ""


def _is_over_its_limit(stream: Group, config: StreamConfig) -> bool:
    return 0 < config.max_msgs < stream.messages or 0 < config.max_bytes < stream.bytes


def _may_bring_messages_back(stream: Group, config: StreamConfig, log: StreamLog, reach: float) -> bool:
    """Whether the log may hold removed messages that the present config would not remove again."""
    has_holes = 0 < stream.messages < stream.last_seq + 1 - stream.first_seq
    starts_before_the_log = bool(stream.messages) and (log.first_message_age or 0) > reach
    if stream.messages == stream.last_seq or (starts_before_the_log and not has_holes):
        return False
    return not (config.acks_remove or _is_kept_at_a_limit(stream, config, log))


def _is_kept_at_a_limit(stream: Group, config: StreamConfig, log: StreamLog) -> bool:
    if not stream.messages or config.discard_new_per_subject:
        return False
    if stream.messages == log.subjects * config.max_msgs_per_subject:
        return True
    has_room_for_another = stream.bytes + stream.bytes / stream.messages <= config.max_bytes
    is_full = stream.messages == config.max_msgs or (config.max_bytes > 0 and not has_room_for_another)
    return is_full and not config.discard_new
