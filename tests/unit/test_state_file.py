"""The state file: its format, its bounds, and what a kill leaves of it."""

import contextlib
import json
import random
import shutil
import sqlite3
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from bench.fleet import Fleet
from bench.storms import election
from nats_balance.config.schema import Limits
from nats_balance.history.timeline import EventSelection, Excerpt
from nats_balance.model.events import Stall
from nats_balance.state.errors import UnavailableError
from nats_balance.state.file import VERSION, StateFile, Update
from nats_balance.state.records import from_rows, to_rows
from tests.shipped.files import run
from tests.support.programs import ROOT
from tests.support.restarts import Restartable, small_fleet
from tests.support.simulated import refuse

SAMPLES = ROOT / "tests" / "samples"
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


@pytest.mark.slow
def test_200_kills_in_the_midst_of_writes_each_leave_one_whole_write(tmp_path):
    left = json.loads(
        run(sys.executable, "-m", "tests.support.state_writer", tmp_path / "state", 200, cwd=ROOT)
    )
    assert [kill for kill in left if len(kill["numbers"]) > 1] == []
    assert (len(left), any(kill["was_writing"] and kill["numbers"] for kill in left)) == (200, True)


def holds_all_of(stored, written):
    """Whether nothing that was stored is lost. A later release may have added fields."""
    if isinstance(stored, dict):
        return all(key in written and holds_all_of(stored[key], written[key]) for key in stored)
    if isinstance(stored, list) and all(isinstance(item, str) for item in stored):
        return set(stored) <= set(written)
    if isinstance(stored, list):
        return len(stored) <= len(written) and all(map(holds_all_of, stored, written))
    return stored == written


def test_the_sample_of_the_present_format_opens_whole(tmp_path):
    file = StateFile(shutil.copy(SAMPLES / f"state-{VERSION}.sqlite", tmp_path / "state.sqlite"))
    rows, newest, _ = file.read()
    again = to_rows(from_rows(rows), {})
    for path, value in rows.items():
        assert holds_all_of(msgspec.msgpack.decode(value), msgspec.msgpack.decode(again[path])), path
    assert len(file.find_events(EventSelection(), newest).events) == newest


async def test_an_exporter_goes_on_from_the_sample_of_format_1(simulate, tmp_path):
    shutil.copy(SAMPLES / "state-1.sqlite", tmp_path / "state.sqlite")
    simulation = await simulate(small_fleet())
    simulation.misbehave = dict.fromkeys(simulation.urls, refuse)
    simulation.tick(3600)
    exporter = await Restartable.on(simulation, tmp_path)

    assert exporter.set_aside("*") == []
    assert {row["name"]: row["zone"] for row in exporter.report["servers"]}["nats-2"] == "c"
    stream = await exporter.json("/api/streams/SINGLE")
    assert ([replica["server"] for replica in stream["replicas"]], stream["last_seen"][:10]) == (
        ["nats-2"],
        "2026-01-02",
    )
    assert [event["server"] for event in await exporter.events("server_stop")] == ["nats-2"]


async def test_only_what_has_changed_is_written(simulate, tmp_path):
    fleet = Fleet.of(3)
    for account in ("BUSY", "ELECTING", "IDLE"):
        for name in "ABC":
            fleet.add_stream(name, [0, 1, 2], account=account, size=5000)
    fleet.accounts["BUSY"]["A"].rate = 10
    exporter = await Restartable.on(await simulate(fleet), tmp_path)
    with contextlib.closing(sqlite3.connect(exporter.file, isolation_level=None)) as database:
        database.execute("CREATE TABLE log (path)")
        database.execute(
            "CREATE TRIGGER t AFTER UPDATE ON memory BEGIN INSERT INTO log VALUES (new.path); END"
        )
        await exporter.restart()
        fleet.accounts["ELECTING"]["A"].elect("nats-1")
        await exporter.poll(3)
        written = {tuple(json.loads(path)[-2:]) for (path,) in database.execute("SELECT path FROM log")}
    assert {path for path in written if path[-1] in fleet.accounts} == {("ends", "BUSY")}


def new_file(path):
    file = StateFile(path)
    file.create(NOON.timestamp())
    return file


def write(file, events, wall, **limits):
    return file.write(Update({}, Excerpt(events), [], wall.timestamp()), Limits(**limits))


def test_a_storm_pushes_out_only_its_own_oldest_events_and_the_file_stays_within_its_size(tmp_path):
    file, sizes = new_file(tmp_path / "state"), []
    stall = Stall(time=NOON, message="", domain="", cluster="", server="n0", seconds=4, confirmed=True)
    write(file, [stall], NOON)
    times = [NOON + timedelta(seconds=second) for second in range(12_000)]
    for first in range(0, len(times), 1000):
        storm = [election(time, number) for number, time in enumerate(times[first : first + 1000])]
        newest = write(file, storm, times[first], state_bytes=2**20)
        sizes.append((tmp_path / "state").stat().st_size)

    found = file.find_events(EventSelection(), newest)
    kept = [event.time for event in found.events if event.type == "election"]
    assert 2**19 < max(sizes) <= 2**20
    assert (stall in found.events, kept) == (True, times[-len(kept) :])
    assert found.dropped == {"election": len(times) - len(kept)}
    assert file.find_events(EventSelection(since=kept[0]), newest).dropped == {}


def test_old_events_leave_the_file_and_it_shrinks(tmp_path):
    file = new_file(tmp_path / "state")
    write(file, [election(NOON, number) for number in range(3000)], NOON)
    assert (
        len(file.find_events(EventSelection(), write(file, [], NOON + timedelta(days=13.9))).events) == 3000
    )
    write(file, [], NOON + timedelta(days=14.1))
    assert (file.find_events(EventSelection(), 3000).events, (tmp_path / "state").stat().st_size < 10**5) == (
        [],
        True,
    )


def test_a_limit_too_small_for_the_memory_is_named_and_costs_no_event(tmp_path):
    file = new_file(tmp_path / "state")
    write(file, [election(NOON, 1)], NOON)
    too_much = {"streams": random.Random(1).randbytes(2**20)}
    with pytest.raises(UnavailableError, match=r"raise limits\.state_bytes"):
        file.write(Update(too_much, Excerpt(), [], NOON.timestamp()), Limits(state_bytes=2**20))
    assert len(file.find_events(EventSelection(), 1).events) == 1


@pytest.mark.parametrize(
    ("selection", "matching"), [({}, 10_500), ({"server": "nats-0"}, 10_500), ({"stream": "STREAM-7"}, 105)]
)
def test_an_answer_has_the_newest_ten_thousand_of_a_type_and_counts_the_rest(tmp_path, selection, matching):
    file = new_file(tmp_path / "state")
    times = [NOON + timedelta(seconds=second) for second in range(10_500)]
    newest = write(file, [election(time, number % 100) for number, time in enumerate(times)], NOON)

    found = file.find_events(EventSelection(**selection), newest)
    assert (len(found.events), found.dropped["election"]) == (
        min(matching, 10_000),
        max(0, matching - 10_000),
    )
    assert file.find_events(EventSelection(until=times[499]), newest).events[0].time == NOON
