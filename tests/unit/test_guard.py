"""The webhook on a simulated fleet, without the Kubernetes API."""

import asyncio
import json
import ssl

import aiohttp
import pytest
import trustme

from nats_balance.common.clock import Clock
from nats_balance.common.failures import UserError
from nats_balance.guard.service import guarding
from nats_balance.reader.reader import Reader
from nats_balance.transport.connector import Connector
from tests.support.exporter import configure, run_here
from tests.support.reviews import Webhook, deletion, eviction
from tests.support.simulated import piled_up, refuse

UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def containers(phase="Running", **states):
    return {"phase": phase, "containerStatuses": [{"name": n, "state": {s: {}}} for n, s in states.items()]}


@pytest.fixture
async def simulation(simulate):
    return await simulate(piled_up(streams=6, size=5))


@pytest.fixture
def start(simulation):
    async def start(fetch_damage=None, client=None, **settings):
        defaults = {"targets": list(simulation.urls.values()), "listen": "127.0.0.1:0", "confirm_after": 1}
        reader = Reader(configure(**defaults | settings), Clock(), Connector())
        await simulation.stack.enter_async_context(reader)
        url = await simulation.stack.enter_async_context(guarding(reader, {}, fetch_damage))
        return await Webhook(url, **client or {}).until_ready()

    return start


async def test_of_many_that_ask_at_once_one_gets_the_turn_and_keeps_it(start):
    guard = await start()
    reviews = [ask(f"nats-{number}") for number in range(5) for ask in (eviction, deletion)]

    answers = await asyncio.gather(*map(guard.ask, reviews))

    (winner,) = {
        own["request"]["name"] for own, answer in zip(reviews, answers, strict=True) if answer.allowed
    }
    loser = "nats-1" if winner == "nats-0" else "nats-0"
    assert f"{winner} has the turn" in (await guard.ask(eviction(loser))).reason
    assert (await guard.ask(eviction(winner))).allowed
    assert len((await guard.scrape()).by_server("guard_held_seconds")) == 4


async def test_a_turn_lasts_until_the_server_is_back_however_long_that_takes(simulation, start):
    guard = await start(guard={"turn_timeout": 1})
    assert (await guard.ask(eviction("nats-0"))).allowed
    simulation.fleet.servers["nats-0"].dead = True

    await guard.until(eviction("nats-1"), "nats-0 does not answer")
    simulation.fleet.servers["nats-0"].dead = False
    simulation.restart("nats-0")

    await guard.until(eviction("nats-1"))
    assert (await guard.scrape()).by_server("guard_held_seconds") == {}


async def test_an_unused_turn_expires(start):
    guard = await start(guard={"turn_timeout": 1})
    assert (await guard.ask(eviction("nats-0"))).allowed

    answers = await guard.until(deletion("nats-1"))

    assert "It has not stopped yet" in answers[0].reason


@pytest.mark.parametrize("dry", [{"dryRun": True}, {"options": {"dryRun": ["All"]}}])
async def test_a_dry_run_gets_the_answer_and_no_turn(start, dry):
    guard = await start()

    assert (await guard.ask(eviction("nats-0", **dry))).reason == "nats-balance: nats-0 can restart."
    assert (await guard.ask(eviction("nats-1"))).allowed
    assert not (await guard.ask(eviction("nats-0", **dry))).allowed
    assert await guard.decisions() == {"dry_run": 2, "allowed": 1}
    assert (await guard.scrape()).by_server("guard_held_seconds") == {}


@pytest.mark.parametrize("settings", [{}, {"statefulset": "nats"}])
async def test_other_pods_and_other_requests_pass_while_the_turn_is_taken(start, settings):
    guard = await start(guard={"namespace": "messaging"} | settings)
    assert (await guard.ask(eviction("nats-0"))).allowed
    others = [
        *map(eviction, ["nats-box-5d9c-x7", "nats-balance-guard-77-2", "postgres-1", "xnats-1", "nats-1\n"]),
        eviction("nats-1", namespace="staging"),
        deletion("nats-1", user="kubernetes-admin"),
        deletion(""),
    ]

    assert [(await guard.ask(review)).allowed for review in others] == [True] * len(others)
    assert await guard.decisions() == {"allowed": 1, "other_pod": len(others)}


