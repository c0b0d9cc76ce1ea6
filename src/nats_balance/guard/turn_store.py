"""Where the turn is kept: in a Lease that all instances of the guard share, or in memory."""

from typing import NamedTuple, Protocol

import msgspec

from nats_balance.guard.kubernetes import ApiError, KubernetesApi

_TURN_ANNOTATION = "nats-balance/turn"
_CONFLICT = 409


class Turn(msgspec.Struct, frozen=True):
    """Guards of different releases meet, so fields may only be added."""

    pod: str
    process: str
    """The id that its server had at the yes."""
    granted: float
    """Seconds since 1970. It tells two turns of one process apart."""


class Stored(NamedTuple):
    turn: Turn | None
    version: str


class TurnStore(Protocol):
    async def read(self) -> Stored:
        """Raises ApiError."""

    async def replace(self, before: Stored, turn: Turn | None) -> bool:
        """Return False if it has changed since `before` was read. Raises ApiError."""


class MemoryStore:
    def __init__(self) -> None:
        self._stored = Stored(None, "0")

    async def read(self) -> Stored:
        return self._stored

    async def replace(self, before: Stored, turn: Turn | None) -> bool:
        if before != self._stored:
            return False
        self._stored = Stored(turn, str(int(before.version) + 1))
        return True


class LeaseStore:
    def __init__(self, api: KubernetesApi) -> None:
        self._api = api

    async def read(self) -> Stored:
        metadata = (await self._api.lease()).metadata
        text = (metadata.annotations or {}).get(_TURN_ANNOTATION)
        try:
            return Stored(msgspec.json.decode(text, type=Turn) if text else None, metadata.resource_version)
        except msgspec.DecodeError:
            raise ApiError(
                f"the annotation {_TURN_ANNOTATION} of the guard's Lease is damaged; remove it"
            ) from None

    async def replace(self, before: Stored, turn: Turn | None) -> bool:
        annotations = {_TURN_ANNOTATION: msgspec.json.encode(turn).decode() if turn else None}
        try:
            await self._api.patch_lease(
                {
                    "metadata": {"resourceVersion": before.version, "annotations": annotations},
                    # For `kubectl get lease`.
                    "spec": {"holderIdentity": turn.pod if turn else None},
                }
            )
        except ApiError as error:
            if error.status != _CONFLICT:
                raise
            return False
        return True
