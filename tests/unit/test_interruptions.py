"""Stalls, isolations and faults of our own, at every phase of the probes, in simulated time."""

import random

import pytest

from nats_balance.model.snapshot import ServerName
from nats_balance.stalls.detector import StallDetector
from nats_balance.stalls.silences import PathTraits

STEP = 0.05
BEGAN = 10


class World:
    """Plays the prober's part. n0 leads the meta group. Each fault is a set of names and a length."""

    def __init__(self, seed, size=3, length=5, witnesses=True, **faults):
        self.chance, self.length, self.faults, self.witnesses = random.Random(seed), length, faults, witnesses
        self.names = [ServerName("", f"n{number}") for number in range(size)]
        self.began = BEGAN + self.chance.random()
        self.detector = StallDetector(3, 0)
        self.heard = dict.fromkeys(self.names, 0.0)

    def has(self, fault, name, now):
        return name.name in self.faults.get(fault, ()) and self.began <= now < self.began + self.length

    def run(self):
        detector, leader = self.detector, self.names[0]
        for name in self.names:
            detector.follow(name, "first", PathTraits(), 0)
        detector.note_meta_leader(leader)
        due = {name: self.chance.random() for name in self.names}
        pending, heartbeat = {}, self.chance.random()
        for step in range(int((BEGAN + self.length + 8) / STEP)):
            now = step * STEP
            if now >= heartbeat:
                heartbeat += 1
                for name in self.names:
                    if not any(self.has(fault, name, now) for fault in ("frozen", "cut", "restarted")):
                        self.heard[name] = now
            if self.has("paused", leader, now):
                continue
            detector.tick(now)
            for name in self.names:
                if name not in pending and now >= due[name]:
                    detector.asked(name, now)
                    pending[name] = now
                elif name in pending and not any(
                    self.has(f, name, now) for f in ("frozen", "far", "restarted")
                ):
                    self.answer(name, pending.pop(name), now)
                    due[name] = now + 1
            if self.witnesses and step % 8 == 0:
                for request in filter(lambda request: request.leader, detector.witness_requests(now)):
                    reached = [name for name in request.followers[:2] if not self.has("far", name, now)]
                    detector.note_follower_reports(leader, [now - self.heard[leader]] * len(reached), now)
        return detector.take(now)

    def answer(self, name, asked, now):
        is_new = name.name in self.faults.get("restarted", ()) and now > self.began
        self.detector.answered(name, "second" if is_new else "first", True, now)
        if name == self.names[0] and len(self.names) > 1:
            silences = {peer.name: now - min(self.heard[peer], self.heard[name]) for peer in self.names[1:]}
            self.detector.note_leader_report(name, silences, len(self.names), asked)


def outcomes(runs=25, **world):
    """What is found, over many phases."""
    timings = (World(seed, **world).run() for seed in range(runs))
    return {
        tuple(sorted((each.kind, each.server.name) for each in timing.interruptions)) for timing in timings
    }


@pytest.mark.parametrize("victim", ["n0", "n1"])
@pytest.mark.parametrize("length", [3, 12, 40])
def test_a_stall_is_counted_once_with_its_start_and_length(victim, length):
    for seed in range(25):
        world = World(seed, length=length, frozen={victim})
        (stall,) = world.run().interruptions
        assert (stall.kind, stall.server.name, stall.confirmed) == ("stall", victim, True)
        assert (stall.began, stall.seconds) == pytest.approx((world.began, length), abs=0.7)


def test_a_short_one_is_no_stall_and_shows_in_the_response_time():
    assert outcomes(length=1.8, frozen={"n1"}) == outcomes(length=1.8, frozen={"n0"}) == {()}
    slowest = World(0, length=1.8, frozen={"n1"}).run().slowest
    assert slowest["", "n1"] > 0.7 > slowest["", "n2"]


def test_two_of_five_at_once_are_both_counted():
    assert outcomes(size=5, frozen={"n1", "n2"}) == {(("stall", "n1"), ("stall", "n2"))}


