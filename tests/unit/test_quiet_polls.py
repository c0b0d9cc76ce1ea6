"""When the exporter leaves the consumers out of a poll, and that no verdict is the worse for it."""

import itertools
import json
import math
import random

import pytest

from bench.fleet import Fleet
from bench.replies import group_name
from nats_balance.web.page import render, status_values
from tests.support.simulated import editing, refuse

INTERVAL = 15
SERVERS = ("nats-0", "nats-1", "nats-2")


class Exporter:
    """Polls a simulated fleet at the times that `serve` would, and notes what each poll reads."""

    def __init__(self, simulation, **settings):
        self.simulation, self.fleet = simulation, simulation.fleet
        self.watcher = simulation.watch(**{"interval": INTERVAL, "quiet_polls": "always", **settings})
        self.watcher.before_poll = self._until_due
        self.jitter = lambda: 1
        self.scrape = None
        self._began = self.now

    @property
    def now(self):
        return self.simulation.clock.seconds

    def _until_due(self):
        monitor = self.watcher.monitor
        due = min(self._began + monitor.config.interval * self.jitter(), monitor.reader.next_poll_by)
        self.simulation.tick(max(0, due - self.now))
        self._began = self.now

    async def poll(self):
        """Return "full" or "quiet", by what the servers were asked."""
        self.simulation.queries.clear()
        self.scrape = await self.watcher.poll()
        assert self.scrape.select("internal_errors_total") == []
        asked = self.simulation.queries
        return "full" if any("consumers" in own and "acc" not in own for own in asked) else "quiet"

    async def polls(self, number):
        return [await self.poll() for _ in range(number)]

    async def until_quiet_polls_begin(self):
        """The last poll was then a full one, and three quiet ones are to come."""
        assert await self.polls(6) == ["full", "full", "quiet", "quiet", "quiet", "full"]
        return self

    async def seconds_until(self, check, longest=300):
        began = self.now
        while not self.scrape.findings(check, "stream") and self.now - began < longest:
            await self.poll()
        return self.now - began


def busy_fleet(accounts=1):
    fleet = Fleet.of(3)
    for number in range(max(3, accounts)):
        stream = fleet.add_stream(f"S{number}", [0, 1, 2], number % 3, f"A{number % accounts}", size=10**6)
        stream.add_consumer("c", SERVERS[number % 3]).rate = stream.rate = 10
    return fleet


@pytest.fixture
async def exporter(simulate):
    return await Exporter(await simulate(busy_fleet())).until_quiet_polls_begin()


def stream(exporter, name="S0"):
    return exporter.fleet.accounts["A0"][name]


def consumer(exporter):
    return stream(exporter).consumers["c"]


def editing_consumer(change):
    """Changes S0's consumer in one server's /jsz."""

    def in_jsz(reply):
        for account in reply["account_details"]:
            for own in account.get("stream_detail", ()):
                for listed in own.get("consumer_detail", ()) if own["name"] == "S0" else ():
                    change(listed)

    return editing("jsz", in_jsz)


@pytest.mark.parametrize(
    ("consumers", "setting", "quiet"), [(999, "auto", 0), (1000, "auto", 3), (1000, "never", 0)]
)
async def test_only_a_large_cluster_has_quiet_polls_unless_the_setting_says_otherwise(
    simulate, consumers, setting, quiet
):
    fleet = Fleet.of(3)
    held = fleet.add_stream("S", [0, 1, 2])
    for number in range(consumers):
        held.add_consumer(f"c{number}", members=[SERVERS[number % 3]])

    exporter = Exporter(await simulate(fleet), quiet_polls=setting)

    assert (await exporter.polls(6)).count("quiet") == quiet


async def test_a_command_reads_the_consumers_at_every_poll(simulate):
    simulation = await simulate(busy_fleet())
    async with simulation.reader(quiet_polls="always") as reader:
        for number in range(5):
            simulation.fleet.accounts["A0"]["S0"].add_consumer(f"new{number}", members=["nats-0"])
            assert len((await reader.read()).snapshot.groups) == 7 + number


@pytest.mark.parametrize(("interval", "quiet"), [(1, 0.75), (15, 0.75), (20, 0.66), (30, 0.5), (40, 0)])
async def test_the_consumers_are_read_at_least_once_a_minute(simulate, interval, quiet):
    exporter, chance = Exporter(await simulate(busy_fleet()), interval=interval), random.Random(1)
    exporter.jitter = lambda: chance.uniform(0.95, 1.05)
    await exporter.poll()

    polls = [(await exporter.poll(), exporter.now) for _ in range(24)]

    times = [at for kind, at in polls if kind == "full"]
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) <= 60
    assert 1 - len(times) / len(polls) == pytest.approx(quiet, abs=0.01)


