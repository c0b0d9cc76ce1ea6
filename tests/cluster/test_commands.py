import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import pytest

from nats_balance.demo.jetstream import connected
from nats_balance.demo.servers import eventually
from tests.support.exporter import run_cli
from tests.support.programs import ROOT, need
from tests.support.workload import populate


@pytest.mark.core
async def test_check_on_a_whole_cluster_and_on_one_url_of_five(lab):
    cluster = await lab.cluster(5)
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    await lab.watch(cluster.urls).until_healthy()
    leader = await cluster.meta_leader()

    whole = await run_cli("check", *cluster.urls)
    assert (whole.code, whole.err) == (0, "")
    assert "██████████ 1" in whole.out
    assert "5 of 5 members healthy" in whole.out
    for one in (cluster.named(leader), cluster.without(leader)[0]):
        result = await run_cli("check", f"{one.host}:{one.monitor_port}")
        assert result.code == 1
        assert "4 of the 5 servers are missing" in result.out
        assert "--discover" in result.out

    report = (await run_cli("check", "--json", *cluster.urls)).json
    assert report["status"] == "ok"
    assert not {"frequent_elections", "stream_unavailable", "meta_size_decreased", "zone_fragile"} & {
        c["id"] for c in report["checks"]
    }
    fewer = await run_cli(
        "check", *cluster.urls, env={"NATS_BALANCE_CHECKS_META_SIZE_DECREASED_EXPECTED_PEERS": "7"}
    )
    assert fewer.code == 2


