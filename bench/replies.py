"""What a server of a simulated fleet answers, shaped like nats-server 2.15."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from bench.fleet import Fleet, SimulatedGroup, SimulatedStream
from nats_balance.model.peers import peer_id as _peer_id

Reply = dict[str, Any]
peer_id = cache(_peer_id)
START = datetime(2026, 1, 2, tzinfo=UTC)
_MOMENT = "2026-01-01T12:00:00.123456789Z"
_TRAFFIC = {"system_account": True, "traffic_account": "SYS"}
_UNLIMITED = 2**64 - 1


def server_id(fleet: Fleet, name: str) -> str:
    return "N" + hashlib.sha256(f"{name} {fleet.servers[name].starts}".encode()).hexdigest()[:55].upper()


def answer(fleet: Fleet, name: str, page: str, query: Mapping[str, Any]) -> Reply:
    if page == "varz":
        return _varz(fleet, name)
    if page == "healthz":
        return {"status": "ok"}
    if page == "subsz":
        return _subsz(fleet, name, query)
    if page == "connz":
        return {"now": _now(fleet).isoformat(), "connections": []}
    if page == "routez":
        routes = [{"remote_id": server_id(fleet, peer), "remote_name": peer} for peer in _peers(fleet, name)]
        return {"server_id": server_id(fleet, name), "routes": routes}
    return _jsz(fleet, name, query) if page == "jsz" else _raftz(fleet, name, query.get("acc", "SYS"))


def _now(fleet: Fleet) -> datetime:
    return START + timedelta(seconds=fleet.seconds)


def _peers(fleet: Fleet, name: str) -> list[str]:
    others = (peer for peer, server in fleet.servers.items() if peer != name and not server.dead)
    return [peer for peer in others if {name, peer} not in fleet.cut_routes]


def _subsz(fleet: Fleet, name: str, query: Mapping[str, Any]) -> Reply:
    stream = fleet.accounts.get(query.get("acc", ""), {}).get(query["test"])
    found = [{"account": query["acc"], "subject": query["test"]}] if stream and stream.leader == name else []
    return {"num_subscriptions": 10, "subscriptions_list": found}


def _varz(fleet: Fleet, name: str) -> Reply:
    server = fleet.servers[name]
    return {
        "server_id": server_id(fleet, name),
        "server_name": name,
        "version": "2.15.1",
        "cluster": {"name": fleet.cluster, "cluster_port": 6222},
        "jetstream": {"meta": _meta(fleet, name)},
        "start": (_now(fleet) - timedelta(seconds=server.uptime)).isoformat(),
        "now": _now(fleet).isoformat(),
        "tags": server.tags,
        "remotes": len(_peers(fleet, name)),
        "system_account": "SYS",
    }


def _jsz(fleet: Fleet, name: str, query: Mapping[str, Any]) -> Reply:
    held = [stream for stream in fleet.streams() if name in stream.members]
    used = sum(stream.bytes for stream in held)
    groups = [group for stream in held for group in (stream, *stream.consumers.values())]
    raft_nodes = 1 + sum(name in group.members and len(group.members) > 1 for group in groups)
    accounts = sorted(fleet.accounts)[int(query.get("offset", 0)) :][: int(query.get("limit", 1024))]
    config = {"max_memory": 2**30, "max_storage": fleet.servers[name].limit, "store_dir": "/data/jetstream"}
    config |= {"sync_interval": 120 * 10**9, "compress_ok": True, "strict": True}
    return {
        **_usage(used, 0, len(fleet.accounts), raft_nodes, level=5),
        "server_id": server_id(fleet, name),
        "now": _now(fleet).isoformat(),
        "config": config | ({"unique_tag": fleet.unique_tag} if fleet.unique_tag else {}),
        "limits": {"default_max_consumers": 1000},
        "streams": len(held),
        "consumers": sum(len(stream.consumers) for stream in held),
        "messages": used // 1000,
        "bytes": used,
        "meta_cluster": _meta(fleet, name),
        "account_details": [
            _account(fleet, name, account, query)
            for account in ([query["acc"]] if query.get("acc") in fleet.accounts else accounts)
            if query
        ],
        "total": len(fleet.accounts),
    }


def _usage(storage: int, reserved: int, accounts: int, assets: int, level: int) -> Reply:
    usage = {"memory": 0, "storage": storage, "reserved_memory": reserved, "reserved_storage": reserved}
    return {
        **usage,
        "accounts": accounts,
        "ha_assets": assets,
        "api": {"level": level, "total": 1234, "errors": 0},
    }


def _meta(fleet: Fleet, name: str) -> Reply:
    view, size = _cluster(fleet, name, fleet.meta), len(fleet.meta.members)
    return {
        **{key: view[key] for key in ("name", "leader", "replicas") if key in view},
        "peer": peer_id(fleet.meta.leader or ""),
        "cluster_size": size,
        "quorum_needed": size // 2 + 1,
        **dict.fromkeys(("pending", "pending_requests", "pending_infos"), 0),
        "snapshot": {"pending_entries": 0, "pending_size": 0, "last_time": _MOMENT},
    }


def _account(fleet: Fleet, name: str, account: str, query: Mapping[str, Any]) -> Reply:
    streams = [
        _stream(fleet, name, *item, query)
        for item in fleet.accounts[account].items()
        if name in item[1].members
    ]
    return {
        "name": account,
        "id": account,
        **_usage(0, _UNLIMITED, 0, 0, level=0),
        **({"stream_detail": streams} if streams else {}),
    }


def _stream(
    fleet: Fleet, name: str, stream_name: str, stream: SimulatedStream, query: Mapping[str, Any]
) -> Reply:
    detail = {"name": stream_name, "created": _created(stream), "cluster": _cluster(fleet, name, stream)}
    if query.get("config"):
        detail["config"] = _stream_config(stream_name, stream)
    detail["state"] = _log_state(stream.bytes, len(stream.consumers), int(stream.handled)) | {
        "num_subjects": 1
    }
    consumers = [
        {
            "stream_name": stream_name,
            "name": consumer_name,
            "created": _created(consumer),
            **(
                {"config": {"durable_name" if consumer.is_durable else "name": consumer_name}}
                if query.get("config")
                else {}
            ),
            "delivered": _position(stream, consumer),
            "ack_floor": _position(stream, consumer),
            **dict.fromkeys(("num_ack_pending", "num_redelivered", "num_waiting", "num_pending"), 0),
            "cluster": _cluster(fleet, name, consumer),
            "ts": _MOMENT,
        }
        for consumer_name, consumer in (stream.consumers.items() if query.get("consumers") else ())
        if name in consumer.members
    ]
    return detail | ({"consumer_detail": consumers} if consumers else {})


def _stream_config(name: str, stream: SimulatedStream) -> Reply:
    return {
        "name": name,
        "subjects": [name],
        "retention": "limits",
        **dict.fromkeys(
            ("max_consumers", "max_msgs", "max_bytes", "max_msgs_per_subject", "max_msg_size"), -1
        ),
        "max_age": 0,
        "discard": "old",
        "storage": "file",
        "num_replicas": stream.replicas or len(stream.members),
        "duplicate_window": 120 * 10**9,
        **({"placement": {"tags": stream.tags}} if stream.tags else {}),
        "compression": "none",
        **dict.fromkeys(
            (
                "allow_direct",
                "mirror_direct",
                "sealed",
                "deny_delete",
                "deny_purge",
                "allow_rollup_hdrs",
                "allow_msg_ttl",
            ),
            False,
        ),
        "consumer_limits": {},
        "metadata": {"_nats.req.level": "0"},
    }


def _position(stream: SimulatedStream, consumer: SimulatedGroup) -> Reply:
    stored = stream.bytes // 1000
    return {"consumer_seq": stored + int(consumer.handled), "stream_seq": stored + int(stream.handled)}


def _log_state(size: int, consumers: int, discarded: int = 0) -> Reply:
    state = {"messages": size // 1000, "bytes": size, "first_seq": 1 + discarded, "first_ts": _MOMENT}
    # Copies that end at different messages must not show one time for them.
    newest = f"2026-01-01T12:00:00.{discarded!s:0>9.9}Z" if discarded else _MOMENT
    return {**state, "last_seq": size // 1000 + discarded, "last_ts": newest, "consumer_count": consumers}


def _created(group: SimulatedGroup) -> str:
    return f"2026-01-01T00:00:00.{group.serial:09}Z"


def group_name(group: SimulatedGroup) -> str:
    return f"{'S' if isinstance(group, SimulatedStream) else 'C'}-R3F-{group.serial:08x}"


def _tenure(group: SimulatedGroup, name: str) -> Reply:
    if group.leader is None:
        return {}
    return {
        "leader": group.leader,
        **({"leader_since": f"2026-01-01T12:00:00.{group.term:09}Z"} if group.leader == name else {}),
    }


def _cluster(fleet: Fleet, name: str, group: SimulatedGroup) -> Reply:
    if len(group.members) == 1:
        return {"name": fleet.cluster, "leader": name}
    replicas = []
    for member in group.members:
        if member != name or group.leader is None:
            # A follower hears only the leader.
            heard, dead, lag = (
                group.leader in (name, member),
                fleet.servers[member].dead,
                group.lag.get(member, 0),
            )
            state = {
                "current": heard and not dead and not lag,
                "active": 60 * 10**9 if dead else 312_456_789 * heard,
            }
            replicas.append(
                {"name": member, **state, **({"lag": lag} if lag else {}), "peer": peer_id(member)}
            )
    return {
        "name": fleet.cluster,
        "raft_group": group_name(group),
        **_tenure(group, name),
        **_TRAFFIC,
        "replicas": replicas,
    }


def _raftz(fleet: Fleet, name: str, account: str) -> Reply:
    if account == "SYS":
        return {account: {"_meta_": _raft_node(name, fleet.meta)}}
    groups = [
        group
        for stream in fleet.accounts.get(account, {}).values()
        for group in (stream, *stream.consumers.values())
    ]
    nodes = {
        group_name(group): _raft_node(name, group)
        for group in groups
        if name in group.members and len(group.members) > 1
    }
    return {account: nodes} if nodes else {}


def _raft_node(name: str, group: SimulatedGroup) -> Reply:
    def peer(member: str) -> Reply:
        progress = {"last_replicated_index": 1042} if group.leader == name else {}
        return {
            "name": member,
            "known": True,
            **progress,
            **({"last_seen": "312.456789ms"} if group.leader in (name, member) else {}),
        }

    return {
        "id": peer_id(name),
        "state": "LEADER" if group.leader == name else "FOLLOWER",
        "size": len(group.members) + group.stale_peers,
        "quorum_needed": len(group.members) // 2 + 1,
        "committed": 1042,
        "applied": 1042,
        **_tenure(group, name),
        "leader": peer_id(group.leader) if group.leader else "",
        "ever_had_leader": True,
        "term": group.term,
        "voted_for": peer_id(group.leader or name),
        "pterm": group.term,
        "pindex": 1042,
        **_TRAFFIC,
        **dict.fromkeys(("ipq_proposal_len", "ipq_entry_len", "ipq_resp_len", "ipq_apply_len"), 0),
        "wal": _log_state(4200, 0),
        "peers": {peer_id(member): peer(member) for member in group.members if member != name},
    }
