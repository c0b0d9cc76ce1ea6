import gc
import sys

import pytest

from bench.fleet import Fleet
from tests.support.scrape import Scrape


@pytest.mark.hungry
async def test_5000_polls_with_churn_leave_memory_and_series_flat(simulate):
    fleet = Fleet.of(2)
    lasting = fleet.add_stream("LASTING", [0, 1])
    simulation = await simulate(fleet)
    monitor = simulation.watch().monitor
    marks = []
    for poll in range(5000):
        simulation.tick()
        fleet.accounts = {"APP": {"LASTING": lasting}}
        fleet.add_stream(f"S{poll}", [0, 1], account=f"A{poll}").add_consumer(f"c{poll}")
        lasting.consumers.clear()
        lasting.add_consumer(f"watcher{poll}", members=["nats-1"])
        lasting.elect(f"nats-{poll % 2}")
        publication = await monitor.poll()
        if poll in (999, 4999):
            # The simulated servers share this process, and keep every query.
            simulation.queries.clear()
            gc.collect()
            marks.append((sys.getallocatedblocks(), len(Scrape(publication.metrics.decode()).samples)))

    # One object leaked a poll would be 4,000 blocks.
    assert marks[1][0] - marks[0][0] < 2000
    assert marks[1][1] == marks[0][1]
    assert Scrape(publication.metrics.decode()).elections == {"meta": 0, "stream": 4999, "consumer": 0}
