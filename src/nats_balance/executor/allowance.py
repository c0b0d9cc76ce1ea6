"""How much a run may still move: what the operator agreed to, within the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.model.snapshot import Group
from nats_balance.planner.safe_moves import StreamMove


@dataclass(frozen=True)
class Budget:
    moves: int | None = None
    bytes: int | None = None

    def is_too_small_for(self, stream: Group) -> bool:
        return self.bytes is not None and stream.bytes > self.bytes


class Allowance:
    """A new plan may put other moves in place of the agreed ones, but not more moves or more bytes."""

    def __init__(self, agreed: Sequence[StreamMove], budget: Budget) -> None:
        self.budget = budget
        self._agreed_moves, self._agreed_bytes = len(agreed), sum(move.group.bytes for move in agreed)
        self._agreed_sizes = {move.group.asset: move.group.bytes for move in agreed}
        self._moves = self._bytes = self._bytes_as_agreed = 0

    def has_room_for(self, stream: Group) -> bool:
        has_bytes = self._bytes_as_agreed + self._size_as_agreed(stream) <= self._agreed_bytes
        return self._moves < self._agreed_moves and has_bytes and self.has_budget_for(stream)

    def has_budget_for(self, stream: Group) -> bool:
        moves, size = self.budget.moves, self.budget.bytes
        return (moves is None or self._moves < moves) and (size is None or self._bytes + stream.bytes <= size)

    def take(self, stream: Group) -> None:
        self._count(stream, 1)

    def give_back(self, stream: Group) -> None:
        self._count(stream, -1)

    def _count(self, stream: Group, moves: int) -> None:
        self._moves += moves
        self._bytes += moves * stream.bytes
        self._bytes_as_agreed += moves * self._size_as_agreed(stream)

    def _size_as_agreed(self, stream: Group) -> int:
        """Whoever agrees to a stream's move knows that it goes on growing."""
        return min(stream.bytes, self._agreed_sizes.get(stream.asset, stream.bytes))
