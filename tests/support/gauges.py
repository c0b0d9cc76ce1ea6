"""What the gauges must be, worked out from the JetStream API's answers."""

from collections import Counter

import pytest

from tests.support import solver
from tests.support.workload import leaders


def assert_gauges_match(scrape, facts, names):
    def everywhere(counts):
        return {name: counts[name] for name in names}

    def over_mean(counts):
        return pytest.approx({name: counts[name] * len(names) / sum(counts.values()) for name in names})

    for kind in ("stream", "consumer"):
        led = leaders(facts, kind)
        seats = [fact.members for fact in facts if fact.kind == kind and len(fact.members) > 1]
        fair = solver.fair_loads(names, seats)
        held = Counter(member for fact in facts if fact.kind == kind for member in fact.members)
        assert scrape.by_server("server_leaders", kind=kind) == everywhere(led)
        assert scrape.by_server("server_leader_share_ratio", kind=kind) == pytest.approx(
            {n: led[n] / len(seats) for n in names}
        )
        assert scrape.by_server("server_leader_fair_share_ratio", kind=kind) == pytest.approx(
            {n: float(fair[n] / len(seats)) for n in names}
        )
        assert scrape.by_server("server_replicas", kind=kind) == everywhere(held)
        assert scrape.by_server("server_replica_skew_ratio", kind=kind) == over_mean(held)
        assert scrape.by("state", "groups", kind=kind) == {
            "healthy": len(seats),
            "moving": 0,
            "degraded": 0,
            "leaderless": 0,
        }
    for storage, limit in (("file", 2**30), ("memory", 2**28)):
        used = stored(facts, storage)
        assert scrape.by_server("server_storage_bytes", storage=storage) == everywhere(used)
        assert scrape.by_server("server_storage_skew_ratio", storage=storage) == over_mean(used)
        assert scrape.by_server("server_storage_limit_bytes", storage=storage) == dict.fromkeys(names, limit)
    top = {
        (own["server_name"], own["account"], own["stream"]): size
        for own, size in scrape.select("server_top_stream_bytes")
    }
    assert top == {(m, f.account, f.stream): f.bytes for f in facts if f.kind == "stream" for m in f.members}

    stream, *consumers = [
        f for f in facts if (f.account, f.stream) == ("SHOP", "ORDERS") and len(f.members) > 1
    ]
    shared = sum(consumer.leader == stream.leader for consumer in consumers) / len(consumers)
    assert scrape.by("account", "stream_colocation_ratio", stream="ORDERS") == {"SHOP": shared}
    assert scrape.value("colocated_streams") == (shared > 0.5)


def stored(facts, storage):
    used = Counter()
    for fact in facts:
        used.update(dict.fromkeys(fact.members, fact.bytes if fact.storage == storage else 0))
    return used
