"""Rates and balancing by load, on real servers."""

import asyncio

import pytest

from bench.traffic import steady_traffic
from tests.support.exporter import run_cli

pytestmark = pytest.mark.lengthy

RATE = 60


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_hot_leaders_on_one_server_are_measured_reported_and_spread(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    streams = [f"S{number}" for number in range(9)]
    for number, stream in enumerate(streams):
        await shop.add_stream(stream, max_msgs=1000)
        await shop.lead_from(f"n{number // 3}", stream)
    hot = streams[:3]
    await shop.add_consumer("S0", "c", deliver_subject="delivered", ack_policy="none", num_replicas=1)
    reader = (await shop.group("S0", "c"))["leader"]
    await shop.client.subscribe("delivered", cb=ignore)
    settings = {"NATS_BALANCE_CHECKS_LOAD_IMBALANCE_WINDOW": "8s"}
    sources = cluster.urls, [cluster[1].client_url("sys")]

    async with steady_traffic(shop.client, hot, RATE):
        exporters = [lab.daemon(*targets, "--interval", "4s", env=settings) for targets in sources]
        for exporter in exporters:
            await exporter.until(lambda scrape: scrape.status("load_imbalance") == "warning")
        answers = await asyncio.gather(*(exporter.json("/api/rates") for exporter in exporters))
        for exporter, answer in zip(exporters, answers, strict=True):
            assert [row["message_rate"] for row in answer["rates"]] == [pytest.approx(RATE, rel=0.1)] * 4
            scrape = await exporter.until(
                lambda scrape: (
                    scrape.value("server_led_message_rate", server_name="n0", kind="stream")
                    == pytest.approx(3 * RATE, rel=0.1)
                )
            )
            assert scrape.findings("load_imbalance", "server_name") == {"n0"}
            assert scrape.value("server_led_message_rate", server_name=reader, kind="consumer") > 0
        url = exporters[0].url
        checked, stream, plain = await asyncio.gather(
            run_cli("check", "--exporter", url),
            run_cli("stream", "S0", "--exporter", url, "--json"),
            run_cli("plan", "--json", *cluster.urls),
        )
        assert (checked.code, plain.json["moves"]) == (1, [])
        assert "/s led" in checked.out
        assert stream.json["message_rate"] > 0
        assert "Messages led" in (await exporters[0].get("/"))[1]

        account = f"SHOP={cluster[0].client_url('shop')}"
        result = await run_cli(
            "apply", "--yes", "--by", "load", "--sample", "6s", "--account", account, *cluster.urls
        )

        assert result.code == 0, result
        led = [(await shop.group(stream))["leader"] for stream in hot]
        assert max([*led, reader].count(name) for name in cluster.names) == 2
        await exporters[0].next_polls(2)
        for flags in ((), ("--by", "load", "--exporter", url)):
            assert (await run_cli("plan", "--json", *flags, *cluster.urls)).json["moves"] == []
        for exporter in exporters:
            assert (await exporter.scrape()).findings("load_imbalance", "severity") <= {"info"}


async def ignore(_):
    """A push consumer delivers only while someone listens."""