async def test_a_quiet_poll_publishes_what_a_full_one_does_while_watchers_come_and_go(simulate):
    simulation = await simulate(busy_fleet())
    exporter, full = Exporter(simulation), simulation.watch(interval=INTERVAL, quiet_polls="never")
    full.before_poll = lambda: None
    kinds = []
    for number in range(14):
        stream(exporter).consumers.pop(f"watcher{number - 1}", None)
        stream(exporter).add_consumer(f"watcher{number}", members=["nats-1"]).is_durable = False
        kinds.append(await exporter.poll())
        ours, theirs = (
            {
                (name, *sorted(labels.items())): value
                for name, labels, value in scrape.samples
                if not name.startswith(("process_", "poll_")) and "timestamp" not in name
            }
            for scrape in (exporter.scrape, await full.poll())
        )
        assert ours == pytest.approx(theirs), number

    assert kinds[2:] == ["quiet", "quiet", "quiet", "full"] * 3
    assert exporter.scrape.value("server_led_message_rate", server_name="nats-0", kind="consumer") == 10


async def test_the_json_the_page_and_a_metric_say_how_old_the_consumers_are(exporter):
    monitor = exporter.watcher.monitor
    exporter.simulation.clock.wall = exporter.simulation.clock.now
    await exporter.polls(4)
    assert exporter.watcher.report["consumers_taken_at"] == exporter.watcher.report["taken_at"]
    read_at = exporter.now

    await exporter.poll()
    publication = await (exporter.watcher.before_poll() or monitor.poll())

    report = json.loads(publication.report_json)
    assert (report["consumers_taken_at"], report["taken_at"]) == tuple(
        f"1970-01-01T00:{seconds // 60:02.0f}:{seconds % 60:02.0f}Z"
        for seconds in (math.floor(read_at), math.floor(read_at) + 30)
    )
    assert exporter.scrape.value("consumers_read_timestamp_seconds") == read_at
    page = render("status.html", publication, "./", 0, status_values(publication))
    assert "The consumers were read 30 s before that." in page


