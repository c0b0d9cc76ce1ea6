"""Decides which copies a difference speaks against.

No rebuild may drop a message that could have been acknowledged, and that only one side has. So where
that is possible the copies count as forked, and the operator chooses.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from nats_balance.verify.compare import Difference, Holders
from nats_balance.verify.ranges import Ranges

_RANGES_SHOWN = 20


@dataclass
class Damage:
    missing: Ranges = field(default_factory=lambda: Ranges(_RANGES_SHOWN))
    differing: Ranges = field(default_factory=lambda: Ranges(_RANGES_SHOWN))
    extra: Ranges = field(default_factory=lambda: Ranges(_RANGES_SHOWN))
    is_certain: bool = False
    """Otherwise it disagrees with another copy, and either may be right."""

    @property
    def count(self) -> int:
        return self.missing.count + self.differing.count + self.extra.count


class Blame:
    def __init__(
        self, servers: Sequence[str], odd_by_counts: Collection[str], kept: Collection[str], has_limits: bool
    ) -> None:
        """`kept` are the copies that the operator has chosen. They decide what evidence cannot.

        With `has_limits`, the stream removes old messages by their number or size.
        """
        self.damage = {server: Damage() for server in servers}
        self.is_forked = False
        self._odd_by_counts, self.kept = set(odd_by_counts), set(kept)
        self._with_other_contents: set[str] = set()
        self._has_limits = has_limits
        self._lost = Counter[str]()

    def add(self, differences: Sequence[Difference]) -> None:
        """In rising order."""
        for own in differences:
            if len(own.versions) > 1:
                self._for_contents(own)
        absences = [(own, lacking) for own in differences if (lacking := self._lacking(own))]
        # What the plain cases show is evidence for the others.
        for own, lacking in absences:
            if not self._may_be_extra(own, lacking):
                for server in lacking:
                    self._lost[server] += own.count
        for own, lacking in absences:
            self._for_absence(own, lacking)

    def _for_contents(self, own: Difference) -> None:
        right = self._right_version(own)
        for holders in own.versions:
            if holders == right:
                continue
            for server in holders:
                self.damage[server].differing.add(own.first, own.last, own.count)
                self.damage[server].is_certain |= right is not None
            if right is None:
                self.is_forked = True
                continue
            self._with_other_contents.update(holders)
            # With the same times they are the same messages, stored differently.
            are_others = own.times[own.versions.index(holders)] != own.times[own.versions.index(right)]
            if are_others and not own.is_out_of_place(holders) and self.kept.isdisjoint(right):
                self.is_forked = True

    def _right_version(self, own: Difference) -> Holders | None:
        chosen = [holders for holders in own.versions if self.kept.intersection(holders)]
        if len(chosen) == 1:
            return chosen[0]
        in_place = [holders for holders in own.versions if not own.is_out_of_place(holders)]
        for holders in own.versions:
            if self._is_majority(holders):
                return holders if holders in in_place or not in_place else None
        return in_place[0] if len(in_place) == 1 else None

    def _lacking(self, own: Difference) -> set[str]:
        return set(self.damage) - _holders(own)

    def _may_be_extra(self, own: Difference, lacking: set[str]) -> bool:
        """Whether the holders may have missed a removal. Otherwise the others have lost the messages."""
        holders = _holders(own)
        if holders <= self._with_other_contents:
            return True
        # With equal counts, the others count the messages too, and cannot read them.
        counts_differ = holders <= self._odd_by_counts or lacking <= self._odd_by_counts
        is_outvoted = self._is_majority(lacking) or (self.kept <= lacking and bool(self.kept))
        return counts_differ and is_outvoted and not self._is_majority(holders)

    def _for_absence(self, own: Difference, lacking: set[str]) -> None:
        holders = _holders(own)
        if not self._may_be_extra(own, lacking) or (self.kept & holders and not self.kept & lacking):
            for server in lacking:
                self.damage[server].missing.add(own.first, own.last, own.count)
                self.damage[server].is_certain = True
            return
        is_settled = bool(self.kept & lacking) or self._are_no_loss(own, holders)
        for server in holders:
            self.damage[server].extra.add(own.first, own.last, own.count)
            self.damage[server].is_certain |= is_settled
        if not is_settled:
            self.is_forked = True
            for server in lacking:
                self.damage[server].missing.add(own.first, own.last, own.count)

    def _are_no_loss(self, own: Difference, holders: set[str]) -> bool:
        """Whether the holders' other damage explains messages that only they have."""
        if holders <= self._with_other_contents and all(map(own.is_out_of_place, own.versions)):
            return True
        # Under a limit, a copy that has lost messages keeps as many older ones in their place.
        return self._has_limits and all(
            self.damage[server].extra.count + own.count <= self._lost[server] for server in holders
        )

    def _is_majority(self, servers: Collection[str]) -> bool:
        return 2 * len(servers) > len(self.damage)


def _holders(own: Difference) -> set[str]:
    return {server for holders in own.versions for server in holders}
