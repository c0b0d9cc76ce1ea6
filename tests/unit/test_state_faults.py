"""A state folder that is damaged, missing, taken or newer. None of it may stop the monitoring unreported."""

import contextlib
import random
import shutil
import sqlite3
import threading

import pytest

from nats_balance.state.file import StateFile
from tests.support.exporter import run_here
from tests.support.restarts import Restartable, small_fleet


@pytest.fixture
async def simulation(simulate):
    return await simulate(small_fleet())


@pytest.fixture
async def exporter(simulation, tmp_path):
    exporter = await Restartable.on(simulation, tmp_path / "state")
    await exporter.poll()
    return exporter


def execute(file, statement):
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


async def assert_set_aside_and_reported(exporter, contents=None):
    scrape = await exporter.poll(2)
    (aside,) = exporter.set_aside("damaged")
    assert contents in (None, aside.read_bytes())
    assert (scrape.value("state_damaged_files"), scrape.value("state_writable")) == (1, 1)
    assert aside.name in str(exporter.report["problems"])
    assert set(scrape.statuses.values()) <= {"ok", "info"}
    assert execute(exporter.file, "PRAGMA integrity_check") == [("ok",)]
    return aside


GARBLINGS = {
    "noise": lambda data: random.Random(1).randbytes(len(data)),
    "emptied": lambda _: b"",
    "text": lambda _: b"my notes\r\n",
    "cut short": lambda data: data[: len(data) // 2],
    "header": lambda data: data[:20] + b"\xff" * 80 + data[100:],
    "schema": lambda data: data.replace(b"value BLOB", b"vxlue BLOB"),
    "zeroed pages": lambda data: data[:4096] + bytes(len(data) - 4096),
}


@pytest.mark.parametrize("garble", GARBLINGS.values(), ids=GARBLINGS)
async def test_a_garbled_file_is_set_aside_whole_and_reported_until_it_is_deleted(exporter, garble):
    await exporter.stop()
    exporter.file.write_bytes(garbled := garble(exporter.file.read_bytes()))
    await exporter.start()

    aside = await assert_set_aside_and_reported(exporter, garbled)
    await exporter.restart()
    assert exporter.scrape.value("state_damaged_files") == 1
    aside.unlink()
    assert ((await exporter.poll(2)).value("state_damaged_files"), exporter.report["problems"]) == (0, [])


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM memory WHERE path LIKE '%\"ends\"%'",
        "UPDATE memory SET value = 5 WHERE path LIKE '%last_poll%'",
        "PRAGMA application_id = 7",
    ],
)
async def test_so_is_one_that_sqlite_finds_sound(exporter, statement):
    await exporter.stop()
    execute(exporter.file, statement)
    await exporter.start()
    await assert_set_aside_and_reported(exporter)


@pytest.mark.slow
async def test_no_flipped_byte_stops_the_monitoring_or_makes_a_finding(exporter):
    await exporter.stop()
    data, chance = exporter.file.read_bytes(), random.Random(1)
    # Beyond the header, and in the bytes that are in use.
    for offset in chance.sample([offset for offset in range(100, len(data)) if data[offset]], 60):
        shutil.rmtree(exporter.folder)
        exporter.folder.mkdir()
        exporter.file.write_bytes(
            data[:offset] + bytes([data[offset] ^ chance.randint(1, 255)]) + data[offset + 1 :]
        )
        await exporter.start()
        assert (await exporter.get("/events"))[0] == 200, offset
        scrape = await exporter.poll(2)
        assert (scrape.value("state_writable"), set(scrape.statuses.values()) - {"info"}) == (1, {"ok"}), (
            offset
        )
        await exporter.stop()


@pytest.mark.parametrize("damage", ["noise", "an event"])
async def test_damage_while_it_runs_costs_neither_the_memory_nor_its_own_events(exporter, simulation, damage):
    if damage == "noise":
        exporter.file.write_bytes(GARBLINGS["noise"](exporter.file.read_bytes()))
    else:
        execute(exporter.file, "UPDATE events SET event = '{' WHERE id = 1")
    answer = await exporter.json("/api/events")
    assert "the state file cannot be read" in answer["unknown"][0]
    await assert_set_aside_and_reported(exporter)

    simulation.fleet.accounts["APP"]["SINGLE"].bytes = 0
    await exporter.restart()
    assert exporter.scrape.status("sequence_regressed") == "warning"
    assert len(await exporter.events("server_start")) == 5


