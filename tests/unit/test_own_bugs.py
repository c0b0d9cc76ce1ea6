"""A bug in one part of the exporter costs only that part, and is logged and counted."""

import dataclasses

import pytest

from bench.fleet import Fleet
from nats_balance.checks import assessment
from nats_balance.collect.configs import ConfigReader
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import note_lost_error
from nats_balance.history.recorder import History
from nats_balance.metrics import exposition
from nats_balance.web import publication
from tests.support.exporter import configure
from tests.support.scrape import Scrape


def bug(*_, **__):
    raise ZeroDivisionError("planted")


@pytest.fixture
async def poll_twice(simulate, capsys):
    """Gives the second poll's metrics, which count the first one's failures, and the log."""
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2])
    simulation = await simulate(fleet)

    async def poll():
        config = configure(targets=list(simulation.urls.values()))
        loop = PollLoop(config, lambda: config, simulation.clock)
        simulation.stack.push_async_callback(loop.monitor.close)
        await loop.poll()
        await loop.poll()
        log = capsys.readouterr().err
        assert "ZeroDivisionError: planted" in log
        return Scrape(loop.publication.metrics.decode())

    return poll


def not_ok(scrape):
    return {check: status for check, status in scrape.statuses.items() if status != "ok"}


async def test_in_one_check(poll_twice, monkeypatch):
    checks = [
        dataclasses.replace(check, per_cluster=bug) if check.id == "replica_lag" else check
        for check in assessment.CHECKS
    ]
    monkeypatch.setattr(assessment, "CHECKS", checks)
    scrape = await poll_twice()
    assert (not_ok(scrape), len(scrape.select("server_up"))) == ({"replica_lag": "unknown"}, 3)
    assert scrape.by("part", "internal_errors_total") == {"check replica_lag": 2}
    assert scrape.value("check_conclusive", check="replica_lag") == 0


async def test_in_one_metric_family(poll_twice, monkeypatch):
    families = [
        dataclasses.replace(family, samples=bug) if family.name == "server_replicas" else family
        for family in exposition.SECTIONS["Servers"]
    ]
    monkeypatch.setitem(exposition.SECTIONS, "Servers", families)
    scrape = await poll_twice()
    assert (scrape.select("server_replicas"), len(scrape.select("server_up")), not_ok(scrape)) == ([], 3, {})
    assert scrape.value("internal_errors_total", part="metric server_replicas") >= 1


async def test_in_reading_one_server(poll_twice, monkeypatch):
    add_to = ConfigReader.add_to
    monkeypatch.setattr(
        ConfigReader,
        "add_to",
        lambda self, view, *more: bug() if view.server.name == "nats-2" else add_to(self, view, *more),
    )
    scrape = await poll_twice()
    assert scrape.by_server("server_up") == {"nats-0": 1, "nats-1": 1, "nats-2": 0}
    assert scrape.value("internal_errors_total", part="server") >= 2


async def test_in_the_history(poll_twice, monkeypatch):
    monkeypatch.setattr(History, "update", bug)
    scrape = await poll_twice()
    assert set(not_ok(scrape).values()) == {"unknown"}
    assert {"frequent_elections", "stream_unavailable", "sequence_regressed"} <= not_ok(scrape).keys()
    assert (scrape.status("group_degraded"), scrape.by("part", "internal_errors_total")) == (
        "ok",
        {"history": 2},
    )


async def test_in_the_report(poll_twice, monkeypatch):
    monkeypatch.setattr(publication, "build_report", bug)
    scrape = await poll_twice()
    assert (not_ok(scrape), len(scrape.select("server_up"))) == ({}, 3)
    assert scrape.value("internal_errors_total", part="report") >= 1


@pytest.mark.parametrize(
    ("error", "counted"), [(TimeoutError(), 1), (OSError(), 1), (ConnectionResetError(), 0)]
)
async def test_in_a_background_task(simulate, capsys, error, counted):
    simulation = await simulate(Fleet.of(1))
    config = configure(targets=list(simulation.urls.values()))
    loop = PollLoop(config, lambda: config, simulation.clock)

    note_lost_error(loop, {"exception": error})
    await loop.poll()
    await loop.monitor.close()

    assert loop.monitor.stats.failed_parts["background task"] == counted
    assert (type(error).__name__ in capsys.readouterr().err) == bool(counted)
