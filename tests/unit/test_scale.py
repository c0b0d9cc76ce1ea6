"""What must not grow with the number of servers that hang, or with the commands that are not run."""

import asyncio
import gc
import subprocess
import sys
import weakref

import pytest
from aiohttp import web

from bench.fleet import Fleet
from nats_balance.cli.app import COMMANDS
from nats_balance.common.clock import Clock
from nats_balance.common.expiring_semaphore import ExpiringSemaphore
from nats_balance.web.page import render, status_values
from tests.support.programs import ROOT

HEAVY = {"aiohttp", "nats", "networkx", "jinja2", "prometheus_client", "structlog"}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["/varz", "/jsz"])
@pytest.mark.usefixtures("idle_time")
async def test_all_servers_that_hang_are_waited_for_at_the_same_time(simulate, page):
    simulation = await simulate(Fleet.of(40))
    watcher = simulation.watch(timeout=2)
    await watcher.poll()
    waiting, most = set(), 0

    async def hang(request, body):
        nonlocal most
        if request.path != page:
            return web.Response(body=body)
        waiting.add(request.url.port)
        most = max(most, len(waiting))
        try:
            await asyncio.Event().wait()
        finally:
            waiting.remove(request.url.port)

    simulation.misbehave = dict.fromkeys(list(simulation.urls)[:-1], hang)
    scrape = await watcher.poll()

    assert [name for name, up in scrape.by_server("server_up").items() if up] == ["nats-39"]
    assert most > 16


@pytest.mark.slow
@pytest.mark.usefixtures("idle_time")
async def test_a_server_that_freezes_in_a_large_reply_holds_up_no_other(simulate):
    fleet = Fleet.of(3)
    for number in range(900):
        fleet.add_stream(f"S{number}", [0, 1, 2])
    simulation = await simulate(fleet)
    frozen = asyncio.Event()

    async def freeze(request, body):
        if request.path != "/jsz":
            return web.Response(body=body)
        assert len(body) > 2**19 + 100
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(body[:-100])
        frozen.set()
        return await asyncio.Event().wait()

    async def follow(request, body):
        if request.path == "/jsz":
            await frozen.wait()
        return web.Response(body=body)

    simulation.misbehave = {"nats-0": freeze, "nats-1": follow, "nats-2": follow}
    scrape = await simulation.watch(timeout=6).poll()
    assert [name for name, up in scrape.by_server("server_up").items() if up] == ["nats-1", "nats-2"]


async def test_the_first_in_line_learns_of_those_that_queue_up_behind_it():
    # Alone it would wait for half an hour, and with 3,600 others for a second.
    turns, is_in = ExpiringSemaphore(1, 3600, Clock()), asyncio.Event()

    async def enter():
        async with turns.take():
            is_in.set()
            await asyncio.Event().wait()

    async with turns.take():
        waiting = [asyncio.create_task(enter()) for _ in range(3600)]
        async with asyncio.timeout(60):
            await is_in.wait()
    for task in waiting:
        task.cancel()
    await asyncio.gather(*waiting, return_exceptions=True)


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["--version"], set()),
        (["--help"], set()),
        (["check-config"], set()),
        (["can-restart", "--server", "n0", "--from", ROOT / "tests/samples/snapshot-2.json"], {"networkx"}),
    ],
)
def test_a_command_imports_only_what_it_uses(arguments, allowed):
    command = [sys.executable, "-X", "importtime", "-m", "nats_balance", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout
    assert {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()} & HEAVY <= allowed


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"| `{name}" not in manual] == []


async def test_a_visit_to_the_page_keeps_no_old_poll_in_memory(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2]).leader = None
    publication = await (await simulate(fleet)).watch().monitor.poll()
    gc.disable()
    try:
        assert "APP/S" in render("status.html", publication, "./", 0, status_values(publication))
        catalog = weakref.ref(publication.catalog)
        del publication.__dict__["catalog"]
        assert catalog() is None
    finally:
        gc.enable()
