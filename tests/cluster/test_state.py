"""The real command with a state folder, killed and started again beside real servers."""

import asyncio
import signal
import subprocess

import pytest

from nats_balance.demo.servers import eventually, start_all, until_formed
from nats_balance.state.file import StateFile
from tests.support.credentials import Authority
from tests.support.damage import back_up_and_restore, freeze, thaw, until_copies_hold, wipe
from tests.support.exporter import COMMAND
from tests.support.lab import pods
from tests.support.programs import both_versions

MESSAGE = b"a message that is nobody's business"


def serve(lab, *arguments, **options):
    return lab.daemon(*arguments, "--interval", "0.5s", "--state-dir", lab.folder / "state", **options)


async def kill(exporter):
    """Once what it has shown so far is one interval old."""
    since = (await exporter.until_ready()).value("last_poll_timestamp_seconds")
    await exporter.until(lambda scrape: (scrape.value("last_poll_timestamp_seconds") or 0) > since)
    since = (await exporter.scrape()).value("last_poll_timestamp_seconds")
    await exporter.until(lambda scrape: (scrape.value("state_last_write_timestamp_seconds") or 0) > since)
    exporter.process.kill()
    exporter.process.wait()


async def verdicts(exporter):
    report = await exporter.json("/api/report")
    return {
        check["id"]: (check["status"], [finding["message"] for finding in check["findings"]])
        for check in report["checks"]
    }


async def add_stream(shop, name, messages, on=None, **config):
    await shop.add_stream(
        name, **({"replicas": 1, "placement": {"tags": [f"is:{on}"]}} if on else {}), **config
    )
    for _ in range(messages):
        await shop.publish(name, MESSAGE)


@pytest.mark.parametrize(
    ("version", "way"),
    [
        ("newest", "system account"),
        ("2.10", "discover"),
        pytest.param("2.10", "system account", marks=pytest.mark.lengthy),
        pytest.param("newest", "discover", marks=pytest.mark.lengthy),
    ],
)
async def test_with_its_only_target_dead_a_kill_changes_no_finding_and_loses_no_event(lab, way):
    cluster = pods(lab, 3)
    for server in cluster:
        server.settings["server_tags"] = [f"is:{server.name}"]
        server.settings["accounts"]["SYS"]["users"] = [{"user": "sys", "password": "PLANTED"}]
    dead, *others = await lab.start(cluster)
    shop = await lab.client(others)
    await add_stream(shop, "ORDERS", 3)
    await add_stream(shop, "SINGLE", 5, on=dead.name)
    target = [dead.monitor_url, "--discover"]
    if way == "system account":
        target = [f"nats://sys:PLANTED@{dead.host}:{dead.client_port}"]
    first = serve(lab, *target)
    await first.next_polls()

    dead.kill()

    async def settled():
        found = await verdicts(first)
        has_settled = "its peers miss it too" in str(found) and found["group_leaderless"][0] == "ok"
        return (
            has_settled and found["group_degraded"][0] != "unknown" and found == await after_polls() and found
        )

    async def after_polls():
        await first.next_polls(4)
        return await verdicts(first)

    await eventually(settled, "the findings to settle")
    before, events = await verdicts(first), await first.events()
    assert "SHOP/SINGLE is unavailable" in str(before["stream_unavailable"])
    await kill(first)

    second = serve(lab, *target)
    scrape = await second.until_ready()
    assert scrape.by_server("server_up") == {"nats-0": 0, "nats-1": 1, "nats-2": 1}
    assert await verdicts(second) == before
    now = await second.events()
    assert [event for event in events if event not in now] == []
    assert [event["server"] for event in now if event["type"] == "server_stop"] == [dead.name]
    assert len(await second.events("gap")) == 1
    await kill(second)
    stored = b"".join(file.read_bytes() for file in (lab.folder / "state").iterdir())
    stored += b"".join(StateFile(lab.folder / "state" / "state.sqlite").read().rows.values())
    assert (b"PLANTED" in stored, MESSAGE in stored, b"SINGLE" in stored) == (False, False, True)


