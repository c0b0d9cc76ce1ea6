"""Every kind of stream and consumer is moved after every kind of change, and comes out as it went in."""

import asyncio
import json

import pytest

from nats_balance.demo.servers import eventually
from tests.support.balancing import accounts
from tests.support.damage import own_copy
from tests.support.exporter import run_cli
from tests.support.moving import grown, update
from tests.support.workload import add_consumer_on, fetch

TRANSFORM = {"subject_transform": {"src": "@.>", "dest": "other.@.>"}}
NEW = {"discard": "new"}
CHANGES = {
    "PLAIN": ({}, {}),
    "SEALED": ({}, {"sealed": True}),
    "SEALED_MEMORY": ({"storage": "memory"}, {"sealed": True}),
    "SMALLER_MESSAGES": ({}, {"max_msg_size": 10}),
    "FEWER": ({}, {"max_msgs": 5}),
    "FEWER_AND_NO_NEW": (NEW, {"max_msgs": 5}),
    "NO_NEW": ({"max_msgs": 5}, NEW),
    "MORE": ({"max_msgs": 5}, {"max_msgs": -1}),
    "MORE_AND_NO_NEW": ({"max_msgs": 5, **NEW}, {"max_msgs": 100}),
    "FEWER_BYTES": ({}, {"max_bytes": 1000}),
    "FEWER_BYTES_AND_NO_NEW": (NEW, {"max_bytes": 1000}),
    "MORE_BYTES": ({"max_bytes": 1000}, {"max_bytes": -1}),
    "KEYS": ({"max_msgs_per_subject": 1, **NEW}, {}),
    "LESS_HISTORY": ({}, {"max_msgs_per_subject": 1}),
    "MORE_HISTORY": ({"max_msgs_per_subject": 1}, {"max_msgs_per_subject": 10}),
    "NO_NEW_FOR_A_KEY": ({"max_msgs_per_subject": 1}, {"discard_new_per_subject": True, **NEW}),
    "NO_EXPIRY": ({"max_age": 10**9}, {"max_age": 0}),
    "NO_ROLLUPS": ({"allow_rollup_hdrs": True}, {"allow_rollup_hdrs": False}),
    "TRANSFORMED": ({}, TRANSFORM),
    "OTHER_SUBJECTS": ({}, {"subjects": ["other.@"]}),
    "COMPRESSED": ({}, {"compression": "s2"}),
    "INTEREST": ({}, {"retention": "interest"}),
    "QUEUE": ({"retention": "workqueue"}, {}),
}
"""The config at first, and the change. @ stands for the stream's name."""
POLICIES = {
    "ALL": {},
    "LAST": {"deliver_policy": "last"},
    "NEW": {"deliver_policy": "new"},
    "FROM_7": {"deliver_policy": "by_start_sequence", "opt_start_seq": 7},
    "FILTERED": {"filter_subject": "@.1"},
}
ORDINARY = {"PLAIN", "FEWER", "KEYS", "OTHER_SUBJECTS", "COMPRESSED", "QUEUE", "ALL", "FILTERED"}


def named(config, stream):
    return json.loads(json.dumps(config).replace("@", stream))


async def add_stream(shop, kind, replicas, config):
    stream = f"R{replicas}_{kind}"
    placement = {"tags": ["ends"]} if replicas == 1 else None
    await shop.add_stream(
        stream, replicas, subjects=[f"{stream}.>"], placement=placement, **named(config, stream)
    )
    await shop.group(stream)
    return stream


async def write(shop, stream, messages):
    for number in range(messages):
        await shop.publish(f"{stream}.{number % 3}", bytes(200 if number % 4 == 1 else 50))


async def copies_of(servers, stream):
    return [copy for server in servers if (copy := await own_copy(server, stream))]


async def add_changed_stream(servers, shop, kind, replicas):
    config, change = CHANGES[kind]
    stream = await add_stream(shop, kind, replicas, config)
    await shop.add_consumer(stream, "c")
    await write(shop, stream, 20)
    if "allow_rollup_hdrs" in config:
        await shop.client.request(f"{stream}.0", b"all", 30, headers={"Nats-Rollup": "all"})

    async def all_copies_have_settled():
        states = [own["state"] for own in await copies_of(servers, stream)]
        figures = {(state["messages"], state["last_seq"]) for state in states}
        awaits_expiry = "max_age" in config and states[0]["messages"]
        return len(states) == replicas and len(figures) == 1 and not awaits_expiry

    async def all_have_the_new_limit():
        return all(
            own["config"]["max_msgs"] == change["max_msgs"] for own in await copies_of(servers, stream)
        )

    # A change does not pass through the stream's log, so a copy that lags would really come to differ.
    await eventually(all_copies_have_settled, "the copies to agree")
    await update(shop, stream, **named(change, stream))
    if kind == "MORE_AND_NO_NEW":
        await eventually(all_have_the_new_limit, "the new limit to reach every copy")
        # Before 2.12, the refused messages stay in its log until it stores one.
        await write(shop, stream, 1)


