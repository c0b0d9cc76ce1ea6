"""Access that does what it says, and harms nothing."""

import asyncio
import secrets

import pytest

from nats_balance.demo.servers import eventually
from nats_balance.transport.system import nats_client
from tests.support.credentials import Authority, documented_permissions
from tests.support.exporter import configure, run_cli


async def test_a_tls_url_sends_no_password_to_a_server_without_tls(lab):
    (server,) = await lab.start([lab.server("n0")])
    sent = bytearray()

    async def eavesdrop(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(server.host, server.client_port)
        writer.write(await far_reader.readline())
        while data := await reader.read(2**16):
            sent.extend(data)
        for end in (writer, far_writer):
            end.close()

    port = lab.ports.take()
    lab.stack.callback((await asyncio.start_server(eavesdrop, "127.0.0.1", port)).close)

    result = await run_cli("check", f"tls://sys:PLANTED@127.0.0.1:{port}")

    assert (result.code, "offers no TLS" in result.out, b"PLANTED" in sent) == (3, True, False)


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_over_tls_it_fails_over_when_its_one_target_dies(lab):
    cluster, authority = lab.servers(3), Authority(lab.folder)
    certificate = authority.issue("server", "127.0.0.1")
    for server in cluster:
        server.settings["tls"] = certificate | {"timeout": 30}
    await lab.start(cluster)
    watcher = lab.watch(
        [cluster[0].client_url("sys").replace("nats:", "tls:")], nats={"tls": {"ca_file": authority.file}}
    )
    await watcher.until_healthy()

    cluster[0].kill()

    await watcher.until(lambda scrape: scrape.by_server("server_up") == {"n0": 0, "n1": 1, "n2": 1})


async def test_a_user_with_an_inbox_of_its_own(lab):
    server, permissions = lab.server("n0"), documented_permissions()
    permissions["subscribe"] = [subject.replace("_INBOX", "_INBOX_x") for subject in permissions["subscribe"]]
    server.settings["accounts"]["SYS"]["users"].append(
        {"user": "x", "password": "x", "permissions": permissions}
    )
    await lab.start([server])

    refused = await run_cli("check", server.client_url("x"))
    assert (refused.code, "set nats.inbox_prefix" in refused.out) == (3, True)
    for prefix in ("_INBOX_x", "_INBOX_x.>"):
        assert (
            await run_cli("check", server.client_url("x"), env={"NATS_BALANCE_NATS_INBOX_PREFIX": prefix})
        ).code == 0


async def test_a_large_server_behind_a_leaf_link_is_refused_and_the_link_stays(lab):
    hub, leaf, port = lab.server("hub"), lab.server("leaf"), lab.ports.take()
    hub.settings["leafnodes"] = {"listen": f"127.0.0.1:{port}"}
    leaf.settings["leafnodes"] = {"remotes": [{"url": f"nats://sys:sys@127.0.0.1:{port}", "account": "SYS"}]}
    for server in (hub, leaf):
        server.settings["jetstream"]["domain"] = server.name
        server.settings["max_payload"] = 8192
        await lab.start([server])
    shop = await lab.client([leaf])
    await shop.add_stream("S", 1, storage="memory")
    watcher = lab.watch([hub.client_url("sys")])
    await watcher.until(lambda scrape: scrape.by_server("server_up") == {"hub": 1, "leaf": 1})
    (link,) = (await hub.get("leafz"))["leafs"]

    for number in range(700):
        await shop.add_consumer("S", secrets.token_hex(8))
        if number % 20 == 0:
            await watcher.poll()

    await watcher.until(lambda _: "would cut that link" in " ".join(watcher.report["problems"]))
    assert "would cut that link" in (await run_cli("check", hub.client_url("sys"))).out
    assert [leaf["port"] for leaf in (await hub.get("leafz"))["leafs"]] == [link["port"]]
    # Both of the remedies that the message names.
    for target in (leaf.monitor_url, leaf.client_url("sys")):
        await lab.watch([hub.client_url("sys"), target]).until(
            lambda scrape: scrape.value("server_replicas", server_name="leaf", kind="consumer") == 700
        )
    assert [leaf["port"] for leaf in (await hub.get("leafz"))["leafs"]] == [link["port"]]


async def test_the_connection_outlives_a_bug_in_connecting(lab, monkeypatch):
    (server,) = await lab.start([lab.server("n0")])
    monkeypatch.setattr(nats_client, "connect", None)
    watcher = lab.watch([server.client_url("sys")])
    assert (await watcher.poll()).value("internal_errors_total", part="connection") >= 1

    monkeypatch.undo()
    await watcher.until(lambda scrape: scrape.value("server_up"))


async def test_a_lost_stream_that_its_owner_deletes_clears(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    for stream in ("LOST", "DELETED_BEFORE", "DELETED_AFTER"):
        await shop.add_stream(stream, 1, placement={"tags": ["is:n2"]})
    owner = {"accounts": {"SHOP": {"url": cluster[0].client_url("shop")}}}
    knowing, excluding = lab.watch(cluster.urls, **owner), lab.watch(cluster.urls)
    for watcher in (knowing, excluding):
        await watcher.until_healthy()

    await shop.insist("STREAM.DELETE.DELETED_BEFORE")
    cluster[2].stop()
    await knowing.until(lambda s: s.findings("stream_unavailable", "stream") == {"LOST", "DELETED_AFTER"})

    async def deleted():
        # Its only server would send the reply, so there may be none.
        await shop.request("STREAM.DELETE.DELETED_AFTER", timeout=1)
        return (await shop.insist("STREAM.NAMES"))["streams"] == ["LOST"]

    await eventually(deleted, "the meta leader to delete the stream")
    await knowing.until(lambda s: s.findings("stream_unavailable", "stream") == {"LOST"})
    restarted = await lab.watch(cluster.urls, **owner).poll()
    assert restarted.findings("stream_unavailable", "stream", "server_name") == {("LOST", "n2")}
    assert restarted.value("check_conclusive", check="stream_unavailable", account="SHOP") == 1

    # Without credentials, the runbook's way to clear it.
    await excluding.until(lambda scrape: len(scrape.findings("stream_unavailable", "stream")) == 3)
    excluding.monitor.reader.reconfigure(
        configure(targets=cluster.urls, filters={"exclude_streams": "DELETED_*"})
    )
    assert (await excluding.poll()).findings("stream_unavailable", "stream") == {"LOST"}