@both_versions
async def test_a_stream_that_was_emptied_meanwhile_is_reported_and_a_deleted_one_is_not(lab):
    cluster = await lab.cluster(3)
    shop = await lab.client(cluster[1:])
    for name in ("EMPTIED", "REFILLED", "DELETED", "MADE_AGAIN"):
        await add_stream(shop, name, 5, on="n0")
    for name in ("PURGED", "KEPT", "DELETED_R3"):
        await add_stream(shop, name, 5)
    await add_stream(shop, "TRIMMED", 5, on="n1", max_msgs=4)
    await add_stream(shop, "REFILLED_AND_TRIMMED", 5, on="n0", max_msgs=5)
    await kill(serve(lab, *cluster.urls))

    for subject in ("DELETE.DELETED", "DELETE.DELETED_R3", "DELETE.MADE_AGAIN", "PURGE.PURGED"):
        await shop.insist(f"STREAM.{subject}")
    await add_stream(shop, "MADE_AGAIN", 1, on="n0")
    cluster[0].stop()
    wipe(cluster[0])
    cluster[0].start()
    await until_formed(cluster)
    for name in ("REFILLED", "REFILLED_AND_TRIMMED", "PURGED") * 7 + ("TRIMMED",) * 2:
        await shop.publish(name, MESSAGE)
    await shop.group("EMPTIED")

    exporter = serve(lab, *cluster.urls)
    scrape = await exporter.next_polls(5)
    assert scrape.findings("sequence_regressed", "stream") == {"EMPTIED", "REFILLED", "REFILLED_AND_TRIMMED"}
    messages = str(await exporter.findings("sequence_regressed"))
    assert "EMPTIED fell from sequence 5 to 0 on n0, at some time after" in messages
    assert "REFILLED lost its messages up to sequence 5" in messages
    assert "DELETED" not in str(await exporter.events("finding"))


@pytest.mark.lengthy
async def test_the_stalls_of_a_server_that_has_since_died_still_count(lab):
    cluster = await lab.cluster(3)
    victim = cluster.without(await cluster.meta_leader())[0]
    options = {"env": {"NATS_BALANCE_CHECKS_SERVER_STALLED_STALLS": "1"}}
    targets = [server.client_url("sys") for server in cluster.without(victim.name)]
    first = serve(lab, *targets, **options)
    await first.next_polls()
    freeze(victim)
    await asyncio.sleep(6)
    thaw(victim)
    finding = await eventually(lambda: first.findings("server_stalled"), "the stall")
    victim.kill()
    await kill(first)

    second = serve(lab, *targets, **options)
    await second.until_ready()
    (before,), (after,) = finding, await second.findings("server_stalled")
    assert after.pop("seconds_ago") >= before.pop("seconds_ago")
    assert after == before


async def test_a_remembered_address_must_prove_the_targets_name(lab):
    cluster, authority = lab.servers(3), Authority(lab.folder)
    for server in cluster:
        server.settings["tls"] = authority.issue("server", "localhost") | {"timeout": 30}
    await lab.start(cluster)
    target = f"tls://sys:sys@localhost:{cluster[0].client_port}"
    options = {"env": {"NATS_BALANCE_NATS_TLS_CA_FILE": authority.file}}
    await kill(serve(lab, target, **options))
    cluster[0].kill()

    exporter = serve(lab, target, **options)
    assert (await exporter.until_ready()).by_server("server_up") == {"n0": 0, "n1": 1, "n2": 1}
    await kill(exporter)

    # This certificate is good for the address, but not for the target's name.
    authority.issue("server", "127.0.0.1")
    for server in cluster[1:]:
        server.kill()
        server.start()
        await eventually(lambda server=server: server.get("varz"), f"{server.name} to start")
    assert (await serve(lab, target, **options).next_polls()).value("target_up") == 0


