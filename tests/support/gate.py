"""Asks `can-restart` about a real cluster, reads its answer, and restarts a server."""

import asyncio

from nats_balance.demo.servers import until_formed
from tests.support.exporter import run_cli


def gate(name, cluster, *flags):
    return run_cli("can-restart", "--json", "--server", name, *flags, *cluster.urls)


def names(rows):
    return [row["consumer"] or row["stream"] for row in rows]


def reasons(answer):
    return {
        (own["risk"], own["cause"], own["server"], *names(own["groups"])) for own in answer.json["reasons"]
    }


async def restart(cluster, server, program=None):
    await asyncio.to_thread(server.stop)
    server.program = program or server.program
    server.start()
    await until_formed(cluster)
