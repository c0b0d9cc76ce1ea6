"""The exporter's own verification, and the commands that rely on it, on real servers."""

import asyncio
import itertools
import json
import re
import time

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import corruption, damage, workload
from tests.support.corruption import HIT, login
from tests.support.exporter import run_cli
from tests.support.programs import ROOT, both_versions

QUICK = {"NATS_BALANCE_CONFIRM_AFTER": "1"}
FOR_VERIFY, FOR_REPAIR = (
    {
        kind: re.findall(r'"(.*?)"', subjects)
        for kind, subjects in re.findall(r"(\w+): \[(.*?)\]", block, re.DOTALL)
    }
    for block in re.findall(r"permissions: \{(.*?)\}", (ROOT / "docs/verify.md").read_text(), re.DOTALL)
)


async def with_documented_users(lab, size=3):
    cluster = lab.servers(size)
    both = {kind: FOR_VERIFY[kind] + FOR_REPAIR[kind] for kind in FOR_VERIFY}
    for server in cluster:
        server.settings["accounts"]["SHOP"]["users"] += [
            {"user": name, "password": name, "permissions": permissions}
            for name, permissions in (("verifier", FOR_VERIFY), ("repairer", both))
        ]
    return await lab.start(cluster)


def verifying(lab, cluster, name="exporter", **verify):
    config = {
        "targets": cluster.urls,
        "interval": "0.5s",
        "confirm_after": "1s",
        "state_dir": str(lab.folder / name),
        "accounts": {"SHOP": {"url": cluster[0].client_url("verifier")}},
        "verify": {"enabled": True, **verify},
    }
    file = lab.folder / f"{name}.yaml"
    file.write_text(json.dumps(config))
    return lab.daemon("--config", file)


def has_verified(identical, damaged=0, unverified=0):
    wanted = {"identical": identical, "damaged": damaged, "unverified": unverified}
    return lambda scrape: scrape.by("status", "verify_streams") == wanted


@pytest.mark.parametrize("version", [pytest.param("2.10", marks=pytest.mark.lengthy), "newest"])
async def test_damage_is_reported_outlasts_a_restart_blocks_the_gates_and_ends_with_a_repair(lab):
    cluster = await with_documented_users(lab)
    shop = await lab.client(cluster[:1])
    await corruption.stage(lab, shop, cluster, cluster[2], {"S": "flipped", "SOUND": None})
    await shop.add_consumer("S", "three", num_replicas=3)
    await shop.add_stream("QUEUE", retention="workqueue")
    first = verifying(lab, cluster, retry="1h")

    scrape = await first.until(has_verified(1, damaged=1, unverified=1))
    assert scrape.findings("replica_diverged", "stream", "server_name") == {("S", "n2")}
    assert scrape.value("verify_read_bytes_total") > 6 * 150 * 1000
    assert "last verified at" in (await first.get("/streams/SHOP/SOUND"))[1]
    await first.next_polls(2)
    first.process.kill()
    first.process.wait()
    assert b"<a:" not in b"".join(own.read_bytes() for own in (lab.folder / "exporter").iterdir())
    assert "<a:" not in first.log

    second = verifying(lab, cluster, retry="1h")
    scrape = await second.next_polls(2)
    assert scrape.findings("replica_diverged", "stream", "server_name") == {("S", "n2")}
    assert scrape.value("verify_read_bytes_total") == 0
    knowing = ("--exporter", second.url, *cluster.urls)
    by_counts, good, damaged, plan, shown, alone = await asyncio.gather(
        run_cli("can-restart", "--server", "n0", *cluster.urls),
        run_cli("can-restart", "--server", "n0", *knowing),
        run_cli("can-restart", "--server", "n2", *knowing),
        run_cli("plan", *knowing),
        run_cli("stream", "SHOP/S", "--exporter", second.url),
        run_cli("stream", "SHOP/S", *cluster.urls),
    )
    assert (by_counts.code, good.code, damaged.code, plan.code) == (0, 1, 0, 3)
    assert "nats-balance repair" in good.out
    assert f"lacks 1 message (at {HIT})" in shown.out
    assert "Only the message counts" in alone.out

    owner = f"SHOP={cluster[0].client_url('repairer')}"
    done = await run_cli("repair", "SHOP/S", "--yes", "--account", owner, *cluster.urls, env=QUICK)
    assert (done.code, "without the lock" in done.out) == (0, False), done.out + done.err
    await second.until_operations("began", "ended")
    scrape = await second.until(has_verified(2, unverified=1))
    assert scrape.findings("replica_diverged", "stream") == set()
    assert "Violation" not in (cluster[0].folder / "log").read_text()


