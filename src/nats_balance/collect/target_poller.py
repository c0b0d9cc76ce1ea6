"""One configured target over time, with every endpoint that it leads to."""

import asyncio

from nats_balance.collect.endpoint_poller import EndpointPoller, Round
from nats_balance.common.clock import Clock
from nats_balance.common.expiring_semaphore import ExpiringSemaphore
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Failure, TargetStatus
from nats_balance.transport.endpoint import Endpoint, Source
from nats_balance.transport.errors import ReadError, bugs_as_read_errors, within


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
        await asyncio.gather(
            *(self._read_endpoint(endpoint, this_round, in_flight) for endpoint in endpoints)
        )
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
        poller = self.endpoints[endpoint.address]
        poller.endpoint = endpoint
        if poller.backing_off:
            return
        async with in_flight.take():
            await poller.read(this_round)
            if poller.error:
                return
            neighbours = await poller.neighbours()
        await asyncio.gather(
            *(self._read_endpoint(neighbour, this_round, in_flight) for neighbour in neighbours)
        )