async def test_a_stranger_at_a_remembered_address_is_not_watched_and_costs_no_memory(lab):
    cluster = await lab.cluster(3)
    await add_stream(await lab.client(cluster), "ORDERS", 1)
    target = cluster[0].client_url("sys")
    await kill(serve(lab, target))
    for server in cluster:
        server.kill()
    stranger = lab.server("stranger")
    stranger.settings["listen"] = cluster[1].settings["listen"]
    await lab.start([stranger])

    exporter = serve(lab, target)
    assert (await exporter.next_polls()).by_server("server_up") == dict.fromkeys(cluster.names, 0)
    assert (await exporter.json("/api/streams/ORDERS"))["state"] == "unknown"
    assert [file.name for file in (lab.folder / "state").glob("*.sqlite")] == ["state.sqlite"]


async def test_a_reload_keeps_the_addresses_too(lab):
    cluster = await lab.cluster(3)
    watcher = lab.watch([cluster[0].client_url("sys")])
    await watcher.until_healthy()
    cluster[0].kill()
    watcher.monitor.reader.reconfigure(watcher.monitor.config)
    await watcher.until(lambda scrape: scrape.by_server("server_up") == {"n0": 0, "n1": 1, "n2": 1}, 30)


async def test_a_full_disk_and_a_read_only_one_are_reported_and_lose_no_event(lab):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("this machine gives no mount namespace for a small disk")
    (server,) = await lab.start([lab.server("n0")])
    disk = lab.folder / "state"
    disk.mkdir()
    with_small_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', disk)
    exporter = serve(lab, server.monitor_url, command=(*with_small_disk, *COMMAND))
    await exporter.until(lambda scrape: scrape.value("state_writable") == 1)

    def on_that_disk(script):
        enter = ("nsenter", "--preserve-credentials", "--user", "--mount", f"--target={exporter.process.pid}")
        return subprocess.run([*enter, "sh", "-c", script, disk], capture_output=True, check=False).stdout

    faults = [
        ('cat /dev/zero >> "$0/filler"', "disk is full", 'rm "$0/filler"'),
        ('mount -o remount,ro "$0"', "readonly", 'mount -o remount,rw "$0"'),
    ]
    for starts, (fault, cause, cure) in enumerate(faults, 2):
        # A write that is under way can refuse the remount, or free the room of its journal.
        await exporter.until(
            lambda scrape, fault=fault: on_that_disk(fault) or not scrape.value("state_writable")
        )
        assert cause in str((await exporter.json("/api/report"))["problems"])
        server.kill()
        await exporter.until(lambda scrape: scrape.value("server_up") == 0)
        await start_all([server])
        await exporter.until(lambda scrape: scrape.value("server_up") == 1)
        assert len(await exporter.events("server_start")) == starts
        on_that_disk(cure)
        scrape = await exporter.until(lambda scrape: scrape.value("state_writable") == 1)
        assert (scrape.value("state_damaged_files"), len(await exporter.events("server_start"))) == (
            0,
            starts,
        )
    assert on_that_disk('cat "$0/state.sqlite"').count(b"n0 started") >= 3


async def test_a_reload_that_leads_to_another_system_sets_the_state_aside_too(lab):
    first, second = await lab.start([lab.server("first")]), await lab.start([lab.server("second")])
    config = lab.folder / "config.yaml"
    config.write_text(f"targets: {first[0].monitor_url}")
    exporter = serve(lab, "--config", config)
    await exporter.next_polls()

    config.write_text(f"targets: {second[0].monitor_url}")
    exporter.process.send_signal(signal.SIGHUP)
    await exporter.until(lambda scrape: scrape.by_server("server_up") == {"second": 1})
    await exporter.next_polls()
    assert {event.get("server") for event in await exporter.events()} - {None} == {"second"}
    assert len(list((lab.folder / "state").glob("state-other-system-*"))) == 1


async def test_a_stream_that_was_restored_meanwhile_is_healthy(lab):
    cluster = await lab.cluster(3)
    shop = await lab.client(cluster)
    await add_stream(shop, "ORDERS", 5)
    await kill(serve(lab, *cluster.urls))
    await back_up_and_restore(shop, "ORDERS")
    await until_copies_hold(cluster, "ORDERS", 5, 5, 5)

    scrape = await serve(lab, *cluster.urls).until(
        lambda own: own.value("groups", kind="stream", state="healthy")
    )
    assert (scrape.status("replica_diverged"), scrape.status("sequence_regressed")) == ("ok", "ok")
