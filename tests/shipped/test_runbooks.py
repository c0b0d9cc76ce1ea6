import re
import shlex

import pytest
from typer.main import get_command

from nats_balance.checks.assessment import CHECKS
from nats_balance.cli.app import COMMANDS, app
from nats_balance.config.fields import leaves
from nats_balance.config.schema import Config
from nats_balance.web.page import runbook_pages
from tests.shipped.files import RULES, RUNBOOKS, alerts_in, read_yaml
from tests.support.exporter import run_in_process

BOOKS = {file.stem: file.read_text() for file in RUNBOOKS.glob("*.md")}
GUIDES = {name for name in BOOKS if name.startswith("guide_")}
"""Procedures that runbooks share. No alert leads straight to one."""
SECTIONS = ["What it means", "Confirm it", "Fix it now", "Fix it for good", "When to ignore it"]
each_runbook = pytest.mark.parametrize("name", sorted(BOOKS))


def test_every_check_has_a_runbook():
    assert {check.id for check in CHECKS} <= set(BOOKS)


def test_every_alert_links_to_a_runbook_that_names_it_and_none_is_left_over():
    linked = {
        alert: rule["annotations"]["runbook_url"].rpartition("/")[2]
        for alert, rule in alerts_in(read_yaml(RULES)).items()
    }
    assert set(linked.values()) == set(BOOKS) - GUIDES
    assert [alert for alert, name in linked.items() if f"`{alert}`" not in BOOKS[name]] == []


@each_runbook
def test_a_runbook_has_every_section_and_links_only_to_its_siblings(name):
    assert name in GUIDES or re.findall(r"^## (.*)", BOOKS[name], re.MULTILINE) == SECTIONS
    assert set(re.findall(r"\]\((.*?)\)", BOOKS[name])) <= {f"{sibling}.md" for sibling in BOOKS}


def test_every_runbook_that_mentions_peer_remove_warns_of_it():
    mentions = {name for name, text in BOOKS.items() if "peer-remove" in text}
    warns = {
        name for name in mentions if "peer-remove destroys an R1 stream" in " ".join(BOOKS[name].split())
    }
    assert "stream_unavailable" in warns
    assert warns == mentions


def test_the_raw_move_command_stands_only_beside_its_hazards():
    assert [name for name, text in BOOKS.items() if "nats request '$JS.API.ACCOUNT.STREAM.MOVE" in text] == [
        "guide_move_one_stream"
    ]
    assert "A move can do harm" in BOOKS["guide_move_one_stream"]


def test_our_commands_and_flags_in_the_runbooks_exist():
    commands = {name: get_command(app).get_command(None, name) for name in COMMANDS}
    text = "\n".join(BOOKS.values()).replace("\\\n", " ")
    lines = re.findall(r"(?:^ *|`)nats-balance ([^`\n]+)", text, re.MULTILINE)
    assert lines
    for command, *arguments in map(shlex.split, lines):
        flags = {flag for parameter in commands[command].params for flag in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("-")} <= flags, command


def test_settings_in_the_runbooks_exist():
    named = set(re.findall(r"`((?:checks|filters)\.[\w.]+)`", "\n".join(BOOKS.values())))
    assert named
    assert named <= {".".join(key) for key, _ in leaves(Config)}


@each_runbook
def test_a_cluster_command_of_the_nats_cli_names_the_version_that_it_needs(name):
    text = BOOKS[name]
    if re.search(r"(?m)^ *nats \w+ cluster ", text):
        assert re.search(r"version 0\.\d\.0 or later", " ".join(text.split()))


def test_tables_are_tables_on_the_exporters_pages():
    assert "<td>Keeps restarting</td>" in runbook_pages()["guide_election_storm"]


def test_every_runbook_that_a_message_points_to_exists():
    source = "".join(file.read_text() for file in (RUNBOOKS.parents[1] / "src").rglob("*.py"))
    named = set(re.findall(r"""\brunbook\(["'](\w+)""", source))
    assert len(named) > 5
    assert named <= set(BOOKS)


def test_every_alert_finds_its_own_runbook_by_its_name():
    for alert, rule in alerts_in(read_yaml(RULES)).items():
        title = BOOKS[rule["annotations"]["runbook_url"].rpartition("/")[2]].partition("\n")[0]
        assert run_in_process("runbook", alert).out.startswith(title), alert
