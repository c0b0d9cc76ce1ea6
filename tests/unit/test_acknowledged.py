"""Copies of a work queue or an interest stream that differ: in acknowledged messages only, or in more."""

import pytest

from tests.support.copies import one_stream, serve, verdicts
from tests.support.exporter import run_here

EVERYONE = ["nats-0", "nats-1", "nats-2"]


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


def queue(simulation, copies, floors, retention="workqueue", filtered=False):
    """It ends at 100. `copies` has each one's first sequence and holes, and `floors` each consumer's."""
    for name in floors:
        simulation.fleet.accounts["APP"]["S"].add_consumer(name)

    def change(name, _poll, stream, _reply):
        first, holes = copies[int(name[-1])]
        stream["state"] |= {"first_seq": first, "last_seq": 100, "messages": 101 - first - holes}
        for consumer in stream.get("consumer_detail", ()):
            floor = floors[consumer["name"]]
            position = {"consumer_seq": floor, "stream_seq": floor}
            consumer |= {"delivered": position, "ack_floor": position, "num_pending": 100 - floor}
            if filtered:
                consumer["num_pending"] = 0
                consumer.get("config", {})["filter_subject"] = "S.some"

    serve(simulation, change, retention=retention)


@pytest.mark.parametrize("retention", ["workqueue", "interest"])
@pytest.mark.parametrize(
    ("copies", "floor", "keeping"),
    [
        ([(61, 0), (61, 0), (1, 0)], 60, ["nats-2"]),
        ([(61, 0), (31, 0), (1, 0)], 60, ["nats-1", "nats-2"]),
        ([(1, 0), (61, 0), (61, 0)], 60, ["nats-0"]),
        ([(101, 0), (101, 0), (1, 20)], 100, ["nats-2"]),
    ],
    ids=["one follower", "both followers", "the leader", "with holes, and nothing is needed"],
)
async def test_a_copy_that_keeps_acknowledged_messages_is_reported_and_blocks_nothing(
    simulation, retention, copies, floor, keeping
):
    queue(simulation, copies, {"c": floor}, retention)
    assert await verdicts(simulation) == (keeping, EVERYONE)


@pytest.mark.parametrize(
    ("copies", "floors", "options"),
    [
        ([(1, 0), (1, 0), (61, 0)], {"c": 59}, {}),
        ([(61, 0), (61, 10), (1, 0)], {"c": 60}, {}),
        ([(61, 0), (61, 0), (1, 60)], {"c": 60}, {}),
        ([(1, 0), (1, 0), (1, 30)], {"c": 100, "slow": 0}, {"retention": "interest"}),
        ([(1, 50), (1, 50), (31, 40)], {"c": 100}, {"filtered": True}),
        ([(1, 0), (1, 0), (61, 0)], {"c": 60}, {"retention": "limits"}),
    ],
    ids=[
        "one message is not acknowledged",
        "another copy has also lost a block",
        "a copy keeps as many as it has lost",
        "a second consumer needs them",
        "no consumer takes their subject",
        "acks remove nothing",
    ],
)
async def test_a_difference_in_a_message_that_is_needed_still_blocks(simulation, copies, floors, options):
    queue(simulation, copies, floors, **options)
    blamed, may_restart = await verdicts(simulation)
    assert (bool(blamed), "nats-0" in may_restart) == (True, False)


async def test_holes_in_the_fuller_copy_block_and_the_step_is_a_purge_that_loses_nothing(simulation):
    queue(simulation, [(61, 0), (61, 0), (1, 5)], {"c": 60})
    answer = await run_here("can-restart", "--server", "nats-1", *simulation.urls.values())
    assert (answer.code, "`nats stream purge --seq=61 -- S`" in answer.out) == (1, True)


@pytest.mark.parametrize(("version", "is_named"), [("2.12.8", True), ("2.14.0", False)])
async def test_sourcing_is_named_as_the_cause_only_on_versions_where_it_is_one(simulation, version, is_named):
    simulation.fleet.add_stream("ARCHIVE", [0], size=10**6)
    queue(simulation, [(101, 0), (1, 0), (1, 0)], {"c": 0}, "interest")

    def with_a_source(edit):
        def edited(page, reply):
            edit(page, reply)
            reply["version"] = version
            for account in reply.get("account_details", ()):
                for stream in account["stream_detail"]:
                    if stream["name"] == "ARCHIVE":
                        stream["sources"] = [{"name": "S", "active": 1}]

        return edited

    simulation.edit = {name: with_a_source(edit) for name, edit in simulation.edit.items()}
    report = await run_here("check", "--json", *simulation.urls.values())

    (finding,) = report.check("replica_diverged")["findings"]
    assert ("APP/ARCHIVE sources from it" in finding["message"]) == is_named
    assert ("Rebuild that copy" in str(report.json)) != is_named


async def test_holes_block_only_until_the_acks_have_passed_them_and_a_new_one_blocks_again(simulation):
    simulation.fleet.accounts["APP"]["S"].consumers.clear()
    simulation.fleet.accounts["APP"]["S"].add_consumer("worker")
    now = {"floor": 60, "end": 100, "holes": 5}

    def change(name, _poll, stream, _reply):
        first, holes = (1, now["holes"]) if name == "nats-2" else (now["floor"] + 1, 0)
        stream["state"] |= {
            "first_seq": first,
            "last_seq": now["end"],
            "messages": now["end"] + 1 - first - holes,
        }
        for consumer in stream.get("consumer_detail", ()):
            position = {"consumer_seq": now["floor"], "stream_seq": now["floor"]}
            consumer |= {
                "delivered": position,
                "ack_floor": position,
                "num_pending": now["end"] - now["floor"],
            }

    serve(simulation, change, retention="workqueue")
    watcher = simulation.watch()

    async def is_counted_on(**changes):
        now.update(changes)
        for _ in range(4):
            scrape = await watcher.poll()
        return scrape.status("group_degraded") == "ok"

    assert not await is_counted_on()
    assert not await is_counted_on(floor=99, end=150)
    assert await is_counted_on(floor=100, end=200)
    # Under a newer leader it removes what the others do, and keeps its surplus.
    assert await is_counted_on(floor=150, holes=55)
    assert not await is_counted_on(holes=56)
    assert await is_counted_on(floor=200, end=300, holes=106)


async def test_one_kept_message_on_a_busy_queue_blocks_only_until_the_acks_have_passed_its_end(simulation):
    def change(name, poll, stream, _reply):
        floor, end = 100 * poll, 100 * poll + 150
        first, kept = (7, 1) if name == "nats-2" else (floor + 1, 0)
        stream["state"] |= {"first_seq": first, "last_seq": end, "messages": end - floor + kept}
        for consumer in stream.get("consumer_detail", ()):
            position = {"consumer_seq": floor, "stream_seq": floor}
            consumer |= {"delivered": position, "ack_floor": position, "num_pending": end - floor}

    serve(simulation, change, retention="interest")
    watcher = simulation.watch()

    scrapes = [await watcher.poll() for _ in range(8)]

    statuses = [scrape.status("group_degraded") for scrape in scrapes]
    assert ("warning" in statuses, statuses[-2:]) == (True, ["ok", "ok"])
    assert scrapes[-1].status("replica_diverged") == "warning"
