"""Every stream and consumer of one assessment, to look up by name or to list."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct

from nats_balance.analysis.absence import may_be_out_of_reach
from nats_balance.analysis.cohorts import Cohort, GroupState
from nats_balance.analysis.facts import absent_names
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.checks.assessment import Assessment
from nats_balance.common.text import listing, nearest
from nats_balance.model.snapshot import Asset, Group, Kind

State = GroupState | Literal["unknown", "unavailable"]


class Entry(Struct, frozen=True, gc=False):
    group: Group
    cohort: Cohort | None
    """None for one that no server lists now. Its group is then as last seen, or only a name."""
    may_be_running: bool = False
    """No server lists it, but that may be only our own fault."""

    @property
    def state(self) -> State:
        if self.cohort:
            return self.cohort.state or "unknown"
        return "unknown" if self.may_be_running else "unavailable"

    @property
    def leader(self) -> str | None:
        return self.group.leader if self.cohort else None


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    q: str = ""
    """Words that must all be in ACCOUNT/STREAM/CONSUMER, in any case."""
    kind: Literal["stream", "consumer", "all"] = "stream"
    domain: str | None = None
    account: str = ""
    server: str = ""
    leader: str = ""
    """Of replicated groups, which are all that the counts of leaders hold."""
    state: State | Literal[""] = ""
    lose_server: str = ""
    lose_zone: str = ""
    effect: Literal["no_quorum", "r1"] = "no_quorum"
    """What the loss of that server or zone would do to them."""


class Catalog:
    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment

    def streams_named(self, name: str) -> list[Asset]:
        """By STREAM, ACCOUNT/STREAM or DOMAIN/ACCOUNT/STREAM."""
        return [entry.group.asset for entry in self._entries_named(name)]

    def find_stream(self, name: str) -> Entry:
        entries = self._entries_named(name)
        found = [entry.group.asset for entry in entries]
        if len(found) > 1:
            in_domains = len({str(asset) for asset in found}) < len(found)
            choices = (f"{asset.domain}/{asset}" if in_domains else asset for asset in found)
            raise UnanswerableError(
                f"more than one stream is named {name}; say one of {listing(choices, 10)}"
            )
        if not found:
            raise UnanswerableError(self._not_found(name))
        return entries[0]

    def streams_like(self, name: str) -> list[Asset]:
        """For a name that may be mistyped. Without an account, it is compared with the streams' own names."""
        streams = (entry.group.asset for entry in reversed(self._streams))
        by_name = {str(asset) if "/" in name else asset.stream: asset for asset in streams}
        return [by_name[known] for known in nearest(name, sorted(by_name))]

    @cached_property
    def accounts(self) -> set[str]:
        stored = {
            own.account for domain in self.assessment.snapshot.domains for own in domain.account_storage
        }
        return stored | {entry.group.asset.account for entry in self._streams}

    def require_account(self, account: str) -> None:
        snapshot, known = self.assessment.snapshot, self.accounts
        if account in known:
            return
        if account in snapshot.accounts and snapshot.filtered:
            raise UnanswerableError(f"the filters leave out the account {account}")
        if account in snapshot.accounts:
            return
        message = f"no server that answers lists a JetStream account with the id {account}"
        if absent := absent_names(self.assessment.domains):
            message += f"; {listing(absent)} gave no data"
        if similar := nearest(account, sorted(known)):
            message += f"; nearest: {listing(similar)}"
        raise UnanswerableError(message)

    def consumers_of(self, stream: Asset) -> list[Entry]:
        listed = (
            Entry(group, cohort)
            for cohort in self._cohorts("consumer")
            for group in cohort.groups
            if group.asset.stream == stream.stream and group.asset.parent == stream
        )
        vanished = (entry for entry in self._vanished_consumers() if entry.group.asset.parent == stream)
        return _by_name([*listed, *vanished])

    def select(self, selection: Selection) -> list[Entry]:
        if selection.lose_server or selection.lose_zone:
            entries = _by_name(_entries_in(self._stopped_by_loss(selection)))
        else:
            entries = self._streams if selection.kind == "stream" else self._streams_and_consumers
        words = selection.q.casefold().split()
        return [entry for entry in entries if _fits(entry, selection) and _has_words(entry, words)]

    @cached_property
    def _streams(self) -> list[Entry]:
        found = {entry.group.asset: entry for entry in self._unlisted_streams()}
        found |= {entry.group.asset: entry for entry in _entries_in(self._cohorts("stream"))}
        return _by_name(found.values())

    @cached_property
    def _streams_and_consumers(self) -> list[Entry]:
        return _by_name(
            [*self._streams, *_entries_in(self._cohorts("consumer")), *self._vanished_consumers()]
        )

    @cached_property
    def _streams_by_last_word(self) -> list[Entry]:
        return sorted(self._streams, key=_last_word)

    def _entries_named(self, name: str) -> list[Entry]:
        streams, word = self._streams_by_last_word, name.rpartition("/")[2]
        alike = streams[
            bisect_left(streams, word, key=_last_word) : bisect_right(streams, word, key=_last_word)
        ]
        return [entry for entry in alike if name in _names_of(entry.group.asset)]

    def _cohorts(self, kind: Kind) -> list[Cohort]:
        return [
            cohort for domain in self.assessment.domains for cohort in domain.cohorts if cohort.kind == kind
        ]

    def _unlisted_streams(self) -> Iterator[Entry]:
        history = self.assessment.history
        for domain in self.assessment.domains:
            for symptom in domain.record.symptoms:
                if symptom.asset.stream and symptom.kind in ("unlisted", "unsupported", "not_running"):
                    group = Group(symptom.asset.parent, domain.cluster_of(symptom.server), None, False, ())
                    is_unreached = symptom.kind == "unlisted" and may_be_out_of_reach(
                        domain.not_ready, domain
                    )
                    yield Entry(group, None, bool(is_unreached) or not symptom.confirmed)
        if history:
            yield from self._as_last_seen(history.streams.vanished)
            yield from (Entry(group, None, may_be_running=True) for group in history.streams.awaited)
            yield from (Entry(group, None) for group in history.streams.too_new)

    def _vanished_consumers(self) -> Iterator[Entry]:
        history = self.assessment.history
        return self._as_last_seen(history.consumers.vanished if history else [])

    def _as_last_seen(self, groups: list[Group]) -> Iterator[Entry]:
        for domain in self.assessment.domains:
            for group in groups:
                if group.asset.domain == domain.name:
                    is_blind = not domain.answering or bool(may_be_out_of_reach(group.members, domain))
                    yield Entry(group, None, is_blind)

    def _stopped_by_loss(self, selection: Selection) -> list[Cohort]:
        wanted = selection.lose_server or selection.lose_zone, bool(selection.lose_server)
        for loss in self.assessment.losses:
            if (loss.name, bool(loss.server)) == wanted and selection.domain in (None, loss.domain):
                if loss.outage is None:
                    raise UnanswerableError(f"what the loss of {loss.name} would stop is unknown just now")
                return loss.outage.unreplicated if selection.effect == "r1" else loss.outage.without_quorum
        raise UnanswerableError(f"no server or zone of a cluster is named {wanted[0]}")

    def _not_found(self, name: str) -> str:
        message = f"no server that answers lists a stream named {name}"
        if absent := absent_names(self.assessment.domains):
            message += f"; it may be on {listing(absent)}, which gave no data"
        if self.assessment.snapshot.filtered:
            message += "; the filters may leave it out"
        if similar := self.streams_like(name):
            message += f"; nearest: {listing(similar)}"
        return message


