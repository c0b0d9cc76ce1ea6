"""The owners' lists: when they are read, and what is made of them."""

import json
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest

from bench.fleet import Fleet
from bench.replies import answer
from nats_balance.daemon.monitor import Monitor
from nats_balance.transport.errors import ReadError
from tests.support.clock import SimulatedClock
from tests.support.exporter import configure, run_in_process
from tests.support.in_memory import InMemoryConnector
from tests.support.scrape import Scrape

TARGET, LOGIN = "127.0.0.1:1", "nats://app:app@127.0.0.1:1"


class System(InMemoryConnector):
    """Its meta group has assigned what its servers run, and `hidden`, less `forgotten`."""

    def __init__(self):
        super().__init__(self)
        self.fleet, self.clock = Fleet.of(4), SimulatedClock()
        self.fleet.add_stream("S", [0, 1, 2], size=5000).add_consumer("c")
        self.names, self.levels = list(self.fleet.servers), {}
        self.between_polls = {}
        """Listed STREAMS, and consumers of S, that no server shows. Each maps the time to its `created`."""
        self.hidden, self.forgotten, self.refuses, self.requests = {}, set(), False, Counter()

    def next_poll(self):
        pass

    def answer(self, name, page, query):
        reply = answer(self.fleet, name, page, query)
        if page == "jsz":
            reply["api"]["level"] = self.levels.get(name, 5)
        return reply

    async def connect(self, login, timeout):
        if self.refuses:
            raise ReadError("auth", "the server refused the credentials")
        return SimpleNamespace(ask=self._request, close=mock.AsyncMock())

    async def _request(self, subject, _body, _timeout, _pattern):
        _, _, kind, verb, *names = subject.split(".")
        self.requests[kind, verb] += 1
        streams = self.fleet.accounts["APP"]
        if verb == "INFO" and names[-1] in self.between_polls:
            reply = {"created": self.between_polls[names[-1]](self.clock.seconds)}
        elif verb == "INFO":
            reply = {"error": {"err_code": self.hidden[names[0]], "description": "stream is offline"}}
        elif kind == "STREAM":
            reply = {
                "streams": sorted(
                    {*streams, *self.hidden, *filter(str.isupper, self.between_polls)} - self.forgotten
                )
            }
        else:
            reply = {
                "consumers": sorted(
                    {*streams[names[0]].consumers, *filter(str.islower, self.between_polls)} - self.forgotten
                )
            }
        return json.dumps(reply).encode()

    def ask(self, *question, as_owner=True):
        login = [f"--account=APP={LOGIN}"] if as_owner else []
        return run_in_process(*question, *login, TARGET, clock=self.clock, connector=self)


@pytest.fixture
def system():
    return System()


@pytest.fixture
async def poll(system):
    monitor = Monitor(configure(targets=[TARGET], accounts={"APP": {"url": LOGIN}}), system.clock, system)

    async def polled(times=1):
        for _ in range(times):
            system.clock.seconds += 15
            publication = await monitor.poll()
        return Scrape(publication.metrics.decode())

    yield polled
    await monitor.close()


async def test_the_exporter_reads_them_on_a_cycle_and_finds_a_stream_that_runs_nowhere(system, poll):
    assert (await poll(40)).status("stream_unavailable") == "ok"
    assert system.requests == {("STREAM", "NAMES"): 20, ("CONSUMER", "NAMES"): 2}

    system.hidden["LOST"] = 10118

    assert (await poll(4)).findings("stream_unavailable", "stream") == {"LOST"}
    system.refuses = True
    assert (await poll(3)).status("stream_unavailable") == "unknown"
    system.refuses, system.hidden = False, {}
    assert (await poll(2)).status("stream_unavailable") == "ok"


async def test_a_stream_that_is_created_between_the_two_readings_is_no_finding(system, poll):
    await poll(2)
    system.hidden["NEW"] = 10059
    assert (await poll()).status("stream_unavailable") == "ok"
    system.hidden.clear()
    system.fleet.add_stream("NEW", [0, 1, 3])
    for _ in range(3):
        scrape = await poll()
        assert scrape.status("stream_unavailable") == "ok" == scrape.status("replica_diverged")


@pytest.mark.parametrize("name", ["BRIEF", "brief"], ids=["a stream", "a consumer"])
@pytest.mark.parametrize(
    ("created", "is_lost"),
    [(str, False), (lambda _: "once", True), (lambda seconds: "once" * (seconds % 30 < 15), True)],
    ids=["again and again", "once", "once, and not always told"],
)
async def test_what_no_poll_meets_is_lost_unless_it_is_created_anew(system, poll, name, created, is_lost):
    system.between_polls[name] = created

    statuses = [(await poll()).status("stream_unavailable") for _ in range(8)]

    assert [status != "ok" for status in statuses[2:]] == [is_lost] * 6


async def test_what_each_poll_meets_just_before_its_deletion_is_no_stray(system, poll):
    await poll()
    system.forgotten = {"BRIEF"}
    for _ in range(8):
        system.fleet.add_stream("BRIEF", [0, 1, 2])
        assert not (await poll()).findings("replica_diverged", "stream")


@pytest.mark.parametrize(("forgotten", "kind", "restart"), [("S", "stream", 1), ("c", "consumer", 0)])
def test_what_runs_and_is_not_assigned_is_a_stray(system, forgotten, kind, restart):
    system.fleet.add_stream("OTHER", [0, 1, 3])
    system.forgotten.add(forgotten)
    assert system.ask("check", "--json").findings("replica_diverged", "kind", "server_name") == {
        (kind, f"nats-{number}") for number in range(3)
    }
    assert system.ask("can-restart", "--server", "nats-2").code == restart


@pytest.mark.parametrize(
    ("levels", "hidden", "as_owner", "code"),
    [
        ({}, {}, False, 0),
        ({"nats-3": 1}, {}, False, 3),
        ({"nats-3": 1}, {}, True, 0),
        ({"nats-3": 1}, {"NEW": 10194}, True, 1),
        ({"nats-2": 1}, {"NEW": 10194}, True, 0),
        ({}, {"NEW": 10194}, True, 3),
        ({}, {"LOST": 10118}, True, 0),
    ],
    ids=[
        "as new as the others",
        "older",
        "older, and all runs",
        "older, and a stream is too new",
        "another is older",
        "all were rolled back",
        "a stream is on no member",
    ],
)
def test_an_empty_server_may_be_removed_only_if_it_can_hide_no_stream(system, levels, hidden, as_owner, code):
    system.levels, system.hidden = levels, hidden
    assert system.ask("can-remove", "--server", "nats-3", as_owner=as_owner).code == code


def test_a_login_that_fails_is_a_note_and_changes_no_answer(system):
    system.refuses = True
    answer = system.ask("can-restart", "--server", "nats-1")
    assert (answer.code, "cannot be listed: the server refused" in answer.out) == (0, True)
