"""The `verify` operation, and the verifications of `repair` and `apply`. It changes no stream."""

from collections.abc import Collection, Sequence

from nats_balance.analysis.facts import absent_names
from nats_balance.analysis.lookup import UnanswerableError, require_a_view
from nats_balance.checks.assessment import assess
from nats_balance.common.text import listing
from nats_balance.executor.events import Emit, Notice, Verified, Verifying
from nats_balance.model.snapshot import Asset, Group
from nats_balance.model.verification import StreamResult
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader
from nats_balance.report.catalog import Catalog
from nats_balance.report.verification import VerifyAnswer
from nats_balance.verify.logins import Logins
from nats_balance.verify.pace import Pace
from nats_balance.verify.result import unverified
from nats_balance.verify.stream import Surroundings, verify_stream

_ESTIMATE_AFTER_SECONDS = 1


async def verify(reader: Reader, names: Sequence[str], emit: Emit) -> VerifyAnswer:
    """Verify the streams named, or else all whose account has a login. May raise UserError."""
    state = await reader.read_confirmed()
    require_a_view(state.snapshot, state.domains)
    if names:
        streams = find_streams(reader, names)
        return VerifyAnswer(await verify_streams(reader, streams, emit, are_named=True), [])
    logins = reader.config.accounts
    if not logins:
        raise UnanswerableError("verify reads as a stream's own account; give a login with --account ID=URL")
    if others := sorted({own.asset.account for own in state.snapshot.groups} - logins.keys()):
        emit(
            Notice(f"There is no login for {listing(others)} (--account), so the streams there are left out.")
        )
    streams = [
        own for own in state.snapshot.groups if own.asset.kind == "stream" and own.asset.account in logins
    ]
    streams.sort(key=lambda stream: stream.asset)
    return VerifyAnswer(await verify_streams(reader, streams, emit), _why_incomplete(state, logins))


def find_streams(reader: Reader, names: Sequence[str]) -> list[Group]:
    """In the reader's latest state. Raises UnanswerableError."""
    state = reader.latest
    catalog = Catalog(assess(state.snapshot, state.domains, reader.config.checks))
    return list({(own := catalog.find_stream(name).group).asset: own for name in names}.values())


async def verify_streams(
    reader: Reader, streams: Sequence[Group], emit: Emit, kept: Collection[str] = (), are_named: bool = False
) -> list[StreamResult]:
    """Unless they `are_named`, leave out those that are deleted meanwhile."""
    progress, results = _Progress(streams, reader, emit), {}
    around = Surroundings(
        reader.clock,
        Pace(reader.config.verify.rate, reader.clock),
        reader.config.confirm_after,
        reader.read_confirmed,
        progress.note,
    )

    async def verify_one(planned: Group) -> StreamResult | None:
        state = reader.latest
        if reader.clock.now() - state.began > reader.config.interval + state.polling_seconds:
            state = await reader.read_confirmed()
        progress.begin(planned)
        if stream := state.group(planned.asset):
            return await verify_stream(stream, state, logins, around, kept)
        is_deleted = bool(state.domain_of(planned.asset)) and not absent_names(state.domains)
        return None if is_deleted and not are_named else unverified(planned, "no server lists it now")

    async with Logins(reader) as logins:
        to_repeat = []
        for planned in streams:
            result = await verify_one(planned)
            if result and _may_pass(result, reader):
                to_repeat.append(planned)
            elif result:
                results[planned.asset] = result
                emit(Verified(result))
        if to_repeat:
            await reader.read_confirmed()
        for planned in to_repeat:
            if result := await verify_one(planned):
                results[planned.asset] = result
                emit(Verified(result))
    return [results[stream.asset] for stream in streams if stream.asset in results]


def _may_pass(result: StreamResult, reader: Reader) -> bool:
    """Whether an election, a move or a deletion could be why no copy was read."""
    was_read = any(copy.read_in_full for copy in result.copies)
    return result.status == "unverified" and not was_read and result.account in reader.config.accounts


def _why_incomplete(state: ClusterState, accounts: Collection[str]) -> list[str]:
    reasons = []
    if absent := absent_names(state.domains):
        reasons.append(f"no data from {listing(absent)}, which may hold other streams")
    elif strangers := sorted(set(accounts) - set(state.snapshot.accounts) - _system_accounts(state)):
        reasons.append(f"no server lists the account {listing(strangers)}")
    unlisted = {
        symptom.asset
        for domain in state.snapshot.domains
        for symptom in domain.symptoms
        if symptom.asset.kind == "stream"
        and symptom.asset.account in accounts
        and not state.group(symptom.asset)
    }
    return [*reasons, f"no server runs {listing(sorted(unlisted))}"] if unlisted else reasons


def _system_accounts(state: ClusterState) -> set[str]:
    return {domain.system_account for domain in state.snapshot.domains}


class _Progress:
    """Over all streams, by their sizes."""

    def __init__(self, streams: Sequence[Group], reader: Reader, emit: Emit) -> None:
        self._sizes = {own.asset: max(1, own.bytes * len(own.members)) for own in streams}
        self._total, self._done = sum(self._sizes.values()), 0
        self._clock, self._emit, self._began = reader.clock, emit, reader.clock.now()
        self._stream, self._size = Asset(""), 0

    def begin(self, stream: Group) -> None:
        self._done += self._size
        self._stream, self._size = stream.asset, self._sizes.pop(stream.asset, 0)
        self.note(0)

    def note(self, part: float) -> None:
        done, spent = (self._done + part * self._size) / self._total, self._clock.now() - self._began
        left = spent * (1 - done) / done if done and spent > _ESTIMATE_AFTER_SECONDS else None
        self._emit(Verifying(self._stream, done, left))