@pytest.mark.parametrize("far", [["n0"], ["n1"], ["n0", "n1"], ["n0", "n1", "n2"]])
def test_a_fault_on_our_way_is_no_stall(far):
    assert outcomes(far=far) == {tuple(("unreachable", name) for name in far)}


def test_our_own_pause_is_nobodys_stall():
    assert outcomes(length=8, paused={"n0"}) == {()}
    (pause,) = World(0, length=8, paused={"n0"}).run().pauses
    assert pause.seconds == pytest.approx(8, abs=0.3)


def test_a_restart_is_no_stall_although_our_request_hung():
    assert outcomes(restarted={"n1"}) == {()}


@pytest.mark.parametrize("victim", ["n0", "n1"])
def test_a_server_that_answers_us_and_not_its_peers_is_isolated(victim):
    assert outcomes(length=7, cut={victim}) == {(("isolation", victim),)}


def test_an_isolation_counts_once_although_a_deposed_leader_hears_the_server_late():
    """n1 is cut off from 10 s to 18 s, and then leads. Its route to n0 is back 3 s after the others."""
    detector, names = StallDetector(3, 0), [ServerName("", f"n{number}") for number in range(5)]
    for name in names:
        detector.follow(name, "first", PathTraits(), 0)
    for tenth in range(1, 251):
        detector.tick(now := tenth / 10)
        if tenth % 10:
            continue
        for name in names:
            detector.asked(name, now)
            detector.answered(name, "first", name.name != "n1" or not 10 < now < 18, now)
        if now >= 19:
            detector.note_leader_report(names[1], dict.fromkeys(["n2", "n3", "n4"], 0.1), 5, now)
        if now <= 20:
            silences = dict.fromkeys(["n2", "n3", "n4"], 0.1) | {"n1": max(0.1, now - 10)}
            detector.note_leader_report(names[0], silences, 5, now)
    (isolation,) = detector.take(25).interruptions
    assert (isolation.kind, isolation.server.name) == ("isolation", "n1")
    assert (isolation.began, isolation.seconds) == pytest.approx((10, 8), abs=1)


def test_a_leader_whose_peers_are_frozen_is_not_isolated():
    assert {kind for found in outcomes(frozen={"n1", "n2"}) for kind, name in found if name == "n0"} == set()


@pytest.mark.parametrize("world", [{"size": 1}, {"witnesses": False}])
def test_with_no_peer_to_ask_a_stall_is_counted_unconfirmed(world):
    (stall,) = World(0, frozen={"n0"}, **world).run().interruptions
    assert (stall.kind, stall.confirmed) == ("stall", False)


def test_one_of_200():
    assert outcomes(runs=1, size=200, frozen={"n77"}) == {(("stall", "n77"),)}


@pytest.mark.parametrize(("detour_answers_at", "found"), [(1.8, "unreachable"), (7, "stall")])
def test_an_answer_by_a_detour_clears_a_server_only_if_it_comes_early(detour_answers_at, found):
    detector, names = StallDetector(3, 0), [ServerName("", "n0"), ServerName("", "n1")]
    for name in names:
        detector.follow(name, "first", PathTraits(relayed=True), 0)
    for tenth in range(1, 81):
        detector.tick(now := tenth / 10)
        for name, answers_at in zip(names, (detour_answers_at, 1.7), strict=True):
            if now == 1:
                detector.asked(name, now)
            if now == answers_at:
                detector.answered_by_detour(name, names, now)
    for name in names:
        detector.answered(name, "first", True, 8)
    assert [each.kind for each in detector.take(8).interruptions] == [found, "unreachable"]


@pytest.mark.parametrize(("usual_reading", "found"), [(0, ["stall"]), (3, ["unreachable"])])
def test_a_wait_that_our_own_poll_explains_is_no_stall(usual_reading, found):
    detector, name = StallDetector(3, 0), ServerName("", "n0")
    detector.follow(name, "first", PathTraits(usual_reading=usual_reading), 0)
    for tenth in range(1, 51):
        detector.tick(now := tenth / 10)
        if now == 1:
            detector.asked(name, now)
    detector.answered(name, "first", True, 5)
    assert [each.kind for each in detector.take(5).interruptions] == found
