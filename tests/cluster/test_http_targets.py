"""Monitoring ports as they are really deployed: behind DNS, TLS, a base path or a proxy."""

import socket

import aiohttp
import pytest
from aiohttp import web

from nats_balance.config.web import ServerTls
from nats_balance.demo.servers import join, until_formed
from tests.support.credentials import Authority
from tests.support.lab import Cluster, pods
from tests.support.proxy import start_proxy


@pytest.fixture
def dns(monkeypatch):
    """The addresses of nats-headless.test; no other name resolves."""
    records, real = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        hosts = records if host == "nats-headless.test" else [host] if host.startswith("127.") else []
        if not hosts:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [entry for address in hosts for entry in real(address, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return records


async def test_dns_is_resolved_at_every_poll(lab, dns):
    cluster = pods(lab, 3)
    watcher = lab.watch([f"dns+http://nats-headless.test:{cluster[0].monitor_port}"])
    assert (await watcher.poll()).value("poll_errors_total", reason="dns") == 1
    assert "does not resolve" in watcher.report["problems"][0]

    await lab.start(cluster)
    dns += [server.host for server in cluster]
    assert (await watcher.until_healthy()).by_server("server_up") == dict.fromkeys(cluster.names, 1)

    gone = cluster.without(await cluster.meta_leader())[0]
    gone.stop()
    dns.remove(gone.host)
    scrape = await watcher.until(lambda scrape: scrape.status("meta_peer_lost") == "critical")
    assert (
        scrape.value("server_up", server_name=gone.name, nats_cluster="nats"),
        scrape.value("target_up"),
    ) == (0, 1)
    gone.start()
    dns.append(gone.host)
    assert (await watcher.until_healthy()).value("meta_peers_healthy") == 3


@pytest.mark.parametrize("version", ["2.9", "newest"])
async def test_discover_follows_the_cluster_and_outlives_its_seed(lab):
    cluster = pods(lab, 4)
    first = Cluster(cluster[:3])
    join("nats", first)
    await lab.start(first)
    watcher = lab.watch([cluster[0].monitor_url], discover=True)
    assert (await watcher.poll()).by_server("server_up") == dict.fromkeys(first.names, 1)

    cluster[3].start()
    await watcher.until(lambda scrape: scrape.by_server("server_up") == dict.fromkeys(cluster.names, 1))
    await until_formed(cluster)
    cluster[0].kill()
    for _ in range(3):
        assert (await watcher.poll()).by_server("server_up") == {
            "nats-0": 0,
            "nats-1": 1,
            "nats-2": 1,
            "nats-3": 1,
        }


async def test_https_with_a_private_ca_under_a_base_path(lab, dns):
    cluster, ca = pods(lab, 2), Authority(lab.folder)
    certificate = ca.issue("server", "nats-headless.test")
    for server in cluster:
        server.settings |= {
            "https": server.settings.pop("http"),
            "http_base_path": "/nats",
            "tls": certificate,
        }
        server.start()
        dns.append(server.host)
    address, trust = f"{cluster[0].host}:{cluster[0].monitor_port}", {"ca_file": ca.file}
    by_name = lab.watch(
        [f"dns+https://nats-headless.test:{cluster[0].monitor_port}/nats/"], http={"tls": trust}
    )
    await by_name.until(lambda scrape: scrape.value("meta_peers_healthy") == 2)
    named = trust | {"server_name": "nats-headless.test"}

    for path in ("/nats", "/nats/", "/nats/jsz", "/nats/varz/", "/nats/jsz?accounts=true"):
        assert (await lab.watch([f"https://{address}{path}"], http={"tls": named}).poll()).value(
            "target_up"
        ) == 1
    for target, tls, cause in (
        (f"https://{address}/nats", {}, "unknown CA, set http.tls.ca_file"),
        (f"https://{address}/nats", trust, "set http.tls.server_name"),
        (f"https://{address}", named, "http_base_path"),
        (f"http://{address}/nats", {}, "use https://"),
        (
            f"http://{cluster[0].host}:{cluster[0].client_port}",
            {},
            "client or route port; use the monitoring port",
        ),
    ):
        watcher = lab.watch([target], http={"tls": tls})
        assert (await watcher.poll()).value("target_up") == 0
        assert cause in watcher.report["problems"][0]


async def test_a_proxy_that_wants_a_certificate_and_basic_or_bearer_auth(lab):
    (server,), ca = await lab.start([lab.server("n0")]), Authority(lab.folder)
    accepted = {"Basic dXNlcjpww6Rzcw==", "Bearer first"}

    async def forward(request):
        if request.headers.get("Authorization") not in accepted:
            raise web.HTTPUnauthorized
        async with aiohttp.request("GET", server.monitor_url + request.path_qs) as response:
            reply = web.Response(body=await response.read())
        reply.enable_compression()
        return reply

    tls = ServerTls(
        **ca.issue("proxy", "127.0.0.1"),
        client_ca_file=ca.file,
        client_auth_type="requireandverifyclientcert",
    )
    address = await start_proxy(lab, forward, tls.context())
    mutual = {"ca_file": ca.file, **ca.issue("client", "client.test")}
    token = lab.folder / "token"
    token.write_text("first\n")
    rotating = lab.watch([f"https://{address}"], http={"tls": mutual, "token_file": token})
    for watcher in (rotating, lab.watch([f"https://user:p%C3%A4ss@{address}"], http={"tls": mutual})):
        assert (await watcher.poll()).by_server("server_up") == {"n0": 1}

    accepted = {"Bearer second"}
    assert (await rotating.poll()).value("poll_errors_total", reason="auth") == 1
    token.write_text("second\n")
    assert (await rotating.poll()).by_server("server_up") == {"n0": 1}
    anonymous = lab.watch([f"https://{address}"], http={"tls": {"ca_file": ca.file}})
    await anonymous.poll()
    assert "client certificate" in anonymous.report["problems"][0]


async def test_no_credential_follows_a_redirect(lab):
    arrived = []

    async def elsewhere(request):
        arrived.append(request.headers)
        return web.Response()

    other = await start_proxy(lab, elsewhere)

    async def redirect(request):
        raise web.HTTPFound(f"http://{other}{request.path}")

    watcher = lab.watch([await start_proxy(lab, redirect)], http={"token": "secret"})
    await watcher.poll()

    assert "a redirect, which is never followed" in watcher.report["problems"][0]
    assert arrived == []
