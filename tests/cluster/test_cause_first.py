"""Six incidents on real servers, each beside an older warning: what the first screen says, and its Fix."""

import asyncio
import html
import re
import shlex

import pytest

from nats_balance.demo.damage import SMALL_BLOCKS, lose_block
from nats_balance.demo.servers import eventually, until_formed
from tests.support.damage import freeze, thaw, until_copies_hold
from tests.support.exporter import run_cli
from tests.support.workload import publish

pytestmark = pytest.mark.lengthy

LIMIT = 8 * 2**20
SETTINGS = {
    "NATS_BALANCE_CHECKS_SERVER_STALLED_STALLS": "1",
    "NATS_BALANCE_CHECKS_FREQUENT_ELECTIONS_RESTART_GRACE": "0",
}


class Incident:
    """Five servers in three zones. One of them leads far too much, which is the oldest warning."""

    @classmethod
    async def prepare(cls, lab):
        self, cluster = cls(), lab.servers(5)
        for server, zone in zip(cluster, "aabbc", strict=True):
            server.settings["server_tags"] += [f"az:{zone}", *["core"] * (server.name in ("n0", "n2", "n4"))]
            server.settings["jetstream"]["max_file_store"] = LIMIT
        self.cluster = await lab.start(cluster)
        self.shop = await lab.client(cluster[:1])
        for name in (f"S{number}" for number in range(8)):
            await self.shop.add_stream(name, placement={"tags": ["core"]}, **SMALL_BLOCKS)
            await self.shop.lead_from("n2", name)
            for consumer in ("a", "b"):
                await self.shop.add_consumer(name, consumer)
        await self.shop.add_stream("ALONE", replicas=1, placement={"tags": ["is:n4"]})
        self.exporter = lab.daemon(*cluster.urls, "--interval", "1s", env=SETTINGS)
        await self.exporter.until(lambda scrape: scrape.status("leader_imbalance") == "warning")
        self.sources = [["--exporter", self.exporter.url], cluster.urls]
        return self

    async def stall(self, name, seconds=5):
        server = self.cluster.named(name)
        freeze(server)
        await asyncio.sleep(seconds)
        thaw(server)
        await self.exporter.until(lambda s: name in s.findings("server_stalled", "server_name"))

    async def until_headline(self, words):
        async def names_it():
            return words in ((await self.exporter.json("/api/report"))["headline"] or "")

        await eventually(names_it, f"a headline with {words!r}")

    async def until_on_page(self, words):
        async def is_there():
            return words in text_of((await self.exporter.get("/"))[1])

        await eventually(is_there, f"{words!r} on the page")

    async def first_screens(self, words, *flags):
        """Require the words in each headline, and return the output of `check` from each source."""
        await self.until_headline(words)
        _, page = await self.exporter.get("/")
        assert words in text_of(page.partition('class="lead"')[2].partition("</p>")[0])
        links = re.findall(r'href="\./([^"]*)"', page.partition('class="fix"')[2].partition("</p>")[0])
        assert links
        for link in links:
            assert (await self.exporter.get(f"/{html.unescape(link)}"))[0] == 200
        results = [await run_cli("check", *source, *flags) for source in self.sources]
        for result in results:
            assert words in result.out.splitlines()[-1], result.out
        return results