@pytest.mark.parametrize(
    ("pod", "is_allowed"),
    [
        ({"annotations": {"nats-balance/allow-stop": "true"}}, True),
        ({"annotations": {"nats-balance/allow-stop": "false"}}, False),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, True),
        ({"status": {"phase": "Pending"}}, True),
        ({"status": {"phase": "Failed"}}, True),
        ({"status": containers(nats="waiting", reloader="running")}, True),
        ({"status": containers("Pending", nats="running", reloader="waiting")}, False),
        ({"status": UNREADY}, False),
    ],
)
async def test_only_a_pod_that_is_down_or_annotated_passes_out_of_turn(start, pod, is_allowed):
    guard = await start()
    assert (await guard.ask(eviction("nats-0"))).allowed

    assert (await guard.ask(deletion("nats-1", **pod))).allowed == is_allowed


async def test_an_annotated_pod_takes_the_turn_if_that_is_free(start):
    guard = await start()

    assert (await guard.ask(deletion("nats-1", annotations={"nats-balance/allow-stop": "true"}))).allowed
    assert "nats-1 has the turn" in (await guard.ask(eviction("nats-0"))).reason


async def test_a_server_that_only_the_guard_cannot_reach_is_not_down(simulation, start):
    guard = await start()
    simulation.misbehave["nats-4"] = refuse

    await guard.until(deletion("nats-4"), "Cannot tell whether nats-4 can restart")
    assert not (await guard.ask(deletion("nats-1"))).allowed


async def test_a_guard_that_reaches_no_server_holds_only_nats_pods_that_are_ready(simulation, start):
    simulation.misbehave = dict.fromkeys(simulation.urls, refuse)
    guard = await start(guard={"statefulset": "nats"})

    assert "no JetStream server answers" in (await guard.ask(eviction("nats-1"))).reason
    assert (await guard.ask(deletion("nats-1", status=UNREADY))).allowed
    assert (await guard.ask(eviction("postgres-1"))).allowed


async def test_a_prefix_is_taken_off_and_a_missing_one_lets_no_pod_pass(start):
    missing, given = (
        await start(guard={"statefulset": "s"}),
        await start(guard={"statefulset": "s", "server_prefix": "nat"}),
    )

    assert "kubectl -n messaging delete pod s-1" in (await missing.ask(eviction("s-1"))).reason
    assert "set guard.server_prefix" in (await missing.ask(eviction("s-1"))).reason
    assert (await given.ask(eviction("s-1", dryRun=True))).reason == "nats-balance: nats-1 can restart."


async def test_a_slow_reading_is_a_no_in_time_and_serves_the_next_request(simulation, start):
    guard, goes_on = await start(), asyncio.Event()

    async def hang(_, reply):
        await goes_on.wait()
        return aiohttp.web.Response(body=reply)

    simulation.misbehave["nats-2"] = hang
    slow = await guard.ask(eviction("nats-1"), "?timeout=1s")
    goes_on.set()

    assert not slow.allowed
    assert "still being read" in slow.reason
    assert (await guard.ask(eviction("nats-1"))).allowed


async def test_a_server_that_dies_after_the_reading_voids_its_yes(simulation, start):
    guard = await start()

    async def die_at_the_last_question(request, reply):
        if request.match_info["page"] == "jsz" and not request.query:
            raise aiohttp.web.HTTPBadGateway
        return aiohttp.web.Response(body=reply)

    simulation.misbehave["nats-2"] = die_at_the_last_question

    assert "the cluster is losing nats-2" in (await guard.ask(eviction("nats-1"))).reason


@pytest.mark.parametrize("error", [UserError("cannot ask the exporter"), KeyError("a bug")])
async def test_a_failure_is_a_no_and_never_an_error_that_the_api_server_would_ignore(start, error):
    errors = []

    async def fetch():
        if errors:
            raise errors[0]
        return []

    guard = await start(fetch)
    errors.append(error)

    await guard.until(eviction("nats-1", dryRun=True), "Cannot tell")
    errors.clear()
    await guard.until(eviction("nats-1"))


