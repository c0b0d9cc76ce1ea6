import contextlib
import io
import json
import os

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from bench.fleet import Fleet
from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.analysis.restart import judge_restart
from nats_balance.analysis.what_if import predict
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Config
from nats_balance.daemon.monitor import Monitor
from nats_balance.model import snapshot_file
from nats_balance.model.snapshot import MOVE_HAZARDS
from nats_balance.model.snapshot_file import SnapshotFileError
from nats_balance.planner.plan import make_plan
from nats_balance.report.build_details import server_answer, stream_answer
from nats_balance.report.details_text import print_server, print_stream
from nats_balance.report.text import print_report
from tests.support.exporter import daemon, run_here
from tests.support.mutation import mutate
from tests.support.pages import status_page
from tests.support.programs import ROOT
from tests.support.scrape import Scrape

SAMPLES = ROOT / "tests" / "samples"
SAMPLE, SECOND, THIRD, FOURTH = (SAMPLES / f"snapshot-{number}.json" for number in (1, 2, 3, 4))


def test_every_format_has_a_sample():
    assert {file.name for file in SAMPLES.glob("snapshot-*.json")} == {
        f"snapshot-{n + 1}.json" for n in range(snapshot_file.VERSION)
    }


def as_stored(file):
    return json.loads(msgspec.json.encode(snapshot_file.load(file)))


async def test_the_first_format_opens_whole():
    stored = json.loads(SAMPLE.read_text())["snapshot"]
    loaded = as_stored(SAMPLE)
    assert all("jsz" in server.pop("unread") for server in loaded["servers"])
    assert loaded == stored | {"notices": [], "accounts": [], "consumer_configs": [], "stream_logs": []}

    report = (await run_here("check", "--json", "--from", SAMPLE)).json
    assert {check["id"] for check in report["checks"] if check["status"] == "warning"} == {
        "leader_imbalance",
        "leader_colocation",
        "replica_imbalance",
    }
    (notice,) = report["notices"]
    assert "replica_diverged" in notice
    assert "format 1" in notice
    assert not [check for check in report["checks"] if check["id"] in notice or check["status"] == "unknown"]


def test_the_first_format_stays_marked_as_not_read_when_it_is_saved_again(tmp_path):
    snapshot_file.save(snapshot_file.load(SAMPLE), tmp_path / "again.json")
    assert snapshot_file.load(tmp_path / "again.json") == snapshot_file.load(SAMPLE)


async def test_the_second_format_opens_whole():
    """It shows three real servers, a copy that lost a block, and a mirror without an origin."""
    loaded = as_stored(SECOND)
    assert all("subsz" in server.pop("unread") for server in loaded["servers"])
    assert loaded | {"compared": True} == json.loads(SECOND.read_text())["snapshot"] | {
        "consumer_configs": [],
        "stream_logs": [],
    }

    report = (await run_here("check", "--json", "--from", SECOND)).json
    assert {check["id"] for check in report["checks"] if check["status"] == "warning"} == {
        "replica_diverged",
        "group_degraded",
        "mirror_stalled",
    }
    assert "stream_not_listening: this snapshot is of format 2" in report["notices"][0]
    assert (await run_here("can-restart", "--server", "n1", "--from", SECOND)).code == 1


async def test_the_third_format_opens_whole():
    """It shows an upgrade from 2.10 with a work queue, and an R1 stream and a durable in memory on n1."""
    loaded, stored = as_stored(THIRD), json.loads(THIRD.read_text())["snapshot"]
    for server in loaded["servers"]:
        assert "format 3" in server["unread"].pop(MOVE_HAZARDS)["why"]
        if not server["unread"]:
            del server["unread"]
    unknown_policies = [[*config, ""] for config in stored["consumer_configs"]]
    assert loaded == stored | {"consumer_configs": unknown_policies, "stream_logs": []}

    report = await run_here("check", "--json", "--from", THIRD)
    assert (report.findings("replica_diverged", "stream", "server_name"), report.json["notices"]) == (
        {("JOBS", "n2")},
        [],
    )
    answer = (await run_here("can-restart", "--json", "--server", "n1", "--from", THIRD)).json
    assert [(row["stream"], row["consumer"]) for row in answer["blocking"] + answer["rewound"]] == [
        ("CACHE", None),
        ("CACHE", "reader"),
    ]


async def test_the_fourth_format_opens_whole():
    """It shows NATS 2.10, and on n0 a stream that was just sealed and an unused deliver-last consumer."""
    assert as_stored(FOURTH) == json.loads(FOURTH.read_text())["snapshot"]

    plan = (await run_here("plan", "--json", "--evacuate", "n0", "--from", FOURTH)).json
    assert [row["stream"] for row in plan["stream_moves"]] == ["PLAIN"]
    assert [(row["stream"], row["to"]) for row in plan["held_back"]] == [("SEALED", "n3"), ("LAST", None)]


async def test_a_plan_from_an_older_format_says_that_it_cannot_see_what_makes_a_move_unsafe(tmp_path):
    older = tmp_path / "older.json"
    older.write_text(json.dumps(json.loads(FOURTH.read_text()) | {"version": 3}))
    assert "may not be safe now" in (await run_here("plan", "--evacuate", "n0", "--from", older)).out