@pytest.mark.lengthy
@both_versions
async def test_two_exporters_take_turns_within_the_rate_and_pause_while_a_server_is_down(lab):
    cluster = await with_documented_users(lab)
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await workload.publish(shop, "S", 100, size=10_000)
    began, rate = time.monotonic(), 200_000
    exporters = [verifying(lab, cluster, name, rate=str(rate)) for name in ("one", "two")]
    seen = []

    async def note_progress():
        scrapes = [await own.scrape() for own in exporters]
        seen.append([own.value("verify_read_bytes_total") or 0 for own in scrapes])
        return scrapes

    async def one_has_begun():
        await note_progress()
        return max(seen[-1]) > rate

    async def both_have_ended():
        return all(map(has_verified(1), await note_progress()))

    await eventually(one_has_begun, "an exporter to read")
    first = seen[-1].index(max(seen[-1]))
    cluster[2].stop()
    paused = await exporters[first].until(lambda scrape: scrape.value("verify_paused"))
    later = await exporters[first].next_polls(6)
    assert later.value("verify_read_bytes_total") == paused.value("verify_read_bytes_total") < 3_000_000
    # Each time that the lock is free, either may get it.
    turns = len(seen)
    cluster[2].start()
    await until_formed(cluster)
    await eventually(both_have_ended, "both exporters to verify it")

    readers = [
        tuple(now > then for now, then in zip(after, before, strict=True))
        for before, after in itertools.pairwise(seen[turns:])
    ]
    order = [own.index(True) for own in readers if own.count(True) == 1]
    assert sum(one != other for one, other in itertools.pairwise(order)) <= 3, order
    assert sum(seen[-1]) / (time.monotonic() - began) < rate


async def test_outside_the_window_nothing_is_read_and_the_stream_becomes_overdue(lab):
    cluster = await with_documented_users(lab)
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await shop.add_stream("QUEUE", retention="workqueue")
    await workload.publish(shop, "S", 3)
    hour = time.gmtime().tm_hour
    closed = verifying(
        lab, cluster, "closed", every="1s", window=f"{(hour + 3) % 24}:00-{(hour + 4) % 24}:00"
    )
    opened = verifying(lab, cluster, "open", window=f"{(hour - 1) % 24}:00-{(hour + 2) % 24}:00")

    scrape = await closed.until(lambda scrape: scrape.status("verify_overdue") == "warning")
    assert scrape.findings("verify_overdue", "stream") == {"S"}
    assert (scrape.value("verify_read_bytes_total"), scrape.value("verify_paused")) == (0, 1)
    assert scrape.value("verify_oldest_seconds") > 1
    assert (await opened.until(has_verified(1, unverified=1))).status("verify_overdue") == "ok"


@pytest.mark.lengthy
@both_versions
async def test_apply_verify_moves_the_sound_stream_and_leaves_the_damaged_one(lab):
    cluster = await lab.cluster(4)
    shop = await lab.client(cluster[:1])
    placed = {stream: await corruption.fill(shop, cluster, stream) for stream in ("BAD", "SOUND")}
    leaving = next(own for own in placed["BAD"] if own in placed["SOUND"])
    victim = next(own for own in placed["BAD"] if own is not leaving)
    victim.stop()
    corruption.flip_bit(victim, "BAD", HIT)
    victim.start()
    await until_formed(cluster)
    await shop.lead_from(victim.name, "BAD")

    done = await run_cli(
        "apply", "--evacuate", leaving.name, "--verify", "--yes", *cluster.urls, *login(cluster[0]), env=QUICK
    )

    assert done.code == 1, done.out + done.err
    assert f"Skipping SHOP/BAD: the copy on {victim.name} is damaged" in done.out
    assert done.out.count("SHOP/SOUND is identical") == 2
    assert await damage.own_copy(leaving, "BAD")
    assert not await damage.own_copy(leaving, "SOUND")


@pytest.mark.lengthy
async def test_a_login_through_an_import_reads_too(lab):
    cluster = lab.servers(3)
    for server in cluster:
        accounts = server.settings["accounts"]
        accounts["SHOP"]["exports"] = [{"service": "$JS.API.>", "response_type": "stream"}]
        accounts["SYS"]["imports"] = [
            {"service": {"account": "SHOP", "subject": "$JS.API.>"}, "to": "JS.SHOP.API.>"}
        ]
    shop = await lab.client((await lab.start(cluster))[:1])
    await corruption.stage(lab, shop, cluster, cluster[2], {"S": "swapped", "SOUND": None})
    file = lab.folder / "config.yaml"
    accounts = {"SHOP": {"api_prefix": "JS.SHOP.API", "url": cluster[0].client_url("sys")}}
    file.write_text(json.dumps({"targets": cluster.urls, "accounts": accounts}))

    done = await run_cli("verify", "--json", "--config", file, env=QUICK)

    assert [own["status"] for own in done.json["streams"]] == ["damaged", "identical"], done.err