async def add_consumed_stream(shop, kind, replicas):
    stream = await add_stream(shop, kind, replicas, {})
    await write(shop, stream, 12)
    config = named(POLICIES[kind], stream)
    for name in ("idle", "used"):
        await add_consumer_on(shop, "n0", stream, name, **config)
    await shop.add_consumer(stream, "replicated", **config)
    await write(shop, stream, 3)
    (message,) = await fetch(await shop.client.jetstream().pull_subscribe_bind("used", stream), 1)
    await message.ack_sync(timeout=30)


async def contents(cluster):
    """By stream: each server's copy, and what each consumer has delivered and has yet to."""
    copies, consumers = {}, {}
    for server in cluster:
        for account in (await server.get("jsz?streams=1&consumers=1")).get("account_details", ()):
            for stream in account.get("stream_detail", ()):
                figures = [stream["state"][key] for key in ("messages", "bytes", "first_seq", "last_seq")]
                copies.setdefault(stream["name"], {})[server.name] = figures
                for own in stream.get("consumer_detail", ()):
                    if own.get("cluster", {}).get("leader", server.name) == server.name:
                        position = own["delivered"]["consumer_seq"], own["num_pending"]
                        consumers.setdefault(stream["name"], {})[own["name"]] = position
    return {name: (own, consumers.get(name)) for name, own in copies.items()}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["2.10", "2.11", "2.12", "newest"])
async def test_a_stream_is_held_back_or_else_moves_intact(lab, version):
    cluster = lab.servers(4)
    for server in (cluster[0], cluster[3]):
        server.settings["server_tags"].append("ends")

    async def fill(shop):
        for replicas in (1, 3):
            await asyncio.gather(
                *(add_changed_stream(cluster[:3], shop, kind, replicas) for kind in CHANGES),
                *(add_consumed_stream(shop, kind, replicas) for kind in POLICIES),
            )

    await grown(lab, cluster, 3, fill)
    system, target = await lab.client(cluster, "sys"), cluster[1].client_url("sys")
    await lab.watch(cluster.urls).until_healthy()
    before = await contents(cluster)

    def altered(streams, now):
        def as_if_moved(copies, consumers):
            # Nothing has read from c. The server's running count can be off by one after a limit is lowered.
            if "c" in consumers:
                consumers = {"c": (0, next(iter(copies.values()))[0])}
            return {"n3" if server == "n0" else server: copy for server, copy in copies.items()}, consumers

        return {
            name: (before[name], now[name]) for name in streams if now[name] != as_if_moved(*before[name])
        }

    async def until_intact(streams):
        async def are_intact():
            return not altered(streams, await contents(cluster))

        try:
            await eventually(are_intact, "the moves to end")
        finally:
            assert altered(streams, await contents(cluster)) == {}

    plan = (await run_cli("plan", "--json", "--evacuate", "n0", target)).json
    free = [row["stream"] for row in plan["stream_moves"]]
    waiting, staying = (
        {row["stream"] for row in plan["held_back"] if bool(row["to"]) == own} for own in (True, False)
    )
    print("waiting", sorted(waiting), "staying", sorted(staying))
    may_rewind = {"R3_ALL", "R3_FILTERED"} if version in ("2.10", "2.11") else set()
    assert {f"R{replicas}_{kind}" for replicas in (1, 3) for kind in ORDINARY} - set(free) == may_rewind
    assert "R3_TRANSFORMED" in waiting

    # By hand and at once, while the logs are still as the plan saw them.
    for stream in free:
        await system.insist(f"ACCOUNT.STREAM.MOVE.SHOP.{stream}", {"server": "n0"})
    await until_intact(free)

    result = await run_cli(
        "apply", "--yes", "--json", "--pace", "0", "--evacuate", "n0", target, *accounts(cluster, "shop")
    )

    skipped = {row["stream"] for row in result.json["skipped"] if row["action"] == "move"}
    assert (result.code, skipped, "Waiting to move" in result.err) == (int(bool(staying)), staying, True), (
        result
    )
    await until_intact(waiting)
    now = await contents(cluster)
    assert all(now[name] == before[name] for name in staying)
