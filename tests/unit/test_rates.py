"""Rates and the load check, on simulated servers."""

import pytest

from bench.fleet import Fleet
from tests.support.exporter import run_here


def led(scrape, kind="stream"):
    return scrape.by("server_name", "server_led_message_rate", kind=kind)


async def steady(simulate, **settings):
    fleet = Fleet.of(3)
    stream = fleet.add_stream("S", [0, 1, 2], size=10**6)
    consumer = stream.add_consumer("c", "nats-1")
    stream.rate, consumer.rate = 100, 40
    simulation = await simulate(fleet)
    watcher = simulation.watch(**settings)
    assert led(await watcher.poll()) == {}
    for _ in range(2):
        await watcher.poll()
    return simulation, watcher, stream


async def test_rates_by_leader_by_copy_and_by_stream(simulate):
    simulation, watcher, _ = await steady(simulate)
    assert led(watcher.scrape) == {"nats-0": 100, "nats-1": 0, "nats-2": 0}
    assert led(watcher.scrape, "consumer") == {"nats-0": 0, "nats-1": 40, "nats-2": 0}
    assert watcher.scrape.by_server("server_stored_message_rate") == dict.fromkeys(simulation.urls, 100)
    assert watcher.scrape.value("server_top_stream_message_rate", server_name="nats-2", stream="S") == 100

    simulation.fleet.servers["nats-2"].dead = True
    assert led(await watcher.poll()).keys() == {"nats-0", "nats-1"}


def restart(simulation, stream):
    simulation.restart("nats-0")
    stream.handled += 3000


def new_leader(simulation, stream):
    stream.elect("nats-2")
    stream.handled += 3000


def purge(simulation, stream):
    stream.handled, stream.bytes = stream.handled + stream.bytes // 1000, 0


def made_again(simulation, stream):
    stream.serial, stream.handled = stream.serial + 10**6, stream.handled + 3000


def consumer_reset(simulation, stream):
    stream.consumers["c"].handled = 0


def clock_set_back(simulation, stream):
    simulation.fleet.seconds -= 14.9


@pytest.mark.slow
@pytest.mark.parametrize("event", [restart, new_leader, purge, made_again, consumer_reset, clock_set_back])
async def test_no_spike(simulate, event):
    simulation, watcher, stream = await steady(simulate)
    event(simulation, stream)
    for _ in range(4):
        scrape = await watcher.poll()
        assert 0 <= sum(led(scrape).values()) <= 100.5
        assert 0 <= sum(led(scrape, "consumer").values()) <= 40.5
    assert sum(led(scrape).values()) == pytest.approx(100)


async def test_a_real_rise_shows_at_once(simulate):
    _, watcher, stream = await steady(simulate)
    stream.rate = 5000
    assert [led(await watcher.poll())["nats-0"] for _ in range(2)] == [5000, 5000]


async def test_a_burst_every_ten_minutes_counts_in_full(simulate):
    fleet = Fleet.of(3)
    stream = fleet.add_stream("S", [0, 1, 2], size=10**6)
    watcher, rates = (await simulate(fleet)).watch(), []
    await watcher.poll()
    for poll in range(80):
        stream.handled += 600_000 if poll % 40 == 20 else 0
        rates.append(led(await watcher.poll())["nats-0"])
    assert sum(rates) / len(rates) == pytest.approx(1000)


async def test_a_sequence_that_rises_without_a_new_message_is_no_traffic(simulate):
    simulation, watcher, stream = await steady(simulate)
    stream.rate = 0
    await watcher.poll()

    def purge_beyond_the_end(page, reply):
        for account in reply["account_details"] if page == "jsz" else ():
            state = account["stream_detail"][0]["state"]
            state.update(messages=0, bytes=0, first_seq=10**6 + 1, last_seq=10**6)

    simulation.edit = dict.fromkeys(simulation.urls, purge_beyond_the_end)
    assert [led(await watcher.poll())["nats-0"] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ((180, 180, 180), {("nats-0", "warning", None)}),
        ((540, 0, 0), {("nats-0", "info", "true")}),
        ((30, 30, 30), set()),
    ],
)
async def test_the_check_waits_for_its_window_and_warns_only_where_step_downs_help(simulate, rates, expected):
    fleet = Fleet.of(3)
    for number, rate in enumerate(rates):
        fleet.add_stream(f"S{number}", [0, 1, 2]).rate = rate
    watcher = (await simulate(fleet)).watch(checks={"load_imbalance": {"window": "1m"}})
    for _ in range(4):
        scrape = await watcher.poll()
        assert (
            scrape.status("load_imbalance"),
            scrape.value("check_conclusive", check="load_imbalance"),
        ) == ("ok", 0)
    for _ in range(3):
        scrape = await watcher.poll()
    assert scrape.findings("load_imbalance", "server_name", "severity", "forced") == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--sample", "5s"), "needs --by load"),
        (("--by", "load", "--sample", "0"), "1s or more"),
        (("--exporter", "127.0.0.1:1"), "cannot ask the exporter"),
        (("--by", "load", "--exporter", "127.0.0.1:1"), "cannot ask the exporter"),
        (("--by", "weight"), "weight"),
    ],
)
async def test_bad_flags(simulate, arguments, cause):
    result = await run_here("plan", *arguments, *(await simulate(Fleet.of(3))).urls.values())
    assert result.code == 3
    assert cause in result.err