@pytest.mark.parametrize(
    "question", [["can-restart", "--server"], ["can-remove", "--server"], ["what-if", "--lose-server"]]
)
async def test_an_answer_from_a_snapshot_says_first_of_what_time_it_speaks(question):
    arguments = *question, "n2", "--from", SECOND
    assert "a snapshot of 2026-12-26T09:59:25Z" in (await run_here(*arguments)).out.splitlines()[0]
    answer = (await run_here(*arguments, "--json")).json
    assert (answer["taken_at"], answer["saved"]) == ("2026-12-26T09:59:25Z", True)


async def test_the_first_format_compared_no_copies_so_it_gives_no_yes():
    names = [server.name for server in snapshot_file.load(SAMPLE).servers]
    answers = [await run_here("can-restart", "--server", name, "--from", SAMPLE) for name in names]
    assert {(answer.code, "format 1" in answer.out) for answer in answers} == {(3, True)}


@pytest.mark.slow
async def test_every_read_only_command_says_the_same_from_a_snapshot(simulate, tmp_path):
    fleet = Fleet.of(3, zones="abc")
    for number in range(9):
        fleet.add_stream(f"S{number}", [0, 1, 2], size=number).add_consumer("c")
    urls, file = (await simulate(fleet)).urls.values(), tmp_path / "saved.json"
    assert (await run_here("snapshot", "-o", file, *urls)).code == 0

    for command in (
        ["check"],
        ["plan"],
        ["what-if", "--lose-zone", "a,b"],
        ["can-restart", "--server", "nats-0"],
    ):
        saved, live = await run_here(*command, "--from", file), await run_here(*command, *urls)
        # The commands of a Fix name their own source.
        said = saved.out.split("not about the cluster now.\n")[-1].replace(f" --from {file}", "")
        assert (saved.code, said) == (live.code, live.out.replace(f" {' '.join(urls)}", ""))
    assert (await run_here("apply", "--from", file)).code == 3
    with daemon(tmp_path, "--from", file) as exporter:
        scrape = await exporter.until_ready()
    assert scrape.value("last_poll_timestamp_seconds") == snapshot_file.load(file).taken_at
    assert scrape.status("leader_imbalance") == "warning"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-200], "is damaged"),
        (lambda _: b"", "is damaged"),
        (lambda _: b'{"x":' + b"[" * 10**6, "is damaged"),
        (lambda _: b'{"server_id": "N"}', "is not a snapshot"),
        (lambda data: data.replace(b'"version":1,', b'"version":5,'), "format 5, newer than this release"),
        (lambda data: data.replace(b'"leader":"nats-0"', b'"leader":"other"'), "not one of its members"),
    ],
)
def test_a_damaged_or_newer_file_is_named(tmp_path, damage, message):
    file = tmp_path / "bad.json"
    file.write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(SnapshotFileError, match=f"bad.json.*{message}"):
        snapshot_file.load(file)


def test_an_oversized_file_is_refused_unread(tmp_path):
    file = tmp_path / "huge.json"
    file.touch()
    os.truncate(file, snapshot_file.MAX_BYTES + 1)
    with pytest.raises(SnapshotFileError, match="larger than the limit"):
        snapshot_file.load(file)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    file = tmp_path / "saved.json"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(SnapshotFileError, match="No space left"):
        snapshot_file.save(snapshot_file.load(SAMPLE), file)
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")


@pytest.mark.slow
@settings(max_examples=300)
@given(chance=st.randoms(use_true_random=True))
def test_a_mutated_snapshot_is_refused_or_works_everywhere(tmp_path_factory, chance):
    document = json.loads(chance.choice((SAMPLE, SECOND, THIRD)).read_text())
    mutate(
        document["snapshot"]
        if chance.random() < 0.5
        else document["snapshot"][chance.choice(["servers", "domains"])],
        chance,
        times=3,
    )
    file = tmp_path_factory.getbasetemp() / "mutated.json"
    file.write_text(json.dumps(document))
    try:
        snapshot = snapshot_file.load(file)
    except SnapshotFileError:
        return

    publication = Monitor(Config(), Clock()).show(snapshot)
    assert Scrape(publication.metrics.decode()).statuses
    assert "</main>" in status_page(publication)
    for server in snapshot.servers:
        with contextlib.suppress(UnanswerableError):
            print_server(server_answer(publication.catalog, server.name), Console(file=io.StringIO()))
    for group in snapshot.groups[:3]:
        with contextlib.suppress(UnanswerableError):
            print_stream(stream_answer(publication.catalog, group.asset.stream), Console(file=io.StringIO()))
    print_report(publication.report, Console(file=io.StringIO()), complete=str, unfold=False)
    domains = analyse(snapshot, Config().checks)
    for server in filter(lambda server: server.member, snapshot.servers):
        assert predict(snapshot, domains, [server]).lost == [judge_restart(snapshot, domains, server).server]
    try:
        plan = make_plan(snapshot, domains)
    except UnanswerableError:
        return
    assert all(move.target in move.group.members for move in plan.moves)
