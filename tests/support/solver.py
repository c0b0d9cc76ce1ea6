"""Independent answers to the balancing problems: brute force and integer programming, no flows."""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp


def fair_loads(servers, seats):
    """Repeatedly take the set of servers with the most groups per server that have nowhere else to go."""
    loads, left, seats = {}, set(servers), [set(group) for group in seats]
    while left:
        subsets = [
            set(subset) for size in range(1, len(left) + 1) for subset in combinations(sorted(left), size)
        ]
        density = {
            frozenset(subset): Fraction(sum(group <= subset for group in seats), len(subset))
            for subset in subsets
        }
        densest = max(density, key=density.get)
        loads |= dict.fromkeys(densest, density[densest])
        seats = [group - densest for group in seats if not group <= densest]
        left -= densest
    return loads


def best_spread(servers, groups, caps=()):
    """The least sum of squared loads, and the fewest moves that reach it.

    `groups` holds (allowed servers, current leader); `caps` holds (group indexes, server, most on it).
    """
    if not groups:
        return 0, 0
    choices = [(index, server) for index, (allowed, _) in enumerate(groups) for server in allowed]
    # The k-th unit on a server costs 2k - 1, which adds up to the square of its load.
    units = [(server, k) for server in servers for k in range(1, len(groups) + 1)]
    weight = len(groups) + 1
    cost = [server != groups[index][1] for index, server in choices] + [
        weight * (2 * k - 1) for _, k in units
    ]
    rows = [([i == index for i, _ in choices] + [0] * len(units), 1, 1) for index in range(len(groups))]
    rows += [
        ([s == server for _, s in choices] + [-(s == server) for s, _ in units], 0, 0) for server in servers
    ]
    rows += [
        ([i in indexes and s == server for i, s in choices] + [0] * len(units), 0, most)
        for indexes, server, most in caps
    ]
    matrix, low, high = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
    result = milp(
        np.array(cost, dtype=float),
        constraints=LinearConstraint(matrix, low, high),
        bounds=Bounds(0, 1),
        integrality=1,
        options={"mip_rel_gap": 0},
    )
    assert result.success, result.message
    return divmod(round(result.fun), weight)


def can_be_emptied(estate, emptied):
    """Whether some placement of the replicas on `emptied` keeps every rule. It leaves the others alone."""
    replicas = [(stream, name) for name in emptied for stream in estate.on(name)]
    others = [name for name in estate.machines if name not in emptied]
    choices = [
        (stream, source, name)
        for stream, source in replicas
        for name in others
        if name not in stream.members
        and set(stream.tags) <= set(estate.machines[name].tags)
        and estate.machines[name].api_level >= stream.api_level
        and stream.max_bytes <= estate.free(name)
    ]
    if not choices:
        return not replicas
    rows = [([own is stream and at == source for own, at, _ in choices], 1, 1) for stream, source in replicas]
    for stream, _ in replicas:
        place_of = estate.zone if estate.unique_tag else str
        staying = [place_of(name) for name in stream.members if name not in emptied]
        for place in set(map(place_of, others)):
            row = [own is stream and place_of(name) == place for own, _, name in choices]
            rows.append((row, 0, 0 if place in staying else 1))
    for server in others:
        limit = estate.machines[server].limit
        limits = [
            (lambda stream: stream.bytes, 0.9 * limit - estate.used(server)),
            (lambda stream: stream.max_bytes, limit - estate.reserved(server)),
        ]
        if estate.max_ha_assets:
            room = estate.max_ha_assets - estate.raft_groups(server)
            limits.append((lambda stream: (stream.replicas > 1) * (1 + len(stream.consumers)), room))
        rows += [
            ([needs(stream) * (name == server) for stream, _, name in choices], 0, max(0, room))
            for needs, room in limits
        ]
    matrix, low, high = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
    constraints = LinearConstraint(matrix, low, high)
    return milp(np.zeros(len(choices)), constraints=constraints, bounds=Bounds(0, 1), integrality=1).success


def lightest_busiest(servers, groups):
    """The least load that the busiest server can have. `groups` holds (allowed servers, rate)."""
    choices = [(index, server) for index, (allowed, _) in enumerate(groups) for server in allowed]
    rows = [([i == index for i, _ in choices] + [0], 1, 1) for index in range(len(groups))]
    rows += [([groups[i][1] * (s == server) for i, s in choices] + [-1], -np.inf, 0) for server in servers]
    matrix, low, high = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
    result = milp(
        np.array([0] * len(choices) + [1], dtype=float),
        constraints=LinearConstraint(matrix, low, high),
        bounds=Bounds(0, [1] * len(choices) + [np.inf]),
        integrality=[1] * len(choices) + [0],
        options={"mip_rel_gap": 0.002},
    )
    assert result.success, result.message
    return result.fun
