"""Spreading work over servers as evenly as a flow network allows, exactly."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

Node = Hashable


class Network:
    """Units start at nodes and must end on servers.

    A server's node is its name; other nodes are no strings.
    """

    def __init__(self, servers: Sequence[str]) -> None:
        self.servers = list(servers)
        # Numbered, because networkx hashes nodes often and its tie-breaks follow their hashes.
        self._numbers: dict[Node, int] = {name: number for number, name in enumerate(self.servers)}
        self._supply: Counter[int] = Counter()
        self._arcs: dict[tuple[int, int], tuple[int | None, int]] = {}

    def supply(self, node: Node, units: int) -> None:
        self._supply[self._number(node)] += units

    def connect(self, tail: Node, head: Node, capacity: int | None = None, cost: int = 0) -> None:
        self._arcs[self._number(tail), self._number(head)] = capacity, cost

    def even_loads(self) -> dict[str, Fraction]:
        """The most even loads when units are divisible, which are unique.

        Try to give every server the mean. If that fails, the minimum cut separates the servers that
        must take more from those that cannot, and each side is the same problem again.
        """
        loads: dict[int, Fraction] = {}
        supply = self._supply.copy()
        parts = [set(self._numbers.values())]
        while parts:
            part = parts.pop()
            servers = [node for node in part if node < len(self.servers)]
            total = sum(supply[node] for node in part)
            crowded = self._crowded_side(part, supply, servers, total) if len(servers) > 1 and total else None
            if not crowded:
                loads |= {server: Fraction(total, len(servers)) for server in servers}
                continue
            for (tail, head), (capacity, _) in self._arcs.items():
                if capacity and tail in crowded and head in part and head not in crowded:
                    supply[tail] -= capacity
                    supply[head] += capacity
            parts += [crowded, part - crowded]
        return {name: loads[number] for number, name in enumerate(self.servers)}

    def cheapest_even_flow(self) -> dict[Node, dict[Node, int]]:
        """Of the most even spreads of whole units, the one that costs least; as units by tail and head.

        Every such spread rounds the divisible loads up or down, and rounds up equally many of those
        between the same two integers. So evenness is a constraint here, and only cost is minimised.
        """
        import networkx as nx

        demand = defaultdict(int, {node: -units for node, units in self._supply.items()})
        remainders: dict[int, Fraction] = defaultdict(Fraction)
        graph: nx.DiGraph[int] = nx.DiGraph()
        for (tail, head), (capacity, cost) in self._arcs.items():
            graph.add_edge(tail, head, weight=cost, capacity=math.inf if capacity is None else capacity)
        for server, load in enumerate(self.even_loads().values()):
            demand[server] += (floor := math.floor(load))
            if load > floor:
                graph.add_edge(server, -1 - floor, capacity=1)
                remainders[-1 - floor] += load - floor
        demand.update({node: int(units) for node, units in remainders.items()})
        graph.add_nodes_from((node, {"demand": units}) for node, units in demand.items())
        flow = nx.network_simplex(graph)[1]
        nodes = list(self._numbers)
        return {
            nodes[tail]: {nodes[head]: int(units) for head, units in heads.items() if units and head >= 0}
            for tail, heads in flow.items()
            if tail >= 0
        }

    def _number(self, node: Node) -> int:
        return self._numbers.setdefault(node, len(self._numbers))

    def _crowded_side(
        self, part: set[int], supply: Counter[int], servers: list[int], total: int
    ) -> set[int] | None:
        # Imported late: it takes a third of a second, and most commands solve no flow.
        import networkx as nx

        source, sink, scale = -1, -2, len(servers)  # Scaled, so that the mean is a whole number.
        graph: nx.DiGraph[int] = nx.DiGraph()
        graph.add_nodes_from((source, sink, *part))
        for (tail, head), (capacity, _) in self._arcs.items():
            if tail in part and head in part:
                graph.add_edge(tail, head, **({} if capacity is None else {"capacity": capacity * scale}))
        offered = 0
        for node in part:
            surplus = supply[node] * scale - (total if node < len(self.servers) else 0)
            graph.add_edge(*((source, node) if surplus > 0 else (node, sink)), capacity=abs(surplus))
            offered += max(surplus, 0)
        placed, (crowded, _) = nx.minimum_cut(graph, source, sink)
        return None if placed == offered else set(crowded) - {source}
