"""The pods that someone wants to stop, and that the guard has denied."""

from dataclasses import dataclass

from nats_balance.common.clock import Clock

_RETRY_SECONDS = 120
"""Whoever evicts asks again within this time, and so does a controller whose pod was touched."""
_BACK_OFF_SECONDS = 1200
"""The controller's longest is 1,000 s."""


@dataclass
class HeldPod:
    since: float
    asked_at: float
    forget_at: float
    reason: str
    uid: str
    """Empty where the pod could not be read."""
    controller_waits: bool = False
    """For a change to the pod, or for the end of its back-off."""


class HeldPods(dict[str, HeldPod]):
    """By name."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def hold(self, pod: str, uid: str, reason: str, *, by_controller: bool) -> bool:
        """Return whether the reason is new."""
        now = self._clock.now()
        held = self.setdefault(pod, HeldPod(now, now, now, "", uid))
        is_new, held.reason = reason != held.reason, reason
        held.asked_at = now
        held.controller_waits |= by_controller
        held.forget_at = max(held.forget_at, now + (_BACK_OFF_SECONDS if by_controller else _RETRY_SECONDS))
        return is_new

    def expect_retry(self, pod: str) -> None:
        if held := self.get(pod):
            held.controller_waits, held.forget_at = False, self._clock.now() + _RETRY_SECONDS

    def forget_abandoned(self) -> None:
        for pod in [pod for pod, held in self.items() if self._clock.now() > held.forget_at]:
            del self[pod]
