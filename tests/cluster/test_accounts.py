"""Faults of a whole account, which leave every Raft group healthy."""

import asyncio
import signal
import time

import nats.errors
import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.credentials import Operator, write_creds
from tests.support.exporter import run_cli
from tests.support.programs import both_versions, both_versions_in_full
from tests.support.workload import publish, until_established


class Tenant:
    """An account in operator mode, with one R3 stream that n0 leads."""

    async def start(self, lab):
        self._lab, self._operator = lab, Operator()
        self.cluster, self._key = lab.servers(3), self._operator.account("shop")
        self.id = self._key.public
        for server in self.cluster:
            self._operator.govern_with_pushes(server)
        await lab.start(self.cluster)
        self._system = await lab.client_by_creds(
            self.cluster, write_creds(lab.folder / "sys", self._operator.system)
        )
        await self.push()
        client = await self.connect()
        await client.add_stream("S", subjects=["orders.*.new", "returns.>"])
        await client.add_stream("T")
        for stream in "ST":
            await client.lead_from("n0", stream)
        await client.publish("orders.1.new", b"first")
        await until_established(client, "T")
        return self

    async def push(self, **claims):
        jwt = self._operator.reissue(self._key, **claims)
        await self._system.client.request("$SYS.REQ.CLAIMS.UPDATE", jwt.encode(), timeout=10)

        async def is_stored():
            files = [server.folder / "jwt" / f"{self.id}.jwt" for server in self.cluster]
            return all(file.exists() and file.read_text() == jwt for file in files)

        await eventually(is_stored, "every server to have the JWT")

    async def expire(self):
        await self.push(expires=int(time.time()) + 3)

        async def has_expired():
            replies = [await server.get(f"accountz?acc={self.id}") for server in self.cluster]
            return all(reply["account_detail"]["expired"] for reply in replies)

        await eventually(has_expired, "the account to expire")

    async def connect(self):
        """Its client does not reconnect, because an expired account would refuse it for ever."""
        creds = write_creds(self._lab.folder / "shop", self._key)
        return await self._lab.client_by_creds(self.cluster, creds, allow_reconnect=False)

    def ask(self, *question):
        return run_cli(*question, "--json", *self.cluster.urls)


@both_versions_in_full
async def test_an_expired_account_is_critical_and_blocks_restarts_until_it_is_renewed(lab):
    tenant = await Tenant().start(lab)
    cluster, watcher = tenant.cluster, lab.watch(tenant.cluster.urls)
    assert (await watcher.until_healthy()).status("account_expired") == "ok"

    await tenant.expire()

    report, gate = await asyncio.gather(tenant.ask("check"), tenant.ask("can-restart", "--server", "n2"))
    assert (report.code, report.findings("account_expired", "account")) == (2, {(tenant.id,)})
    assert report.findings("stream_not_listening", "stream") == set()
    assert (gate.code, [reason["risk"] for reason in gate.json["reasons"]]) == (1, ["expired"])

    # Against that answer.
    cluster[2].stop()
    cluster[2].start()
    await watcher.until(
        lambda scrape: (
            scrape.findings("asset_not_running", "server_name")
            and scrape.status("account_expired") == "critical"
        )
    )
    assert await damage.own_copy(cluster[2], "S") == {}
    assert "max_bytes" not in str(watcher.report)

    await tenant.push()
    assert (await tenant.ask("can-restart", "--server", "n2", "--wait", "60s")).code == 0
    cluster[2].stop()
    cluster[2].start()
    await until_formed(cluster)
    assert (await watcher.until_healthy()).status("account_expired") == "ok"


@pytest.mark.parametrize("version", ["2.10"])
@pytest.mark.parametrize(
    "cause", ["a renewal", pytest.param("a connection limit", marks=pytest.mark.lengthy)]
)
async def test_a_stream_that_has_a_leader_and_takes_no_write_is_critical_until_it_steps_down(lab, cause):
    tenant = await Tenant().start(lab)
    assert (await tenant.ask("check")).check("stream_not_listening")["status"] == "ok"
    if cause == "a renewal":
        await tenant.expire()
    else:
        await tenant.push(conn=0)
    await tenant.push(conn=-1)
    client = await tenant.connect()
    with pytest.raises(nats.errors.NoRespondersError):
        await client.client.request("orders.2.new", b"second")

    report = await tenant.ask("check")

    assert (report.code, report.findings("stream_not_listening", "stream", "server_name")) == (
        2,
        {("S", "n0"), ("T", "n0")},
    )
    watcher = lab.watch(tenant.cluster.urls)
    assert (await watcher.poll()).status("stream_not_listening") == "critical"
    for stream in "ST":
        await client.step_down(stream)
    assert (await client.publish("orders.2.new", b"second"))["seq"] == 2
    await watcher.until(lambda scrape: scrape.status("stream_not_listening") == "ok")


