"""What `roll` refuses before it reads or restarts anything."""

import pytest

from tests.support.exporter import run_here
from tests.support.simulated import piled_up


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--restart", "ssh '{server}"], "no closing quotation"),
        (["--restart", " "], "the command is empty"),
        (["--restart", "FOO=1 restart {server}"], "'FOO=1' is no program that can be run; no shell is used"),
        (["--restart", "./restart-{server}"], "'./restart-nats-1' is no program"),
        (["--restart", "true", "--to-version", "latest"], "expected a version"),
        (["--restart", "true", "--skip", "nats-9"], "no member is named nats-9"),
        (["--restart", "true", "--wait", "0"], "more than 0"),
        ([], "--restart"),
    ],
)
async def test_bad_usage_names_its_cause(simulate, arguments, cause):
    simulation = await simulate(piled_up())

    result = await run_here("roll", "--yes", *simulation.urls.values(), *arguments)

    assert (result.code, cause in result.err) == (3, True), result.err


async def test_a_name_that_would_read_as_an_option_is_never_passed(simulate):
    simulation = await simulate(piled_up(streams=0))
    fleet, name = simulation.fleet, "-oProxyCommand=id"

    def rename(_page, reply):
        if "server_name" in reply:
            reply["server_name"] = reply["server_name"].replace("nats-2", name)
        for peer in reply.get("meta_cluster", {}).get("replicas", ()):
            peer["name"] = peer["name"].replace("nats-2", name)

    simulation.edit = dict.fromkeys(fleet.servers, rename)

    result = await run_here("roll", "--yes", *simulation.urls.values(), "--restart", "true {server}")

    assert (result.code, "would read as an option" in result.err) == (3, True), result
