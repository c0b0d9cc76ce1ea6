"""One configured target over time, with every endpoint that it leads to."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from nats_balance.collect.endpoint_poller import EndpointPoller, Round
from nats_balance.common.clock import Clock
from nats_balance.common.expiring_semaphore import ExpiringSemaphore
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Failure, ServerName, TargetStatus
from nats_balance.transport.endpoint import Endpoint, Source
from nats_balance.transport.errors import ReadError, bugs_as_read_errors, within


class RememberedTarget(Struct):
    label: str
    other_addresses: list[str]
    servers: dict[str, ServerName]
    """By address: the server that it last led to."""


class TargetPoller:
    def __init__(self, source: Source, config: Config, clock: Clock, failures: Failures) -> None:
        self.source = source
        self.endpoints: dict[str, EndpointPoller] = {}
        """By address."""
        self.error: ReadError | None = None
        """Why it led to no endpoint in this poll."""
        self._config, self._clock = config, clock
        self._failures = failures
        self._listed: set[str] = set()
        self._recalled_servers: dict[str, ServerName] = {}

    def remember(self) -> RememberedTarget:
        servers = {address: own.last_seen for address, own in self.endpoints.items() if own.last_seen}
        label, addresses = self.source.target.label, self.source.known_addresses()
        return RememberedTarget(label, addresses, self._recalled_servers | servers)

    def resume(self, memory: RememberedTarget) -> None:
        self.source.recall(memory.other_addresses)
        self._recalled_servers = memory.servers

    async def read(self, this_round: Round, in_flight: ExpiringSemaphore) -> None:
        self.error, self._listed = None, set()
        for poller in self.endpoints.values():
            poller.view = poller.side_error = None
        try:
            with bugs_as_read_errors(self._failures, "target"):
                endpoints = await within(self._config.timeout, self.source.endpoints())
            if len(endpoints) > self._config.limits.targets:
                raise ReadError(
                    "too_large", f"it leads to {len(endpoints)} servers, more than limits.targets"
                )
        except ReadError as error:
            self.error = ReadError(error.reason, str(error))
            return
        await self._read_endpoints(endpoints, this_round, in_flight)
        if all(poller.error for poller in self.endpoints.values()):
            await self._read_endpoints(self.source.recalled_endpoints(), this_round, in_flight)
        self._recalled_servers = {}
        for address in self.endpoints.keys() - self._listed:
            await self.endpoints.pop(address).close()

    async def close(self) -> None:
        await asyncio.gather(*(poller.close() for poller in self.endpoints.values()))
        await self.source.close()

    def failures(self) -> list[tuple[EndpointPoller | None, ReadError]]:
        """With the endpoint that failed, or None where the whole target did."""
        if self.error:
            return [(None, self.error)]
        return [
            (poller, poller.error)
            for poller in self.endpoints.values()
            if poller.error and (poller.last_seen or not poller.endpoint.guessed)
        ]

    def status(self) -> TargetStatus:
        target = self.source.target
        leads_to_several = target.is_system_account or target.resolves_each_poll or self._config.discover
        failures = []
        for poller, error in self.failures():
            message = f"{poller.endpoint.address}: {error}" if poller and leads_to_several else str(error)
            server = poller.last_seen.name if poller and poller.last_seen else ""
            failures.append(Failure(error.reason, message, server))
        up = not self.error and any(not poller.error for poller in self.endpoints.values())
        return TargetStatus(target.label, up, tuple(failures))

    async def _read_endpoints(
        self, endpoints: Sequence[Endpoint], this_round: Round, in_flight: ExpiringSemaphore
    ) -> None:
        await asyncio.gather(*(self._read_endpoint(own, this_round, in_flight) for own in endpoints))

    async def _read_endpoint(
        self, endpoint: Endpoint, this_round: Round, in_flight: ExpiringSemaphore
    ) -> None:
        if endpoint.address in self._listed or len(self._listed) >= self._config.limits.targets:
            return
        self._listed.add(endpoint.address)
        if endpoint.address not in self.endpoints:
            self.endpoints[endpoint.address] = EndpointPoller(
                endpoint, self._config, self._clock, self._failures
            )
            self.endpoints[endpoint.address].last_seen = self._recalled_servers.get(endpoint.address)
        poller = self.endpoints[endpoint.address]
        poller.endpoint = endpoint
        if poller.backing_off:
            return
        async with in_flight.take():
            await poller.read(this_round)
            if poller.error:
                return
            neighbours = await poller.neighbours()
        await self._read_endpoints(neighbours, this_round, in_flight)
