"""What the servers of an Estate answer."""

import zlib

from bench import replies
from bench.fleet import Fleet, SimulatedGroup, SimulatedServer, SimulatedStream

MESSAGE_BYTES = 1000


def as_fleet(estate, seconds):
    servers = {
        name: SimulatedServer(
            machine.tags, machine.limit, machine.starts, machine.uptime + seconds, dead=not machine.up
        )
        for name, machine in estate.machines.items()
    }
    fleet = Fleet(servers, SimulatedGroup(list(servers), estate.meta_leader, serial=0), seconds=seconds)
    fleet.unique_tag, fleet.cluster = estate.unique_tag, "east"
    for name, held in estate.streams.items():
        stream = SimulatedStream(held.members, held.leader, bytes=held.bytes, serial=_serial(name))
        stream.tags, stream.replicas = list(held.tags), held.replicas
        if held.arriving and held.copied < held.bytes:
            stream.lag[held.arriving] = (held.bytes - held.copied) // MESSAGE_BYTES
        for consumer, members in held.consumers.items():
            stream.consumers[consumer] = SimulatedGroup(members, members[0], serial=_serial(name + consumer))
        fleet.accounts.setdefault(held.account, {})[name] = stream
    return fleet


def answer(estate, fleet, name, page, query):
    machine = estate.machines[name]
    if not machine.up:
        return None
    reply = replies.answer(fleet, name, page, query)
    if page == "varz":
        reply["version"], reply["cluster"]["name"] = estate.version, machine.cluster
    if page == "jsz":
        reply["api"]["level"] = machine.api_level
        for account in reply["account_details"]:
            for detail in account.get("stream_detail", ()):
                _describe_copy(detail, estate.streams[detail["name"]], name)
    return reply


def _describe_copy(detail, stream, server):
    if stream.max_bytes and "config" in detail:
        detail["config"]["max_bytes"] = stream.max_bytes
    size = stream.copied if server == stream.arriving else stream.damaged.get(server, stream.bytes)
    if size != stream.bytes:
        detail["state"] |= {"bytes": size, "messages": size // MESSAGE_BYTES}
    if size != stream.bytes and server == stream.arriving:
        detail["state"] |= {"last_seq": size // MESSAGE_BYTES, "last_ts": f"2026-01-01T11:00:00.{size:09}Z"}
    for consumer in detail.get("consumer_detail", ()):
        position = {"consumer_seq": stream.delivered, "stream_seq": stream.delivered}
        consumer |= {"delivered": position, "ack_floor": position}


def _serial(name):
    return zlib.crc32(name.encode()) % 10**9