CHANGES = {
    "a server dies": lambda exporter: setattr(exporter.fleet.servers["nats-2"], "dead", True),
    "we lose a server": lambda exporter: exporter.simulation.misbehave.update({"nats-2": refuse}),
    "a server restarts": lambda exporter: exporter.simulation.restart("nats-2"),
    "a route closes": lambda exporter: exporter.fleet.cut_routes.append({"nats-1", "nats-2"}),
    "the meta group elects": lambda exporter: exporter.fleet.meta.elect("nats-1"),
    "a stream elects": lambda exporter: stream(exporter).elect("nats-1"),
    "a stream elects the same leader": lambda exporter: stream(exporter).elect("nats-0"),
    "a stream is deleted": lambda exporter: exporter.fleet.accounts["A0"].pop("S1"),
    "an R1 stream is created": lambda exporter: exporter.fleet.add_stream("NEW", [1], account="A0"),
    "a replicated consumer is created": lambda exporter: stream(exporter).add_consumer("new"),
    "a replicated consumer is deleted": lambda exporter: stream(exporter).consumers.clear(),
    "a consumer elects": lambda exporter: consumer(exporter).elect("nats-1"),
    "Raft counts a stale peer of a consumer": lambda exporter: setattr(consumer(exporter), "stale_peers", 1),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_change_is_published_at_the_next_poll_just_as_without_quiet_polls(exporter, change):
    full = exporter.simulation.watch(interval=INTERVAL, quiet_polls="never")
    full.before_poll = lambda: None
    for _ in range(5):
        kind = await exporter.poll()
        await full.poll()
    assert kind == "quiet"

    CHANGES[change](exporter)

    assert await exporter.poll() == "full"
    theirs = await full.poll()
    for name in ("groups", "server_leaders", "server_replicas", "elections_total", "poll_errors_total"):
        assert exporter.scrape.select(name) == theirs.select(name), name
    assert exporter.scrape.select("groups")
    assert await exporter.poll() == "full"


async def test_after_an_election_quiet_polls_begin_again(exporter):
    stream(exporter).elect("nats-1")

    assert await exporter.polls(6) == ["full", "full", "quiet", "quiet", "quiet", "full"]


async def test_while_streams_keep_changing_no_poll_reads_the_servers_twice(exporter):
    requests = []
    for number in range(5):
        stream(exporter).elect(SERVERS[number % 2])
        await exporter.poll()
        requests.append(sum("streams" in own and "config" not in own for own in exporter.simulation.queries))

    assert requests == [6, 3, 3, 3, 3]


def stop_a_copy(exporter):
    stopped_at = int(consumer(exporter).handled) + 1000
    exporter.simulation.edit["nats-2"] = editing_consumer(
        lambda listed: listed["delivered"].update(consumer_seq=stopped_at)
    )


def go_beyond_the_end(exporter):
    for name in SERVERS:
        exporter.simulation.edit[name] = editing_consumer(
            lambda listed: listed["delivered"].update(stream_seq=10**6)
        )


def leave_the_leader(exporter):
    exporter.simulation.edit["nats-2"] = editing_consumer(lambda listed: listed["cluster"].pop("leader"))


FAULTS = {
    "it has no leader": (lambda exporter: setattr(consumer(exporter), "leader", None), "group_leaderless"),
    "a member lags": (lambda exporter: consumer(exporter).lag.update({"nats-2": 10**5}), "replica_lag"),
    "a copy stops, and its leader does not notice": (stop_a_copy, "group_degraded"),
    "a copy follows no leader": (leave_the_leader, "group_degraded"),
    "it is beyond its stream's end": (go_beyond_the_end, "sequence_regressed"),
}


@pytest.mark.parametrize("seconds_after_a_reading", [0, 44, 53, 59])
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_of_a_consumer_alone_is_reported_within_75_seconds(
    exporter, fault, seconds_after_a_reading
):
    begin, check = FAULTS[fault]
    await exporter.polls(seconds_after_a_reading // INTERVAL)
    exporter.simulation.tick(seconds_after_a_reading % INTERVAL)

    begin(exporter)

    assert await exporter.seconds_until(check) <= 75
    began = exporter.now
    assert await exporter.polls(6) == ["full"] * 6
    assert exporter.scrape.findings(check, "stream") == {"S0"}
    assert exporter.now - began >= 4 * INTERVAL, "a lasting fault must not make it poll faster"


async def test_a_burst_between_two_servers_replies_costs_one_small_request(exporter):
    await exporter.polls(3)
    replies = iter([lambda listed: listed["delivered"].update(consumer_seq=1000 + 300)])
    exporter.simulation.edit["nats-2"] = editing_consumer(lambda listed: next(replies, id)(listed))

    assert await exporter.poll() == "full"

    assert [own["acc"] for own in exporter.simulation.queries if "consumers" in own and "acc" in own] == [
        "A0"
    ]
    assert await exporter.polls(3) == ["quiet"] * 3


async def test_what_raftz_shows_of_a_consumer_is_judged_whichever_poll_has_its_accounts_turn(simulate):
    fleet = busy_fleet(accounts=8)
    exporter = Exporter(await simulate(fleet), limits={"term_accounts_per_poll": 1})
    await exporter.until_quiet_polls_begin()

    for number in range(8):
        name = group_name(fleet.accounts[f"A{number}"][f"S{number}"].consumers["c"])
        exporter.simulation.edit["nats-2"] = editing(
            "raftz",
            lambda reply, name=name: [own.get(name, {}).update(wal_error={}) for own in reply.values()],
        )
        assert await exporter.seconds_until("group_degraded") <= 120 + 2 * INTERVAL
        exporter.simulation.edit.clear()
        assert "quiet" in await exporter.polls(3)


async def test_what_healthz_says_of_a_consumer_is_compared_with_a_full_reply(exporter):
    error = {"type": "CONSUMER", "account": "A0", "stream": "S0", "consumer": "c", "error": "not current"}
    exporter.simulation.edit["nats-2"] = editing(
        "healthz", lambda reply: reply.update(status="error", errors=[error])
    )

    kinds = await exporter.polls(10)

    assert kinds[4:] == ["full"] * 6
    assert exporter.scrape.status("asset_not_running") == "ok"


async def test_a_queue_whose_copies_differ_is_never_judged_without_its_consumers(simulate):
    def as_interest_stream(page, reply):
        for account in reply["account_details"] if page == "jsz" else ():
            for own in account["stream_detail"]:
                own.get("config", {}).update(retention="interest")
                for listed in own.get("consumer_detail", ()):
                    listed.update(num_pending=1000, ack_floor={}, delivered={})

    def with_lost_messages(page, reply):
        as_interest_stream(page, reply)
        for account in reply["account_details"] if page == "jsz" else ():
            state = account["stream_detail"][0]["state"]
            state.update(messages=state["messages"] - 100, first_seq=state["first_seq"] + 100)

    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2], size=10**6).add_consumer("c")
    exporter = Exporter(await simulate(fleet))
    exporter.simulation.edit = dict.fromkeys(SERVERS, as_interest_stream)
    await exporter.until_quiet_polls_begin()

    exporter.simulation.edit["nats-2"] = with_lost_messages

    assert await exporter.seconds_until("replica_diverged") <= 3 * INTERVAL
    for _ in range(8):
        await exporter.poll()
        assert exporter.scrape.findings("replica_diverged", "server_name", "severity") == {
            ("nats-2", "warning")
        }


@pytest.mark.parametrize("seed", range(3))
async def test_every_election_of_a_consumer_counts_once(simulate, seed):
    fleet, chance, elections = busy_fleet(accounts=8), random.Random(seed), 0
    exporter = Exporter(await simulate(fleet), limits={"term_accounts_per_poll": 1})
    kinds = await exporter.polls(10)

    for _ in range(40):
        for _ in range(chance.choice((0, 0, 0, 0, 0, 0, 1, 3))):
            chance.choice(list(fleet.streams())).consumers["c"].elect(chance.choice(SERVERS))
            elections += 1
        kinds.append(await exporter.poll())
    await exporter.polls(12)

    assert exporter.scrape.elections == {"meta": 0, "stream": 0, "consumer": elections}
    assert kinds.count("quiet") >= 15
