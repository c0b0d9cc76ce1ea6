"""The panels about growth, in a real Prometheus, while real streams grow at a known rate."""

import asyncio
import itertools

import pytest

from nats_balance.demo.servers import eventually
from tests.deploy.grafana import View
from tests.deploy.monitoring import Prometheus
from tests.shipped.files import dashboards

MESSAGE_BYTES, DAY, YEAR = 100_000, 86400, 365 * 86400
SERVER_LIMIT, SHOP_LIMIT = 2**30, 2**29


async def grow(client, stream, messages_a_second):
    """By a timetable, so that a slow moment is made up for."""
    clock = asyncio.get_running_loop().time
    began = clock()
    for number in itertools.count(1):
        await asyncio.sleep(began + number / messages_a_second - clock())
        await client.publish(stream, bytes(MESSAGE_BYTES))


async def test_the_time_until_full_is_the_free_space_over_the_rate_of_growth(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["accounts"]["SHOP"]["jetstream"] = {"max_file": SHOP_LIMIT}
    await lab.start(cluster)
    shop, bank = await lab.client(cluster), await lab.client(cluster, "bank")
    await shop.add_stream("ORDERS")
    await shop.add_stream("IDLE")
    await bank.add_stream("LEDGER", replicas=1, placement={"tags": ["is:n0"]})
    for writer in (grow(shop, "ORDERS", 4), grow(bank, "LEDGER", 6)):
        lab.stack.callback(asyncio.create_task(writer).cancel)
    copies = [lab.daemon(*cluster.urls, "--interval", "0.5s") for _ in range(2)]
    prometheus = await Prometheus.start(lab, [(copy, {}) for copy in copies])
    view = View(prometheus)
    await view.choose(dashboards()["nats-balance-balance.json"])

    await prometheus.until("min(count_over_time(nats_balance_account_storage_bytes[1h])) >= 40")
    orders, ledger = 4 * MESSAGE_BYTES, 6 * MESSAGE_BYTES
    for pace in ("last hour", "last day"):
        stored = {server.name: (await server.get("jsz"))["storage"] for server in cluster}
        free = {name: SERVER_LIMIT - size for name, size in stored.items()}
        servers = await view.rows("Time until a server is full", "server_name", storage="file", pace=pace)
        assert servers == pytest.approx(
            {
                ("n0",): free["n0"] / (orders + ledger),
                ("n1",): free["n1"] / orders,
                ("n2",): free["n2"] / orders,
            },
            rel=0.05,
        )
        accounts = await view.rows(
            "Time until an account is full", "account", "bound", storage="file", pace=pace
        )
        assert accounts == pytest.approx(
            {
                ("SHOP", "its limit"): (SHOP_LIMIT - 3 * stored["n1"]) / (3 * orders),
                ("BANK", "the servers"): sum(free.values()) / ledger,
            },
            rel=0.05,
        )
        assert await view.rows("Fastest-growing accounts", "account", pace=pace) == pytest.approx(
            {("SHOP",): 3 * orders * DAY, ("BANK",): ledger * DAY}, rel=0.05
        )
        assert await view.rows("Fastest-growing streams", "stream", pace=pace) == pytest.approx(
            {("ORDERS",): orders * DAY, ("LEDGER",): ledger * DAY}, rel=0.05
        )
    idle = await view.rows("Time until a server is full", "server_name", storage="memory")
    assert [seconds > 10 * YEAR for seconds in idle.values()] == [True] * 3

    cluster.named("n2").kill()

    async def only_the_others_have_a_time():
        return (await view.rows("Time until a server is full", "server_name")).keys() == {("n0",), ("n1",)}

    await eventually(only_the_others_have_a_time, "the dead server to leave the table")
