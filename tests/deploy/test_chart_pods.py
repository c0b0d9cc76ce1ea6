"""The config, Secrets and arguments that the chart renders start the real program."""

import contextlib
import ssl

import aiohttp
import bcrypt
import trustme
import yaml

from nats_balance.demo.servers import eventually
from tests.deploy.chart import render
from tests.support.exporter import run_cli
from tests.support.scrape import Scrape


def pem(blob):
    return blob.bytes().decode()


async def test_the_exporter_starts_with_its_secrets_and_its_probes_outlive_nats(lab):
    authority = trustme.CA()
    certificate = authority.issue_cert("nats.example.com", "127.0.0.1")
    both = lab.folder / "server.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(both)
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["tls"] = {"cert_file": str(both), "key_file": str(both)}
    await lab.start(cluster)
    web_config = {
        "tls_server_config": {"cert_file": "tls.pem", "key_file": "tls.pem"},
        "basic_auth_users": {"prometheus": bcrypt.hashpw(b"scrape", bcrypt.gensalt(4)).decode()},
    }
    secrets = {
        "sys": {"password": "sys"},
        "nats-tls": {"ca.crt": pem(authority.cert_pem)},
        "web": {"web.yaml": yaml.safe_dump(web_config), "tls.pem": both.read_text()},
    }
    tls = {"existingSecret": "nats-tls", "caKey": "ca.crt", "serverName": "nats.example.com"}
    manifests = render(
        {
            "config": {
                "targets": [f"tls://127.0.0.1:{cluster[0].client_port}"],
                "interval": "1s",
                # Helm writes this as 1.073741824e+10.
                "checks": {"storage_skew": {"min_bytes": 10 * 2**30}},
            },
            "credentials": {
                "nats": {"existingSecret": "sys", "user": "sys", "passwordKey": "password", "tls": tls}
            },
            "web": {"existingSecret": "web", "tls": True},
        }
    )
    command, *arguments = manifests.materialise(manifests.exporter_pod, secrets, lab.folder / "pod")
    daemon = lab.daemon(*arguments, subcommand=command)
    trust = ssl.create_default_context(cadata=pem(authority.cert_pem))
    session = await lab.stack.enter_async_context(
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust))
    )

    async def servers_up(expected):
        assert daemon.process.poll() is None, daemon.log
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with session.get(f"https://prometheus:scrape@127.0.0.1:{daemon.port}/metrics") as reply:
                return Scrape(await reply.text()).by_server("server_up") == dict.fromkeys(
                    cluster.names, expected
                )
        return False

    await eventually(lambda: servers_up(1), "every server to be up")
    for server in cluster:
        server.kill()
    await eventually(lambda: servers_up(0), "every server to be down")
    (container,) = manifests.exporter_pod["spec"]["containers"]
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        probe = container[kind]["httpGet"]
        async with session.get(
            f"{probe['scheme'].lower()}://127.0.0.1:{daemon.port}{probe['path']}"
        ) as reply:
            assert reply.status == 200


async def test_the_apply_job_holds_back_after_a_restart_and_otherwise_evens_out_leaders(lab):
    cluster = await lab.cluster(3)
    shop = await lab.client(cluster)
    streams = [f"S{number}" for number in range(9)]
    for stream in streams:
        await shop.add_stream(stream)
        await shop.lead_from("n0", stream)
    await lab.watch(cluster.urls).until_healthy()
    url = f"nats://127.0.0.1:{cluster[0].client_port}"
    login = {"url": url, "existingSecret": "shop", "user": "shop", "passwordKey": "password"}

    async def run_job(**values):
        manifests = render(
            {
                "config": {"targets": cluster.urls},
                "apply": {"enabled": True, "accounts": {"SHOP": login}} | values,
            }
        )
        secrets = {"shop": {"password": "shop"}}
        finished = await run_cli(*manifests.materialise(manifests.apply_pod, secrets, lab.folder / "pod"))
        leaders = [(await shop.group(stream))["leader"] for stream in streams]
        return finished, [leaders.count(name) for name in cluster.names]

    finished, led = await run_job()
    assert (finished.code, led) == (0, [9, 0, 0]), finished
    finished, led = await run_job(minUptime="1s", pace="100ms")
    assert (finished.code, led) == (0, [3, 3, 3]), finished
    finished, led = await run_job(minUptime="1s", by="load", sample="1s")
    assert (finished.code, led) == (0, [3, 3, 3]), finished
    assert "Measuring the rates" in finished.err


async def test_the_exporter_lists_a_dead_servers_streams_with_the_charts_accounts(lab):
    cluster = await lab.cluster(3)
    await (await lab.client(cluster[:1])).add_stream("LOST", 1, placement={"tags": ["is:n2"]})
    cluster[2].stop()
    url = f"nats://127.0.0.1:{cluster[0].client_port}"
    login = {"url": url, "existingSecret": "shop", "user": "shop", "passwordKey": "password"}
    manifests = render({"config": {"targets": cluster.urls, "interval": "1s"}, "accounts": {"SHOP": login}})

    command, *arguments = manifests.materialise(
        manifests.exporter_pod, {"shop": {"password": "shop"}}, lab.folder / "pod"
    )

    await lab.daemon(*arguments, subcommand=command).until(
        lambda scrape: scrape.findings("stream_unavailable", "stream") == {"LOST"}
    )
