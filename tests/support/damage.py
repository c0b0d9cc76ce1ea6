"""Faults in a real server's store, and what each server's own copy then holds."""

import resource
import shutil
import signal
import tempfile

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import eventually


def raft_folder(server, group):
    return server.folder / "jetstream" / "SYS" / "_js_" / group["raft_group"]


def wipe(server):
    shutil.rmtree(server.folder / "jetstream")


def fail_writes_beyond(server, size):
    """No file of the running server can grow past this size."""
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def freeze(server):
    server.send(signal.SIGSTOP)


def thaw(server):
    server.send(signal.SIGCONT)


async def own_copy(server, stream):
    """The server's own detail of a stream, with its consumers; empty while it lists none."""
    jsz = await server.get("jsz?streams=true&consumers=true&config=true") or {}
    details = [
        detail
        for account in jsz.get("account_details", [])
        for detail in account.get("stream_detail", [])
        if detail["name"] == stream
    ]
    return details[0] if details else {}


async def messages_on(servers, stream):
    return [(await own_copy(server, stream)).get("state", {}).get("messages") for server in servers]


async def until_copies_hold(servers, stream, *messages):
    async def held():
        return await messages_on(servers, stream) == list(messages)

    await eventually(held, f"the copies of {stream} to hold {messages}")


def set_aside(server, stream, group, consumer=""):
    """The runbook's repair of one copy, on a stopped server: its files and its Raft log."""
    own = stream_folder(server, stream) / "obs" / consumer if consumer else stream_folder(server, stream)
    for folder in (own, raft_folder(server, group)):
        shutil.move(folder, tempfile.mkdtemp(dir=server.folder))


async def make_forget(server, owner, stream):
    """On NATS 2.11, a kill after the stream's update makes the server forget that it is assigned."""
    config = (await owner.insist(f"STREAM.INFO.{stream}"))["config"]
    await owner.insist(f"STREAM.UPDATE.{stream}", config | {"description": "new"})
    # Only an update that it knows to be committed is lost, so later entries must follow.
    for later in ("X", "Y"):
        await owner.add_stream(later, 1, placement={"tags": [f"is:{server.name}"]})
    server.kill()
    server.start()


def forget_assignments(server):
    """The server must be stopped."""
    shutil.rmtree(raft_folder(server, {"raft_group": "_meta_"}))


async def back_up_and_restore(jetstream, stream):
    """As `nats stream backup`, `rm` and `restore` do."""
    client, chunks = jetstream.client, []
    subscription = await client.subscribe(client.new_inbox())
    backup = await jetstream.insist(f"STREAM.SNAPSHOT.{stream}", {"deliver_subject": subscription.subject})
    while (message := await subscription.next_msg(30)).data:
        chunks.append(message.data)
        if message.reply:
            await message.respond(b"")
    await jetstream.insist(f"STREAM.DELETE.{stream}")
    body = {"config": backup["config"], "state": backup["state"]}
    begun = await jetstream.request(f"STREAM.RESTORE.{stream}", body, timeout=30)
    for chunk in (*chunks, b""):
        await client.request(begun["deliver_subject"], chunk, 30)
