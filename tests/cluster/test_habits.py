"""Contexts of the nats CLI, and one login for every account, on real servers."""

import re

import pytest
import yaml

from tests.support.contexts import save_context
from tests.support.exporter import run_cli
from tests.support.programs import ROOT

RECIPE = (ROOT / "docs" / "system-account.md").read_text().partition("## One login for every account")[2]
SERVER_CONFIG, OUR_CONFIG = re.findall(r"```\w*\n(.*?)```", RECIPE, re.DOTALL)[:2]


async def pile_up(client):
    for number in range(3):
        await client.add_stream(f"S{number}")
        await client.add_consumer(f"S{number}", "c")
        await client.lead_from("n0", f"S{number}")
        await client.lead_from("n0", f"S{number}", "c")


async def stream_leaders(*clients):
    return sorted([(await client.group(f"S{n}"))["leader"] for client in clients for n in range(3)])


async def test_contexts_serve_check_and_apply_although_their_first_url_is_dead(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await pile_up(shop)
    dead, alive = (f"nats://127.0.0.1:{port}" for port in (lab.ports.take(), cluster[1].client_port))
    save_context(lab.folder, "sys", url=alive, user="sys", password="sys")
    save_context(lab.folder, "shop", url=f"{dead},{alive}", user="shop", password="shop")
    env = {"XDG_CONFIG_HOME": str(lab.folder)}
    await lab.watch(cluster.urls).until_healthy()

    checked = await run_cli("check", "--context", "sys", "--json", env=env)
    assert [server["name"] for server in checked.json["servers"]] == cluster.names
    flags = ("--context", "current", "--account", "SHOP=context:shop", "--yes", "--pace", "0")
    applied = await run_cli("apply", *flags, env=env | {"NATS_CONTEXT": "sys"})

    assert applied.code == 0, applied
    assert await stream_leaders(shop) == cluster.names


def with_the_recipes_accounts(server):
    """The manual's text, as it stands, with a login for the test to fill each account."""
    accounts = SERVER_CONFIG
    for name in ("SHOP", "BANK"):
        user = f"{{user: {name.lower()}, password: {name.lower()}}}"
        accounts = accounts.replace(f"  {name} {{\n", f"  {name} {{\n    users: [{user}]\n")
    del server.settings["accounts"], server.settings["system_account"]
    plain = server.write_config

    def write_config():
        file = plain()
        file.write_text(file.read_text()[1:-1] + accounts)
        return file

    server.write_config = write_config


@pytest.mark.parametrize("version", ["2.10", "newest"])
@pytest.mark.lengthy
async def test_the_recipe_lets_one_login_step_down_and_list_in_every_account(lab):
    cluster = lab.servers(3)
    for server in cluster:
        with_the_recipes_accounts(server)
    await lab.start(cluster)
    shop, bank = await lab.client(cluster[:1]), await lab.client(cluster[:1], "bank")
    for client in (shop, bank):
        await pile_up(client)
    lost = cluster.without("n0", await cluster.meta_leader())[0]
    await bank.add_stream("ONE", replicas=1, placement={"tags": [f"is:{lost.name}"]})
    await lab.watch(cluster.urls).until_healthy()
    file = lab.folder / "config.yaml"
    targets = [f"nats://127.0.0.1:{server.client_port}" for server in cluster[:2]]
    file.write_text(yaml.safe_dump(yaml.safe_load(OUR_CONFIG) | {"targets": targets}))
    (lab.folder / "balancer.password").write_text("CHANGE_ME\n")

    applied = await run_cli("apply", "--config", file, "--yes", "--strict", "--pace", "0")
    assert applied.code == 0, applied
    assert await stream_leaders(shop, bank) == ["n0", "n0", "n1", "n1", "n2", "n2"]
    assert not any("Violation" in (server.folder / "log").read_text() for server in cluster)

    crossed = yaml.safe_load(file.read_text())
    crossed["accounts"] |= {"SHOP": {"api_prefix": "JS.BANK.API"}, "BANK": {"api_prefix": "JS.SHOP.API"}}
    (lab.folder / "crossed.yaml").write_text(yaml.safe_dump(crossed))
    drained = cluster.without(await cluster.meta_leader())[0].name
    before = await stream_leaders(shop, bank)
    refused = await run_cli("apply", "--config", lab.folder / "crossed.yaml", "--yes", "--drain", drained)
    assert (refused.code, "belong to another account" in refused.out) == (1, True), refused
    assert await stream_leaders(shop, bank) == before

    lost.stop()
    await lab.watch(cluster.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == 2)
    checked = await run_cli("check", "--config", file, "--json")
    assert checked.findings("stream_unavailable", "account", "stream") == {("BANK", "ONE")}
    assert checked.json["notices"] == []