async def test_serve_starts_before_nats_recovers_and_stops_on_sigterm(lab):
    cluster = lab.servers(3)
    exporter = lab.daemon(*cluster.urls, "--interval", "0.2s")
    scrape = await exporter.until_ready()
    assert set(scrape.by("target", "target_up").items()) == {(url, 0) for url in cluster.urls}
    assert set(scrape.statuses.values()) == {"unknown"}
    assert [(await exporter.get(path))[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 200]
    assert "connection refused" in (await exporter.get("/api/report"))[1]

    await lab.start(cluster)
    await exporter.until(lambda scrape: set(scrape.statuses.values()) == {"ok"})
    await exporter.next_polls()
    logged = exporter.log
    await exporter.next_polls(5)
    assert exporter.log == logged
    served = json.loads((await exporter.get("/api/report"))[1])
    checked = (await run_cli("check", "--json", *cluster.urls)).json
    assert served.keys() >= checked.keys()
    assert all(check in served["checks"] for check in checked["checks"])

    cluster[0].send(signal.SIGSTOP)
    exporter.process.terminate()
    assert exporter.process.wait(30) == 0
    events = [json.loads(line)["event"] for line in exporter.log.splitlines()]
    assert (events[0], events[-1]) == ("serving", "stopped")


async def test_sighup_keeps_the_counters_and_a_bad_config_changes_nothing(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    file = lab.folder / "config.yaml"
    base = f"targets: {','.join(cluster.urls)}\ninterval: 0.2\n"
    file.write_text(base)
    exporter = lab.daemon("--config", file)
    await exporter.until(lambda scrape: scrape.value("groups", kind="stream", state="healthy"))
    await shop.step_down("S")
    await exporter.until(lambda scrape: scrape.elections["stream"] == 1)

    file.write_text(base + "checks: {meta_size_decreased: {expected_peers: 5}}\n")
    exporter.process.send_signal(signal.SIGHUP)
    scrape = await exporter.until(lambda scrape: scrape.status("meta_size_decreased") == "critical")
    assert scrape.elections["stream"] == 1

    file.write_text(base + "intervall: 3\n")
    exporter.process.send_signal(signal.SIGHUP)
    await exporter.until(lambda scrape: scrape.value("config_last_reload_successful") == 0)
    await shop.step_down("S")
    scrape = await exporter.until(lambda scrape: scrape.elections["stream"] == 2)
    assert scrape.status("meta_size_decreased") == "critical"
    assert "line 3: unknown key 'intervall'" in exporter.log


async def test_promtool_is_content_and_a_real_prometheus_scrapes(lab):
    promtool, prometheus = need("promtool"), need("prometheus")
    cluster = await lab.cluster()
    await populate(await lab.client(cluster), await lab.client(cluster, "bank"))
    exporter = lab.daemon(
        *cluster.urls, "--interval", "1s", env={"NATS_BALANCE_CHECKS_META_SIZE_DECREASED_EXPECTED_PEERS": "5"}
    )
    scrape = await exporter.until(lambda scrape: scrape.select("stream_colocation_ratio"))
    linted = subprocess.run([promtool, "check", "metrics"], input=scrape.text, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")

    address, file = f"127.0.0.1:{lab.ports.take()}", lab.folder / "prometheus.yml"
    job = {
        "job_name": "balance",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}],
    }
    file.write_text(json.dumps({"scrape_configs": [job]}))
    flags = [
        f"--config.file={file}",
        f"--storage.tsdb.path={lab.folder / 'tsdb'}",
        f"--web.listen-address={address}",
    ]
    process = lab.stack.enter_context(subprocess.Popen([prometheus, *flags], stderr=subprocess.DEVNULL))
    lab.stack.callback(process.kill)

    async def stored():
        try:
            query = {"query": 'sum(nats_balance_server_leaders{kind="stream"}) and on() up == 1'}
            async with aiohttp.request("GET", f"http://{address}/api/v1/query", params=query) as response:
                return response.ok and (await response.json())["data"]["result"]
        except aiohttp.ClientError:
            return None

    assert (await eventually(stored, "Prometheus to scrape"))[0]["value"][1] == "7"


@pytest.mark.parametrize(
    ("version", "how"),
    [("newest", signal.SIGINT), pytest.param("2.9", signal.SIGTERM, marks=pytest.mark.lengthy)],
)
async def test_the_demo_shows_real_problems_and_leaves_nothing_behind(lab, how):
    scratch = lab.folder / "tmp"
    scratch.mkdir()
    env = {"TMPDIR": str(scratch), "NATS_BALANCE_CONFIG": str(lab.folder / "of-an-earlier-demo.yaml")}
    demo = lab.daemon("--nats-server", lab.program, "--stall-every", "100s", subcommand="demo", env=env)
    await demo.until_logged("Ctrl-C stops everything")
    problems = ("leader_imbalance", "leader_colocation", "storage_skew", "load_imbalance", "replica_diverged")
    await demo.until(lambda scrape: all(scrape.status(check) == "warning" for check in problems))
    await demo.until(lambda scrape: scrape.value("server_stalls_total", server_name="nats-4"))
    assert f"{demo.url}/metrics" in demo.log
    processes = [
        int(pid)
        for pid in re.findall(r"nats-\d (\d+)[,.]", demo.log.partition("Process ids")[2].splitlines()[0])
    ]
    assert len(processes) == 5

    demo.process.send_signal(how)

    assert await asyncio.to_thread(demo.process.wait, 60) == 0
    assert not list(scratch.iterdir())
    for pid in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.lengthy
async def test_installed_outside_the_checkout(lab, origin):
    def run(*command):
        subprocess.run(command, check=True, cwd=lab.folder)

    if origin == "wheel":
        # Through the source archive, as a release would be built.
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", lab.folder, ROOT)
        (requirement,) = lab.folder.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = (sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--quiet", "--no-compile")
    run(*pip, "--constraint", pinned_versions(lab.folder), requirement)
    command = [lab.folder / "venv" / "bin" / "nats-balance"]
    cluster = await lab.cluster()

    result = await run_cli("check", "--json", *cluster.urls, command=command, cwd=lab.folder)
    assert (result.code, len(result.json["servers"])) == (0, 3)
    exporter = lab.daemon(*cluster.urls, command=command)
    assert (await exporter.until_ready()).value("meta_peers") == 3
    assert [(await exporter.get(path))[0] for path in ("/", "/runbooks/replica_lag")] == [200, 200]


def pinned_versions(folder: Path):
    """The pins without their hashes, which a local requirement cannot have."""
    file = folder / "constraints.txt"
    file.write_text(
        "\n".join(re.findall(r"(?m)^[\w-]+==[^\\]+", (ROOT / "requirements" / "runtime.txt").read_text()))
    )
    return file


async def test_the_demos_client_ends_at_any_moment_of_its_reconnecting(lab):
    server = lab.server("alone")
    before = asyncio.all_tasks()
    for steps in range(8):
        await lab.start([server])
        async with connected([server], "shop") as shop:
            server.kill()

            async def has_failed_once():
                return isinstance(shop.client.last_error, OSError)

            await eventually(has_failed_once, "a refused connection")
            # Blocks the loop until the next attempt is due, as stopping a process can.
            time.sleep(0.25)
            for _ in range(steps):
                await asyncio.sleep(0)

    async def all_have_ended():
        return asyncio.all_tasks() <= before

    await eventually(all_have_ended, "the clients' tasks to end", timeout=10)
