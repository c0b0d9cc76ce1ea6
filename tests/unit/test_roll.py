"""What `roll` refuses before it restarts anything, and how it runs the command."""

import os

import pytest

from nats_balance.common.failures import UserError
from nats_balance.executor.restart_command import RestartCommand, has_running_command
from nats_balance.model.snapshot import Server
from tests.support.exporter import run_cli, run_here
from tests.support.rolling import QUICK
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


def test_one_name_in_two_domains_is_refused():
    with pytest.raises(UserError, match="several domains are named nats-0"):
        RestartCommand("true {server}").require_usable(["nats-0", "nats-1", "nats-0"])


def test_a_command_shows_as_running_and_can_print_after_the_roll_has_gone(tmp_path):
    gate, done = tmp_path / "gate", tmp_path / "done"
    os.mkfifo(gate)
    server = Server("n0", "", "east", "ready", id=f"TEST{os.getpid()}")
    running = RestartCommand(f"sh -ec 'cat {gate}; echo starting {{server}}; touch {done}'").start(server)
    running.close()

    assert has_running_command(server)
    gate.write_text("stopping\n")
    assert (running.process.wait(), done.exists(), has_running_command(server)) == (0, True, False)


async def test_what_a_failed_command_has_printed_is_shown_as_text(simulate, tmp_path):
    simulation = await simulate(piled_up())
    script = tmp_path / "restart"
    script.write_text("#!/bin/sh\nprintf 'no \\033[2Jspace'>&2; exit 100\n")
    script.chmod(0o755)

    result = await run_cli("roll", "--yes", *simulation.urls.values(), "--restart", script, env=QUICK)

    assert (result.code, "exited with 100" in result.out, r"  no \x1b[2Jspace" in result.out) == (
        1,
        True,
        True,
    )