async def test_malformed_and_oversized_reviews_are_refused_and_take_no_turn(start):
    guard, good = await start(), eviction("nats-0")
    bodies = [
        b"",
        b"\xff{",
        b"[" * 100_000,
        json.dumps(good).encode()[:-5],
        *(
            json.dumps(good | own).encode()
            for own in ({"request": None}, {"kind": "Pod"}, {"apiVersion": "v2"})
        ),
        *(json.dumps(eviction("nats-0", **own)).encode() for own in ({"uid": ""}, {"dryRun": "yes"})),
    ]

    assert {(await guard.request("POST", "/admit", data=body))[0] for body in bodies} == {400}
    assert (await guard.request("POST", "/admit", json=good | {"more": "x" * 2**22}))[0] == 413
    assert (await guard.request("GET", "/admit"))[0] == 405
    assert (await guard.ask(eviction("nats-1"))).allowed


async def test_only_the_api_servers_certificate_can_take_the_turn(start, tmp_path):
    authority, other = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    tls = {"cert_file": "tls.pem", "key_file": "tls.pem", "client_ca_file": "ca.pem"}
    web_config = tmp_path / "web.yaml"
    web_config.write_text(
        json.dumps({"tls_server_config": tls | {"client_auth_type": "VerifyClientCertIfGiven"}})
    )

    def client(issuer=None, name=""):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("unrelated.example", common_name=name).configure_cert(context)
        return context

    stranger = await start(
        client={"ssl": client()}, web_config_file=web_config, guard={"client_names": "kube-apiserver"}
    )
    review = eviction("nats-0")

    assert (await stranger.request("POST", "/admit", json=review))[0] == 403
    assert (await stranger.request("POST", "/admit", json=review, ssl=client(authority, "kubelet")))[0] == 403
    with pytest.raises(aiohttp.ClientError):
        await stranger.request("POST", "/admit", json=review, ssl=client(other, "kube-apiserver"))
    api_server = Webhook(stranger.url, ssl=client(authority, "kube-apiserver"))
    assert (await api_server.ask(eviction("nats-1"))).allowed
    assert await stranger.decisions() == {"allowed": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"LEASE": "turn"}, "lease needs namespace and statefulset"),
        ({"LEASE": "turn", "NAMESPACE": "a", "STATEFULSET": "nats"}, "works only in a pod"),
        ({"NAMESPACE": "../kube-system"}, "is not a name in Kubernetes"),
        ({"CLIENT_NAMES": "kube-apiserver"}, "needs client_ca_file"),
    ],
)
async def test_settings_that_would_guard_less_than_they_say_are_refused(simulation, settings, cause):
    env = {f"NATS_BALANCE_GUARD_{key}": value for key, value in settings.items()}
    env["KUBERNETES_SERVICE_HOST"] = ""

    result = await run_here("guard", *simulation.urls.values(), "--listen=127.0.0.1:0", env=env)

    assert (result.code, cause in result.err) == (3, True), result.err


async def test_a_namesake_in_another_domain_never_stands_for_the_pod(simulate, simulation, start):
    edge = await simulate(piled_up(streams=1))
    edge.fleet.cluster, edge.fleet.servers["nats-1"].dead = "edge", True
    for name in edge.fleet.servers:
        edge.fleet.servers[name].starts = 7
        edge.edit[name] = lambda page, reply: page == "jsz" and reply["config"].update(domain="edge")
    targets = [*edge.urls.values(), *simulation.urls.values()]

    unsure = await start(targets=targets, guard={"statefulset": "nats"})
    sure = await start(targets=targets, guard={"statefulset": "nats", "server_prefix": "/"})

    await unsure.until(deletion("nats-1"), "in several domains")
    await sure.until(deletion("nats-1"))
    assert (await sure.decisions()).keys() & {"allowed", "already_down"} == {"allowed"}