async def test_a_disk_that_garbles_every_file_is_not_filled_with_them(exporter):
    for _ in range(13):
        exporter.file.write_bytes(b"garbled" * 100)
        scrape = await exporter.poll()
    assert (len(exporter.set_aside("damaged")), scrape.value("state_writable")) == (10, 0)
    assert "check the disk" in exporter.report["problems"][0]


async def test_a_folder_that_is_deleted_is_made_and_filled_again(exporter, simulation):
    shutil.rmtree(exporter.folder)
    await exporter.poll()
    simulation.fleet.accounts["APP"]["SINGLE"].bytes = 0
    await exporter.restart()
    assert exporter.scrape.status("sequence_regressed") == "warning"
    assert len(await exporter.events("server_start")) == 5


async def test_the_timeline_does_not_claim_the_time_that_was_in_a_damaged_file(exporter):
    await exporter.restart(away=3600)
    (gap,) = await exporter.events("gap")
    exporter.file.write_bytes(b"garbled" * 100)
    await exporter.poll()
    await exporter.restart()
    assert (await exporter.json("/api/events"))["known_since"] == gap["until"]


async def test_a_folder_that_cannot_be_made_is_reported_and_tried_again(simulation, tmp_path):
    (tmp_path / "state").write_text("in the way")
    exporter = await Restartable.on(simulation, tmp_path / "state")
    assert (exporter.scrape.value("state_writable"), exporter.scrape.status("server_unreachable")) == (
        0,
        "ok",
    )
    assert "that is a file, and not a folder" in exporter.report["problems"][0]
    assert [event["what"] for event in await exporter.events("exporter")].count("state") == 1

    (tmp_path / "state").unlink()
    assert (await exporter.poll(2)).value("state_writable") == 1
    await exporter.restart()
    assert len(await exporter.events("server_start")) == 5


async def test_a_file_that_could_not_be_read_at_the_start_is_not_overwritten(exporter):
    await exporter.stop()
    data = exporter.file.read_bytes()
    exporter.file.unlink()
    exporter.file.mkdir()
    await exporter.start()
    exporter.file.rmdir()
    exporter.file.write_bytes(data)

    assert (await exporter.poll(2)).value("state_writable") == 0
    assert ("restart" in exporter.report["problems"][0], exporter.file.read_bytes()) == (True, data)


async def test_a_disk_that_hangs_holds_up_no_poll(exporter, simulation, monkeypatch):
    released, write = threading.Event(), StateFile.write
    monkeypatch.setattr(StateFile, "write", lambda *arguments: released.wait() and write(*arguments))
    simulation.fleet.servers["nats-2"].dead = True
    try:
        for _ in range(7):
            simulation.tick()
            await exporter.loop.poll()
        assert (exporter.scrape.value("state_writable"), exporter.report["status"]) == (0, "critical")
        assert len(await exporter.events("server_stop")) == 1
    finally:
        released.set()
    await exporter.restart()
    assert len(await exporter.events("server_stop")) == 1


async def test_a_second_exporter_on_the_folder_is_refused(exporter):
    second = await run_here("serve", "--listen", "127.0.0.1:0", "--state-dir", exporter.folder)
    assert (second.code, "another exporter uses the state folder" in second.err) == (3, True)
    assert (await exporter.poll()).value("state_writable") == 1


async def test_a_newer_format_is_refused_and_left_as_it_is(exporter):
    await exporter.stop()
    execute(exporter.file, "PRAGMA user_version = 2")
    data = exporter.file.read_bytes()
    older = await run_here(
        "serve", "--listen", "127.0.0.1:0", env={"STATE_DIRECTORY": f"{exporter.folder}:/other"}
    )
    assert (older.code, "has format 2, newer than this release reads" in older.err) == (3, True)
    assert [file.read_bytes() for file in exporter.folder.iterdir()] == [data]