@both_versions
async def test_a_mirror_and_a_source_in_another_account_stall_without_flow_control(lab):
    cluster = lab.servers(3)
    for server in cluster:
        accounts = server.settings["accounts"]
        accounts["SHOP"]["exports"] = [
            {"service": "$JS.API.CONSUMER.>"},
            {"stream": "to.>"},
            {"service": "$JS.FC.>"},
        ]
        accounts["BANK"]["imports"] = [
            {"service": {"account": "SHOP", "subject": "$JS.API.CONSUMER.>"}, "to": "JS.shop.API.CONSUMER.>"},
            {"stream": {"account": "SHOP", "subject": "to.>"}},
        ]
    await lab.start(cluster)
    shop, bank = await lab.client(cluster), await lab.client(cluster, "bank")
    await shop.add_stream("ORDERS")
    # A namesake in their own account, which they do not follow.
    await bank.add_stream("ORDERS")
    origin = {"name": "ORDERS", "external": {"api": "JS.shop.API", "deliver": "to.bank"}}
    await bank.add_stream("MIRROR", subjects=None, mirror=origin)
    await bank.add_stream("SOURCE", subjects=None, sources=[origin])
    await publish(shop, "ORDERS", 5)
    for stream in ("MIRROR", "SOURCE"):
        await damage.until_copies_hold(cluster, stream, 5, 5, 5)
    watcher = lab.watch(cluster.urls)
    await watcher.until(lambda scrape: scrape.status("mirror_stalled") == "ok")

    await publish(shop, "ORDERS", 400, size=20_000)

    report, _ = await asyncio.gather(
        run_cli("check", "--json", cluster[0].client_url("sys")),
        watcher.until(lambda scrape: scrape.findings("mirror_stalled", "stream") == {"MIRROR", "SOURCE"}),
    )
    assert report.check("mirror_stalled")["status"] in ("warning", "unknown")
    assert "its origin SHOP/ORDERS" in watcher.messages("mirror_stalled")
    assert "$JS.FC.>" in str(watcher.report)

    # The runbook's repair.
    for server in cluster:
        server.settings["accounts"]["BANK"]["imports"].append(
            {"service": {"account": "SHOP", "subject": "$JS.FC.>"}}
        )
        server.write_config()
        server.send(signal.SIGHUP)
    for stream in ("MIRROR", "SOURCE"):
        await damage.until_copies_hold(cluster, stream, 405, 405, 405)
    await watcher.until(lambda scrape: scrape.status("mirror_stalled") == "ok")


@both_versions
async def test_one_accounts_use_and_limits_are_what_its_owner_is_told(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["accounts"]["SHOP"]["jetstream"] = {"max_file": 2**20, "max_mem": 2**21}
    await lab.start(cluster)
    clients = {"SHOP": await lab.client(cluster), "BANK": await lab.client(cluster, "bank")}
    for size, client in enumerate(clients.values(), 1):
        await client.add_stream("ORDERS")
        await client.add_consumer("ORDERS", "worker")
        await client.publish("ORDERS", bytes(size * 10_000))
    exporter = lab.daemon(*cluster.urls, "--interval", "0.5s")

    for (account, client), limits in zip(clients.items(), ([2**20, 2**21], [None, None]), strict=True):
        stored = 3 * (await client.insist("STREAM.INFO.ORDERS"))["state"]["bytes"]
        await exporter.until(
            lambda scrape, wanted=(account, stored): (
                scrape.value("account_storage_bytes", account=wanted[0], storage="file") == wanted[1]
            )
        )
        for source in (cluster.urls, ["--exporter", exporter.url]):
            answer = (await run_cli("account", account, *source, "--json")).json
            assert [
                (row["storage"], row["used"], row["limit"], row["has_limit"]) for row in answer["storage"]
            ] == [
                ("file", stored, limits[0], bool(limits[0])),
                ("memory", 0, limits[1], bool(limits[1])),
            ]
            assert ([row["stream"] for row in answer["streams"]], answer["consumers"]) == (["ORDERS"], 1)
    assert "with no limit" in (await run_cli("account", "BANK", *cluster.urls)).out
    assert (await run_cli("account", "NOBODY", *cluster.urls)).code == 3
