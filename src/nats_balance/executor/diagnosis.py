"""Finds out, for each round of a repair, what is wrong with the stream and what a rebuild must allow for."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import listing
from nats_balance.executor.config_ages import ConfigAges
from nats_balance.executor.events import Emit
from nats_balance.executor.verify import verify_streams
from nats_balance.model.snapshot import Asset, Group, StreamConfig
from nats_balance.model.verification import RepairMark, StreamResult, repair_mark
from nats_balance.planner.rebuild import ConsumerSettings, Situation
from nats_balance.planner.repair_targets import Targets, targets_of
from nats_balance.reader.reader import Reader
from nats_balance.verify.logins import Logins

_MOST_READINGS = 3


@dataclass(frozen=True)
class Diagnosis:
    result: StreamResult
    situation: Situation
    mark: RepairMark | None
    """Left by a run that did not end."""

    @property
    def needs_repair(self) -> bool:
        return bool(self.mark or self.situation.targets.to_rebuild)

    @property
    def caveat(self) -> str:
        return "" if self.result.status == "identical" else ", as far as its leader and the counts show"

    def was_read(self, server: str | None) -> bool:
        return any(copy.server == server and copy.read_in_full for copy in self.result.copies)

    def mark_for(self, replicas: int) -> RepairMark:
        """Return what must be put back after a scale-down to that many."""
        situation = self.situation
        lowered = {name: own.replicas for name, own in situation.consumers.items() if own.replicas > replicas}
        return RepairMark(situation.config.replicas, tuple(situation.targets.good), lowered)


class Diagnoser:
    """Its methods raise UnanswerableError and ReadError."""

    def __init__(self, asset: Asset, keep: str | None, reader: Reader, logins: Logins, emit: Emit) -> None:
        self._asset, self._keep, self._reader, self._logins, self._emit = asset, keep, reader, logins, emit
        self._config_ages = ConfigAges(reader.clock)
        self._good: set[str] = set()
        self._damaged: set[str] = set()
        """By earlier rounds. A queue's copy can be read only while it leads."""

    def forget(self, *servers: str) -> None:
        """Their copies are gone, and any that they get are new."""
        self._good -= set(servers)
        self._damaged -= set(servers)
        self._keep = None if self._keep in servers else self._keep

    async def diagnose(self) -> Diagnosis:
        """Verify the stream, from the reader's latest state."""
        stream, api = self.stream(), await self._logins.api(self._asset)
        mark = repair_mark((await api.info()).config.get("metadata"))
        if mark and not self._good:
            self._good = set(mark.good) & set(stream.members)
            self._keep = self._keep if self._keep in stream.members else None
        if self._keep and self._keep not in stream.members:
            raise UnanswerableError(
                f"--keep: its copies are on {listing(stream.members)}, and not {self._keep}"
            )
        kept = [self._keep] if self._keep else self._good
        family, result = await self._verify(kept)
        targets = targets_of(family, self._config(), self._with_earlier_damage(result), self._keep)
        self._good = set(targets.good)
        self._damaged |= set(result.servers("damaged"))
        mark = mark and replace(mark, good=tuple(targets.good))
        return Diagnosis(result, await self._situation(targets), mark)

    async def _verify(self, kept: Collection[str]) -> tuple[list[Group], StreamResult]:
        """A queue is judged by its counts, which must hold still: reading a corrupt block lowers them."""
        reader = self._reader
        for _ in range(_MOST_READINGS):
            family, faults = reader.latest.family(self._asset), _faults_of(self.stream())
            (result,) = await verify_streams(reader, [self.stream()], self._emit, kept, are_named=True)
            self._damaged |= {own.server for own in result.copies if own.missing and own.status == "damaged"}
            if not self._config().acks_remove:
                return family, result
            await reader.read_confirmed()
            if _faults_of(self.stream()) == faults:
                return family, result
        raise UnanswerableError("the counts of its copies keep changing; run this again")

    async def refreshed(self, diagnosis: Diagnosis) -> Diagnosis:
        """Keep the verification, and take all else from the reader's latest state."""
        if self.stream().members != diagnosis.situation.stream.members:
            raise UnanswerableError("its members have changed since it was verified; run this again")
        return Diagnosis(diagnosis.result, await self._situation(diagnosis.situation.targets), diagnosis.mark)

    def _with_earlier_damage(self, result: StreamResult) -> StreamResult:
        copies = (
            replace(own, status="damaged") if own.server in self._damaged and own.status == "unknown" else own
            for own in result.copies
        )
        return replace(result, copies=tuple(copies))

    async def _situation(self, targets: Targets) -> Situation:
        state, stream = self._reader.latest, self.stream()
        domain, cluster = state.domain_of(self._asset), state.cluster_of(stream)
        if domain is None or cluster is None:
            raise UnanswerableError(f"no data from the cluster of {self._asset}")
        family, consumers = state.family(self._asset), {}
        api = await self._logins.api(self._asset)
        for group in family if targets.to_rebuild else ():
            if group.asset.consumer and (info := await api.consumer_info(group.asset.consumer)):
                is_passing = info.config.get("ack_policy") == "none" and not info.config.get("durable_name")
                is_watcher = is_passing and bool(info.config.get("mem_storage"))
                consumers[group.asset.consumer] = ConsumerSettings(
                    info.config.get("num_replicas", 0), is_watcher
                )
        tiers, ages = list((await api.account_info()).tiers), self._config_ages.at(state)
        return Situation(
            state.snapshot, domain, cluster, family, self._config(), targets, consumers, tiers, ages
        )

    def stream(self) -> Group:
        """Return it as the reader's latest state has it."""
        if (stream := self._reader.latest.group(self._asset)) is None:
            raise UnanswerableError(f"no server lists {self._asset}")
        return stream

    def _config(self) -> StreamConfig:
        for config in self._reader.latest.snapshot.stream_configs:
            if config.asset == self._asset:
                return config
        raise UnanswerableError(f"the config of {self._asset} could not be read")


def _faults_of(stream: Group) -> set[tuple[str, str]]:
    return {(fault.server, fault.kind) for fault in stream.faults}
