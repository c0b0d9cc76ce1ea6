"""Each server's stalls and isolations: the totals, and the recent ones."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from nats_balance.model.snapshot import ServerName
from nats_balance.stalls.timing import Interruption, Timing


@dataclass(frozen=True)
class Responsiveness:
    """Of one server that is timed."""

    slowest: float | None
    stalls: int
    stall_seconds: float
    isolations: int
    recent_stalls: list[Interruption]
    recent_doubts: int
    """Times that it was unreachable, with nothing to show whether it was running."""


@dataclass
class StallTotals:
    _totals: Counter[tuple[ServerName, str]] = field(default_factory=Counter)
    _seconds: dict[ServerName, float] = field(default_factory=lambda: defaultdict(float))
    _recent: list[Interruption] = field(default_factory=list)

    def remember(self) -> list[Interruption]:
        """The totals are left out, because a counter starts again with its process."""
        return self._recent

    def resume(self, recent: list[Interruption]) -> None:
        self._recent = recent

    def update(self, timing: Timing, now: float, window: float) -> dict[ServerName, Responsiveness]:
        for interruption in timing.interruptions:
            self._totals[interruption.server, interruption.kind] += 1
            if interruption.kind == "stall":
                self._seconds[interruption.server] += interruption.seconds
            if interruption.kind == "stall" or not interruption.confirmed:
                self._recent.append(interruption)
        self._recent = [each for each in self._recent if now - each.began - each.seconds < window]
        by_server = defaultdict(list)
        for each in self._recent:
            by_server[each.server].append(each)
        # One that has not answered since the exporter's start is not timed, and may have stalled before.
        slowest_by_server: dict[ServerName, float | None] = {**dict.fromkeys(by_server), **timing.slowest}
        return {
            server: Responsiveness(
                slowest,
                stalls=self._totals[server, "stall"],
                stall_seconds=self._seconds[server],
                isolations=self._totals[server, "isolation"],
                recent_stalls=[each for each in by_server[server] if each.kind == "stall"],
                recent_doubts=sum(each.kind == "unreachable" for each in by_server[server]),
            )
            for server, slowest in slowest_by_server.items()
        }
