"""What the exporter's verifications have shown, and which stream is next."""

from collections.abc import Iterable

from msgspec.structs import replace

from nats_balance.config.schema import Config, matches_stream
from nats_balance.config.verify import Verify
from nats_balance.model.events import Event, Operation
from nats_balance.model.memory import ByAccount, by_account, with_accounts
from nats_balance.model.snapshot import Asset, Group, Snapshot
from nats_balance.model.verification import DamagedCopy, StreamResult, Verification
from nats_balance.reconcile.damaged_copies import asset_of

_OVERDUE_AFTER_ROUNDS = 2
_MEMBERS_CHANGED = "its members have changed since it was verified"


class Verifications:
    def __init__(self) -> None:
        self._records: dict[Asset, Verification] = {}
        self._listed: set[Asset] = set()

    def remember(self) -> ByAccount[Verification]:
        return by_account(self._records.items())

    def resume(self, memory: ByAccount[Verification]) -> None:
        self._records = {asset_of(own): own for _, _, records in with_accounts(memory) for own in records}

    def update(self, snapshot: Snapshot, config: Config, now: float) -> tuple[Verification, ...]:
        """Follow the streams that are to be verified, and return what is known of them."""
        queues = {own.asset for own in snapshot.stream_configs if own.acks_remove and own.replicas > 1}
        streams = (group for group in snapshot.groups if not group.asset.consumer)
        listed = {stream.asset: stream for stream in streams if _is_wanted(stream.asset, config)}
        # While a server is away, a stream that none lists may be there.
        members = (server for server in snapshot.servers if server.member)
        in_doubt = {own.domain for own in members if own.state != "ready" or own.just_started}
        in_doubt |= {own.domain for own in self._records} - {domain.name for domain in snapshot.domains}
        unloaded = {own.asset for domain in snapshot.domains for own in domain.symptoms}
        records = {
            asset: own
            for asset, own in self._records.items()
            if _is_wanted(asset, config)
            # One poll can miss a stream that is being scaled.
            and (asset.domain in in_doubt or asset in unloaded or asset in self._listed)
        }
        for asset, stream in listed.items():
            record = _followed(self._records.get(asset), stream, now)
            records[asset] = replace(record, can_be_verified=asset not in queues)
        longest = _OVERDUE_AFTER_ROUNDS * config.verify.every
        self._records = {
            asset: replace(own, is_overdue=own.can_be_verified and own.age(now) > longest)
            for asset, own in records.items()
        }
        self._listed = set(listed)
        return tuple(self._records.values())

    def next_due(self, settings: Verify, now: float) -> Asset | None:
        """Return the listed stream that has been due for longest."""
        due = [(_due_at(self._records[asset], settings, now), asset) for asset in self._listed]
        return min((own for own in due if own[0] <= now), default=(0, None))[1]

    def note_events(self, events: Iterable[Event]) -> None:
        """Once a repair has ended, each damaged stream is due, because a run does not name its own."""
        runs = (own for own in events if isinstance(own, Operation))
        if any(run.command == "repair" and run.change == "ended" for run in runs):
            self._records |= {
                asset: replace(own, tried_at=None) for asset, own in self._records.items() if own.damaged
            }

    def note(self, stream: Group, result: StreamResult, now: float) -> None:
        record = self._records.get(stream.asset)
        if record is None or not stream.is_same_stream(record):
            return
        found = _damaged_copies(result)
        judged = {*result.servers("good"), *(copy.server for copy in found)}
        # A queue has no good copy, so reading one in full is all that can clear it.
        if not record.can_be_verified:
            judged |= {copy.server for copy in result.copies if copy.read_in_full}
        earlier = (own for own in record.damaged if own.server in stream.members)
        damaged = (*found, *(copy for copy in earlier if copy.server not in judged))
        is_unread = result.status == "unverified"
        self._records[stream.asset] = replace(
            record,
            status="damaged" if damaged else result.status,
            reason=record.reason if damaged and is_unread else result.reason,
            members=stream.members,
            tried_at=now,
            verified_at=record.verified_at if is_unread else now,
            damaged=damaged,
        )


def _is_wanted(asset: Asset, config: Config) -> bool:
    login = config.accounts.get(asset.account)
    is_excluded = matches_stream(config.verify.exclude_streams, asset.account, asset.stream)
    return bool(login and login.url) and not is_excluded


def _followed(record: Verification | None, stream: Group, now: float) -> Verification:
    asset = stream.asset
    if record is None or not stream.is_same_stream(record):
        return Verification(asset.domain, asset.account, asset.stream, stream.created, stream.raft_group, now)
    record = replace(record, created=stream.created, raft_group=stream.raft_group)
    # Only a leader lists the members reliably.
    if not record.members or record.members == stream.members or not stream.reported_by_leader:
        return record
    if record.damaged:
        return replace(record, tried_at=None)
    return replace(record, tried_at=None, status="unverified", reason=_MEMBERS_CHANGED)


def _due_at(record: Verification, settings: Verify, now: float) -> float:
    # A time in the future is from before the clock was set back.
    if record.tried_at is None or record.tried_at > now:
        return min(record.verified_at or 0, now)
    is_settled = record.status == "identical" or (
        record.status == "unverified" and not record.can_be_verified
    )
    return record.tried_at + (settings.every if is_settled else min(settings.retry, settings.every))


def _damaged_copies(result: StreamResult) -> list[DamagedCopy]:
    """Those that reading has found. The counts speak for themselves at every poll."""
    differing = [copy for copy in result.copies if copy.missing or copy.differing or copy.extra]
    if any(copy.status == "damaged" for copy in differing):
        differing = [copy for copy in differing if copy.status == "damaged"]
    elif any(copy.extra for copy in differing):
        differing = [copy for copy in differing if copy.extra]
    return [
        DamagedCopy(copy.server, copy.reason, copy.status == "damaged" and not result.forked)
        for copy in differing
    ]
