"""`python -m tests.support.record` records real servers' replies in tests/recorded."""

import asyncio
import dataclasses
import json
import tempfile
from pathlib import Path

from tests.support.lab import Lab
from tests.support.programs import ROOT, VERSIONS, need
from tests.support.workload import ask_the_api, populate

FOLDER = ROOT / "tests" / "recorded"
QUERIES = {
    "varz": "varz",
    "jsz": "jsz?accounts=true&streams=true&consumers=true",
    "jsz config": "jsz?accounts=true&streams=true&config=true",
    **{f"raftz {account}": f"raftz?acc={account}" for account in ("SYS", "SHOP", "BANK")},
}


async def replies_of(servers):
    return {
        server.name: {name: await server.get(query) for name, query in QUERIES.items()} for server in servers
    }


async def record(lab):
    cluster = await lab.cluster()
    leader = await cluster.meta_leader()
    shop, bank = [await lab.client([cluster.named(leader)], user) for user in ("shop", "bank")]
    await populate(shop, bank)
    watcher = lab.watch(cluster.urls)
    facts = await ask_the_api(SHOP=shop, BANK=bank)
    total = sum(fact.bytes * len(fact.members) for fact in facts)
    await watcher.until_healthy()
    await watcher.until(
        lambda scrape: sum(size for _, size in scrape.select("server_storage_bytes")) == total
    )
    recording = {"facts": [dataclasses.asdict(fact) for fact in facts], "healthy": await replies_of(cluster)}

    victim = cluster.without(leader)[0]
    victim.kill()
    replicated = sum(len(fact.members) > 1 for fact in facts)
    await watcher.until(
        lambda scrape: sum(n for _, n in scrape.select("groups", state="degraded")) == replicated
    )
    await watcher.until(lambda scrape: scrape.value("meta_peers_healthy") == 2)
    return recording | {"one killed": await replies_of(cluster.without(victim.name))}


async def main():
    for program in VERSIONS.values():
        with tempfile.TemporaryDirectory() as folder:
            lab = Lab(Path(folder), need(program))
            async with lab.stack:
                recording = await record(lab)
            version = recording["healthy"]["n0"]["varz"]["version"]
            (FOLDER / f"{version}.json").write_text(
                json.dumps(recording, separators=(",", ":")).replace(folder, "/data") + "\n"
            )


if __name__ == "__main__":
    asyncio.run(main())