def text_of(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


async def follow_the_fix(result):
    """Run each command of the first Fix as it is printed, and return their output."""
    fix = next(line for line in result.out.splitlines() if line.startswith("  Fix: "))
    commands = re.findall(r"`nats-balance ([^`]*)`", fix)
    assert commands
    outputs = [await run_cli(*shlex.split(command), stdin="y\n") for command in commands]
    assert [own.code for own in outputs] == [0] * len(commands), outputs
    return "".join(own.out for own in outputs)


@pytest.fixture
async def incident(lab):
    return await Incident.prepare(lab)


async def test_a_dead_server_then_lost_quorum_then_a_total_outage_after_another_servers_stall(incident):
    cluster, exporter = incident.cluster, incident.exporter
    await incident.stall("n1")
    await incident.until_headline("n1 stalled")

    cluster[4].kill()
    await exporter.until(lambda s: s.status("stream_unavailable") == "critical")
    everything_on_it = "8 streams (SHOP/S0, SHOP/S1 and 6 more) and 16 consumers."
    await incident.until_on_page(f"One zone away from losing quorum: the meta group, {everything_on_it}")
    by_exporter, direct = await incident.first_screens("n4 is down")
    assert (by_exporter.code, direct.code) == (2, 1)
    assert "Unavailable: 1 stream (SHOP/ALONE)." in by_exporter.out
    assert "Also server_stalled (warning): n1 stalled" in by_exporter.out
    for result in (by_exporter, direct):
        assert len(result.out.splitlines()) <= 30, result.out
        assert f"- Short of a healthy replica: {everything_on_it}" in result.out
        assert "# Guide: replace a server" in await follow_the_fix(result)
    everything = await run_cli("check", *cluster.urls, "--all")
    assert everything.out.count("has lost its replica on n4") == 16

    cluster[2].kill()
    cluster[3].kill()
    for result in await incident.first_screens("The meta group has lost its quorum, because"):
        assert (result.code, "can be spared" in result.out) == (2, False)
        assert "# The meta group has no leader" in await follow_the_fix(result)
    await incident.until_headline("n2, n3 and n4 are down")

    cluster[0].kill()
    cluster[1].kill()
    for result in await incident.first_screens("No server answers (connection refused)"):
        assert result.code == 3
        assert "Wipe no store" in await follow_the_fix(result)
    assert '<header class="card critical"' in (await exporter.get("/"))[1]
    assert {stop["server"] for stop in await exporter.events("server_stop")} == set(cluster.names)


async def test_a_storm_is_put_down_to_the_server_that_stalls(incident):
    incident.sources.pop()  # Only an exporter sees elections and stalls.

    await incident.stall("n2", seconds=12)

    await incident.exporter.until(lambda s: "stream" in s.findings("frequent_elections", "kind"))
    (result,) = await incident.first_screens("n2 stalled")
    assert re.search(r"- Leaders keep changing: \d+ elections", result.out), result.out
    assert "n2 stalled for" in await follow_the_fix(result)


async def test_a_full_disk_outranks_another_servers_stall(incident):
    await incident.stall("n1")
    for name in ("BIG0", "BIG1"):
        await incident.shop.add_stream(name, replicas=1, placement={"tags": ["is:n3"]})
        await publish(incident.shop, name, 30, size=int(LIMIT * 0.96 / 60))
        await incident.shop.insist(f"STREAM.UPDATE.{name}", {"name": name, "subjects": [name]})

    for result in await incident.first_screens("n3 uses 7.7 MiB of its 8.0 MiB"):
        assert result.code == 2
        assert re.search(r"stream SHOP/BIG\d: n3 -> ", await follow_the_fix(result))


async def test_a_damaged_copy_outranks_another_servers_stall_and_its_fix_repairs_it(incident):
    cluster, members = incident.cluster, incident.cluster[::2]
    await incident.stall("n1")
    await publish(incident.shop, "S0", 45, size=2000)
    await until_copies_hold(members, "S0", 45, 45, 45)
    cluster[4].stop()
    lose_block(cluster[4], "S0")
    cluster[4].start()
    await until_formed(cluster)

    _, direct = await incident.first_screens("Stream SHOP/S0 has a damaged copy on n4")

    fix = re.search(r"`nats-balance (repair [^`]*)`", direct.out)[1]
    assert fix == f"repair SHOP/S0 {' '.join(cluster.urls)}"
    without_login = await run_cli(*shlex.split(fix))
    assert (without_login.code, "--account" in without_login.out + without_login.err) == (3, True)
    login = f"SHOP={cluster[0].client_url('shop')}"
    repaired = await run_cli(*shlex.split(fix), "--account", login, stdin="y\n")
    assert repaired.code == 0, repaired
    await until_copies_hold(members, "S0", 45, 45, 45)
