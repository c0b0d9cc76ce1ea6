"""Healthy streams that change in every way while they are read show no damage."""

import asyncio
import contextlib
import itertools
import json
import random
from collections import Counter

import nats.errors
import pytest

from tests.support.corruption import login
from tests.support.exporter import run_cli

pytestmark = pytest.mark.hungry

SECOND = 10**9
KV = {"max_msgs_per_subject": 1, "allow_rollup_hdrs": True}
KINDS = {
    "WRITES": {"max_msgs": 3000},
    "DELETES": {"max_msgs": 3000},
    "EXPIRY": {"max_age": 3 * SECOND, "duplicate_window": SECOND},
    "PURGES": {},
    "KV": KV,
    "ROLLUPS": KV | {"max_msgs_per_subject": 10},
}
STREAMS = {
    **KINDS,
    **{f"{name}1": config | {"replicas": 1} for name, config in KINDS.items()},
    "MEMORY": KV | {"storage": "memory"},
    "MIRROR": {"subjects": None, "mirror": {"name": "WRITES"}, "max_msgs": 3000},
}


async def change(account, stream, done):
    chance, last_seq = random.Random(stream), 1
    for number in itertools.count(1):
        headers = {"Nats-Msg-Id": str(number)}
        if stream.startswith("ROLLUPS") and chance.random() < 0.1:
            headers["Nats-Rollup"] = "all" if chance.random() < 0.02 else "sub"
        if stream == "TTL":
            headers["Nats-TTL"] = chance.choice(("1s", "2", "3s"))
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            key = min(chance.randrange(300), chance.randrange(300))
            reply = await account.client.request(f"{stream}.{key}", bytes(1000), timeout=1, headers=headers)
            last_seq = json.loads(reply.data).get("seq") or last_seq
            done["writes"] += 1
        if stream.startswith("DELETES") and number % 3 == 0:
            # Never beyond the end, at which NATS 2.10 resets the stream on every server.
            body = {"seq": max(1, last_seq - chance.randrange(500)), "no_erase": True}
            done["deletes"] += "success" in await account.request(f"STREAM.MSG.DELETE.{stream}", body, 1)
        if stream.startswith("PURGES") and number % 40 == 0:
            body = chance.choice(({"keep": 200}, {"keep": 200}, {"filter": f"{stream}.{key}"}, None))
            done["purges"] += "success" in await account.request(f"STREAM.PURGE.{stream}", body, 1)
        await asyncio.sleep(0.02)


async def elect(account, streams, done):
    for stream in itertools.cycle(name for name, config in streams.items() if "replicas" not in config):
        done["elections"] += "success" in await account.request(f"STREAM.LEADER.STEPDOWN.{stream}", None, 1)
        await asyncio.sleep(0.7)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["2.10", "2.12", "newest"])
async def test_over_200_verifications_of_changing_streams_report_no_damage(lab, version):
    cluster = await lab.cluster()
    shop, done, results = await lab.client(cluster), Counter(), []
    streams = STREAMS | ({} if version == "2.10" else {"TTL": {"allow_msg_ttl": True}})
    for name, config in streams.items():
        await shop.add_stream(name, **{"subjects": [f"{name}.*"]} | config)
    changes = (change(shop, name, done) for name in streams if name != "MIRROR")
    work = asyncio.gather(*changes, elect(shop, streams, done))
    scheduled = {"NATS_BALANCE_VERIFY_ENABLED": "true", "NATS_BALANCE_VERIFY_EVERY": "60s"}
    config = lab.folder / "config.yaml"
    config.write_text(json.dumps({"accounts": {"SHOP": {"url": cluster[0].client_url("shop")}}}))
    exporter = lab.daemon(*cluster.urls, "--interval", "2s", "--config", config, env=scheduled)
    try:
        # Slowly too, so that much changes between two batches.
        for rate in ("0", "0", "8MiB", "8MiB", "2MiB") * 4:
            answer = await run_cli("verify", "--json", "--rate", rate, *cluster.urls, *login(cluster[0]))
            results += answer.json["streams"]
        await exporter.until(
            lambda scrape: scrape.value("verify_streams", status="identical") == len(streams)
        )
    finally:
        work.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await work

    statuses = Counter((own["status"], own["reason"]) for own in results)
    print(statuses, done)
    assert [own for own in results if own["status"] == "damaged"] == []
    assert statuses["identical", ""] >= 200, statuses
    findings = await exporter.events("finding")
    assert [own for own in findings if own["check"] in ("replica_diverged", "verify_overdue")] == []
    assert min(done[kind] for kind in ("writes", "deletes", "purges", "elections")) >= 20, done