def _entries_in(cohorts: Iterable[Cohort]) -> Iterator[Entry]:
    return (Entry(group, cohort) for cohort in cohorts for group in cohort.groups)


def _by_name(entries: Iterable[Entry]) -> list[Entry]:
    # By a key of strings, because a long sort of records would hold up the scrapes.
    return sorted(entries, key=_full_name)


def _names_of(stream: Asset) -> tuple[str, ...]:
    return stream.stream, str(stream), f"{stream.domain}/{stream}"


def _last_word(entry: Entry) -> str:
    return entry.group.asset.stream.rpartition("/")[2]


def _full_name(entry: Entry) -> str:
    asset = entry.group.asset
    return f"{asset.domain}\0{asset.account}\0{asset.stream}\0{asset.consumer}"


def _fits(entry: Entry, selection: Selection) -> bool:
    group = entry.group
    if selection.kind not in ("all", group.asset.kind) or selection.domain not in (None, group.asset.domain):
        return False
    if selection.account not in ("", group.asset.account):
        return False
    if selection.leader and not (entry.leader == selection.leader and group.size > 1):
        return False
    if selection.server and selection.server not in group.members:
        return False
    return not selection.state or entry.state == selection.state


def _has_words(entry: Entry, words: list[str]) -> bool:
    name = str(entry.group.asset).casefold() if words else ""
    return all(word in name for word in words)
