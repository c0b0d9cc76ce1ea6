"""The poll loop and the web server, in this process."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import aiohttp
import bcrypt
import pytest
from aiohttp import web

from bench.fleet import Fleet
from nats_balance.common.clock import Clock
from nats_balance.config.values import ConfigError
from nats_balance.config.web import load_web_config
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import listening
from nats_balance.demo.servers import eventually
from tests.support.credentials import Authority
from tests.support.exporter import COMMAND, configure, daemon, run_cli, run_here
from tests.support.mutation import ODD_NAMES
from tests.support.programs import ROOT
from tests.support.scrape import Scrape


@pytest.fixture
async def simulation(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2])
    return await simulate(fleet)


@contextlib.asynccontextmanager
async def serving(simulation, clock=None, **settings):
    config = configure(targets=list(simulation.urls.values()), listen="127.0.0.1:0", interval=0.1, **settings)
    loop = PollLoop(config, lambda: config, clock or Clock())
    async with listening(loop) as url:
        task = asyncio.create_task(loop.run())
        try:
            yield loop, url
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def get(url, **options):
    async with aiohttp.ClientSession() as session, session.get(url, **options) as response:
        return response.status, await response.text()


async def scrape_when(url, condition):
    async def met():
        scrape = Scrape((await get(f"{url}/metrics"))[1])
        return scrape if condition(scrape) else None

    return await eventually(met, "a condition on the metrics")


def hold_polls(simulation):
    """Until the event is set, nats-0 does not give /jsz."""
    asked, released = asyncio.Event(), asyncio.Event()

    async def wait(request, body):
        if request.path == "/jsz":
            asked.set()
            await released.wait()
        return web.Response(body=body)

    simulation.misbehave["nats-0"] = wait
    return asked, released


async def test_a_scrape_never_waits_for_nats_and_ready_waits_for_the_first_poll(simulation):
    _, released = hold_polls(simulation)
    async with serving(simulation, timeout="1h") as (_, url):
        assert [
            (await get(url + path))[0] for path in ("/healthz", "/readyz", "/metrics", "/api/report", "/")
        ] == [200, 503, 200, 200, 200]
        scrape = await scrape_when(url, lambda _: True)
        assert (set(scrape.statuses.values()), scrape.value("last_poll_timestamp_seconds")) == (
            {"unknown"},
            None,
        )
        assert "The first poll of the servers has not ended" in (await get(url))[1]
        released.set()
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))
        assert (await get(f"{url}/readyz"))[0] == 200
        assert "Healthy</span></h1>" in (await get(url))[1]
        assert [
            (await get(f"{url}/runbooks/{name}"))[0]
            for name in ("replica_lag", "replica_lag.md", "..%2Fmetrics")
        ] == [200, 200, 404]


async def test_a_stuck_loop_withholds_its_old_values(simulation):
    async with serving(simulation, clock=simulation.clock, timeout="1h") as (_, url):
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))
        asked, released = hold_polls(simulation)
        await asked.wait()
        simulation.clock.seconds += 10**6

        scrape = await scrape_when(url, lambda _: True)
        assert (
            scrape.select("server_up"),
            set(scrape.statuses.values()),
            (await get(f"{url}/healthz"))[0],
        ) == ([], {"unknown"}, 503)
        released.set()
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))


async def test_a_bug_in_a_poll_reads_as_unknown_and_the_loop_goes_on(simulation, monkeypatch):
    async with serving(simulation) as (_, url):
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))
        monkeypatch.setattr("nats_balance.reader.reader.analyse", None)
        scrape = await scrape_when(url, lambda scrape: scrape.value("poll_errors_total", reason="internal"))
        assert (scrape.value("meta_peers"), set(scrape.statuses.values())) == (None, {"unknown"})
        monkeypatch.undo()
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))


@pytest.mark.parametrize("jump", [-86400, 86400])
async def test_a_jump_of_the_wall_clock_changes_only_the_timestamp(simulation, monkeypatch, jump):
    async with serving(simulation) as (_, url):
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))
        simulation.fleet.accounts["APP"]["S"].elect("nats-1", terms=5)
        before = await scrape_when(url, lambda scrape: scrape.elections["stream"] == 5)
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + jump)

        await scrape_when(
            url, lambda scrape: abs(scrape.value("last_poll_timestamp_seconds") - real()) > 3600
        )
        polled = simulation.requests["nats-0", "jsz"]
        scrape = await scrape_when(url, lambda _: simulation.requests["nats-0", "jsz"] > polled + 2)

        assert (scrape.statuses, scrape.select("election_rate")) == (
            before.statuses,
            before.select("election_rate"),
        )


async def test_slow_and_many_scrapers_neither_stop_polls_nor_cause_any(simulation):
    async with serving(simulation, timeout="1h") as (_, url):
        await scrape_when(url, lambda scrape: scrape.value("meta_peers"))
        with contextlib.ExitStack() as stuck:
            for request in [b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 30] * 20:
                client = stuck.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
                client.connect(("127.0.0.1", int(url.rpartition(":")[2])))
                client.sendall(request)
            simulation.fleet.accounts["APP"]["S"].elect("nats-1")
            await scrape_when(url, lambda scrape: scrape.elections["stream"] == 1)

            asked, _ = hold_polls(simulation)
            await asked.wait()
            requests = simulation.requests["nats-0", "jsz"]
            assert len(set(await asyncio.gather(*(get(f"{url}/metrics") for _ in range(100))))) == 1
            assert simulation.requests["nats-0", "jsz"] == requests


async def test_the_standard_process_metrics_are_this_processs_own(simulate):
    watcher = (await simulate(Fleet.of(3))).watch()
    before = time.process_time()
    scrape = await watcher.poll()
    assert before - 0.1 < scrape.value("process_cpu_seconds_total") < time.process_time() + 0.1
    assert scrape.value("process_resident_memory_bytes") > 2**24


@pytest.mark.slow
@pytest.mark.parametrize("log_format", ["json", "console"])
async def test_odd_names_stay_text_in_metrics_logs_the_page_and_the_terminal(simulate, tmp_path, log_format):
    fleet = Fleet.of(3)
    fleet.cluster = "".join(ODD_NAMES)
    for name in ODD_NAMES:
        fleet.add_stream(name, [0, 1, 2], account=name).leader = None
    urls = (await simulate(fleet)).urls.values()

    with daemon(tmp_path, *urls, "--log-format", log_format) as exporter:
        scrape = await exporter.until_ready()
        await exporter.until_logged("group_leaderless")
        page = (await exporter.get("/"))[1]
    terminal = (await run_here("check", *urls)).out

    assert scrape.findings("group_leaderless", "nats_cluster", "account", "stream") == {
        (fleet.cluster, name, name) for name in ODD_NAMES
    }
    assert (page.count("<script>"), "&lt;script&gt;" in page) == (1, True)
    for text in (terminal, exporter.log, page):
        assert text.replace("\n", "").isprintable()
        assert not any(line.startswith("line") for line in text.splitlines())
        assert "[bold]x[/]" in text
    if log_format == "json":
        assert fleet.cluster in {json.loads(line).get("cluster") for line in exporter.log.splitlines()}


async def test_our_port_with_tls_basic_auth_and_a_rotated_certificate(simulation, tmp_path):
    def trusting(authority):
        context = ssl.create_default_context(cafile=authority.file)
        context.load_cert_chain(*client_certificate.values())
        return context

    first, second, file = Authority(tmp_path), Authority(tmp_path, "second"), tmp_path / "web.yml"
    first.issue("web", "127.0.0.1")
    client_certificate = first.issue("client", "prometheus.test")
    file.write_text(
        "tls_server_config:\n  cert_file: web.crt\n  key_file: web.key\n  client_ca_file: ca.pem\n"
        "  client_auth_type: RequireAndVerifyClientCert\n  client_allowed_sans: [prometheus.test]\n"
        "basic_auth_users:\n  prometheus: "
        f"{bcrypt.hashpw(b'right', bcrypt.gensalt(4)).decode().replace('$2b$', '$2y$')}\n"
    )
    async with serving(simulation, web_config_file=file) as (_, url):

        async def status(path, login, context):
            with contextlib.suppress(aiohttp.ClientError):
                return (await get(url.replace("//", f"//{login}") + path, ssl=context))[0]

        logins = ("prometheus:right@", "prometheus:right@", "prometheus:wrong@", "other:right@", "")
        assert [await status("/metrics", login, trusting(first)) for login in logins] == [
            200,
            200,
            401,
            401,
            401,
        ]
        assert await status("/healthz", "", trusting(first)) == 200
        assert await status("/metrics", logins[0], ssl.create_default_context(cafile=first.file)) is None

        second.issue("web", "127.0.0.1")
        assert (
            await eventually(lambda: status("/metrics", logins[0], trusting(second)), "the new certificate")
            == 200
        )
        client_certificate = first.issue("client", "stranger.test")
        assert await status("/metrics", logins[0], trusting(second)) == 403


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("basic_auth_users: {a: plain}", "not a bcrypt hash"),
        ("basic_auth_user: {}", "did you mean 'basic_auth_users'"),
        ("tls_server_config: {cert_file: a}", "both cert_file and key_file"),
        (
            "tls_server_config: {cert_file: a, key_file: b, client_ca_file: c}",
            "client_auth_type that verifies",
        ),
        ("tls_server_config: {cipher_suites: [X]}", "not supported"),
    ],
)
def test_a_web_config_that_would_leave_the_port_open_is_refused(tmp_path, text, message):
    (tmp_path / "web.yml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_web_config(tmp_path / "web.yml")


def users(*names):
    hashed = bcrypt.hashpw(b"right", bcrypt.gensalt(4)).decode()
    return "basic_auth_users:\n" + "".join(f"  {name}: {hashed}\n" for name in names)


@pytest.mark.parametrize(
    "tightening",
    ["min_version: TLS13", "client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.pem"],
    ids=["TLS13", "client certificates"],
)
async def test_a_tightened_web_config_applies_to_new_and_to_open_connections(
    simulation, tmp_path, tightening
):
    authority, file = Authority(tmp_path), tmp_path / "web.yml"
    authority.issue("web", "127.0.0.1")
    loose = "tls_server_config:\n  cert_file: web.crt\n  key_file: web.key\n"
    file.write_text(loose)
    weak, strong = (ssl.create_default_context(cafile=authority.file) for _ in range(2))
    weak.maximum_version = ssl.TLSVersion.TLSv1_2
    strong.load_cert_chain(*authority.issue("client", "client.test").values())

    async with serving(simulation, web_config_file=file) as (_, url), aiohttp.ClientSession() as kept_open:

        async def status_on_the_open_connection():
            async with kept_open.get(f"{url}/metrics", ssl=weak) as response:
                await response.read()
                return response.status

        async def new_ones_are_refused():
            with contextlib.suppress(aiohttp.ClientError):
                await get(f"{url}/metrics", ssl=weak)
                return False
            return True

        assert await status_on_the_open_connection() == 200
        file.write_text(f"{loose}  {tightening}\n")

        await eventually(new_ones_are_refused, "the new settings", timeout=20)
        assert await status_on_the_open_connection() == 403
        assert (await get(f"{url}/metrics", ssl=strong))[0] == 200


async def test_a_broken_web_config_is_logged_and_shows_in_the_reload_metric(simulation, tmp_path, capsys):
    file = tmp_path / "web.yml"
    file.write_text(users("stays", "leaves"))
    async with serving(simulation, web_config_file=file) as (_, url):
        stays, leaves = (url.replace("//", f"//{name}:right@") for name in ("stays", "leaves"))

        file.write_text(users("stays") + "\tbroken")
        await scrape_when(stays, lambda scrape: scrape.value("config_last_reload_successful") == 0)
        assert "the new web config is bad" in capsys.readouterr().err

        file.write_text(users("stays"))
        await scrape_when(stays, lambda scrape: scrape.value("config_last_reload_successful") == 1)
        assert (await get(leaves))[0] == 401


@pytest.mark.slow
async def test_a_sighup_during_start_up_is_a_reload(simulation, tmp_path):
    config = tmp_path / "config.yaml"
    os.mkfifo(config)
    with daemon(tmp_path, "--config", config, *simulation.urls.values()) as exporter:
        # Opening a pipe waits for its reader, so the exporter is now in the middle of its start.
        with await asyncio.to_thread(config.open, "w") as pipe:
            exporter.process.send_signal(signal.SIGHUP)
            config.unlink()
            config.write_text("interval: 1")
            pipe.write("interval: 1")

        await exporter.until_logged("config reloaded")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["check", "--json"], ["check"], ["plan", "--commands"]], ids=" ".join)
def test_output_that_cannot_be_written_gives_a_message(arguments):
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, *arguments, "--from", ROOT / "tests" / "samples" / "snapshot-1.json"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        3,
        "error: cannot write the output: No space left on device\n",
    )


async def test_a_port_in_use_is_named(simulation):
    result = await run_cli(
        "serve", "--listen", simulation.urls["nats-0"].removeprefix("http://"), simulation.urls["nats-1"]
    )
    assert (result.code, "Address already in use" in result.err) == (3, True)
