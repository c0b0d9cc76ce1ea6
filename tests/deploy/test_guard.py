"""`kubectl rollout restart` and `kubectl drain`, with the real API server, scheduler and controllers."""

import asyncio
import json
import random
import re

import pytest
import trustme
import yaml

from nats_balance.demo.servers import eventually
from tests.deploy.chart import NAMESPACE
from tests.deploy.guarded import GUARD, Guarded
from tests.support import damage
from tests.support.ledger import Ledger
from tests.support.reviews import deletion, eviction
from tests.support.workload import publish, until_established

STREAMS = {"R3": {}, "QUEUE": {"retention": "workqueue"}, "MEMORY": {"storage": "memory"}}
BUDGET = ("create", "pdb", "nats", "--selector=app.kubernetes.io/name=nats", "--max-unavailable=1")


async def with_guard(lab, copies=2, **options):
    system = await Guarded.start(lab, **options)
    for _ in range(copies):
        await system.start_copy()
    await system.until_asked()
    return system


async def ledger_of(system):
    shop = await system.lab.client(system.cluster)
    for name, config in STREAMS.items():
        await shop.add_stream(name, **config)
    ledger = Ledger(shop, STREAMS)
    await ledger.add_consumers()
    return ledger


async def test_a_rollout_and_a_drain_finish_on_a_healthy_cluster(lab):
    system = await with_guard(lab)
    ledger = await ledger_of(system)
    await system.kubectl(*BUDGET)
    check = re.search(r"(?s)  (echo .*-f -)", system.notes)[1]
    answer = await asyncio.to_thread(system.kubernetes.shell, check)
    assert "nats-balance: nats-0 can restart" in answer.stderr
    assert "can restart" in await system.drain("nats-0", "--dry-run=server")
    assert "holderIdentity" not in system.kubernetes.get("lease", GUARD)["spec"]

    async with ledger.under_load():
        await system.roll_out()
        assert system.kubelet.stops == ["nats-2", "nats-1", "nats-0"]
        await system.drain("nats-1")
        await system.kubelet.until_all_ready()
        await ledger.until_all_work()

    assert "nats-1" in system.kubelet.stops[3:]
    assert (system.kubelet.two_down, await ledger.lost()) == ([], [])


@pytest.mark.parametrize("fault", ["a server is down", "a copy is behind"])
async def test_both_wait_for_a_fault_and_finish_once_it_is_mended(lab, fault):
    system = await with_guard(lab, copies=1)
    shop, sick = await lab.client(system.cluster[1:]), system.cluster[0]
    await shop.add_stream("ORDERS")
    await shop.lead_from("nats-1", "ORDERS")
    await until_established(shop, "ORDERS")
    if fault == "a server is down":
        system.kubelet.kept_down.add(sick.name)
        sick.kill()
    else:
        damage.fail_writes_beyond(sick, 100_000)
    await publish(shop, "ORDERS", 300)
    assert (await damage.messages_on(system.cluster[1:2], "ORDERS")) == [300]

    flags = ["--pod-selector=statefulset.kubernetes.io/pod-name=nats-1"]
    rollout, drain = (
        asyncio.create_task(system.roll_out()),
        asyncio.create_task(system.drain("nats-1", *flags)),
    )
    await system.until_held("nats-1", "nats-2")

    async def events():
        found = system.kubernetes.get("events", "--field-selector=reason=FailedDelete")["items"]
        return [own["message"] for own in found if "nats-0" in own["message"] and "Next:" in own["message"]]

    await eventually(events, "the reason in an Event")
    assert (system.kubelet.stops, rollout.done(), drain.done()) == ([], False, False)

    system.kubelet.kept_down.clear()
    sick.kill()
    await rollout
    assert "nats-balance/allow-stop=true" in await drain
    await system.kubelet.until_all_ready()
    assert system.kubelet.two_down == []
    await damage.until_copies_hold(system.cluster, "ORDERS", 300, 300, 300)


async def test_a_rollout_deep_in_its_back_off_is_woken_also_by_a_guard_that_has_restarted(lab):
    system = await with_guard(lab, copies=1, failurePolicy="Fail")
    system.kubelet.kept_down.add("nats-0")
    system.cluster[0].kill()
    rollout = asyncio.create_task(system.roll_out())

    async def is_backing_off():
        # From 5 ms, the pause doubles with each try. After these it is over 5 minutes.
        await system.kubectl("annotate", "pod", "nats-2", "--overwrite", f"try={random.random()}")
        return sum((await system.copies[0].webhook.decisions()).values()) > 20

    await eventually(is_backing_off, "many tries", timeout=200)
    # Its pod is ready, so that no change to a pod follows from here on.
    shop = await lab.client(system.cluster[1:])
    await shop.add_stream("CACHE", 1, storage="memory", placement={"tags": ["is:nats-2"]})
    await publish(shop, "CACHE", 1)
    system.kubelet.kept_down.clear()
    await system.kubelet.until_all_ready()
    await system.stop_copy(system.copies[0])
    await system.start_copy()
    await system.until_held("nats-2")
    await system.copies[0].until_logged("memory stream")
    assert system.kubelet.stops == []

    await shop.insist("STREAM.DELETE.CACHE")

    async def has_resumed():
        return system.kubelet.stops

    await eventually(has_resumed, "the rollout to resume", timeout=20)
    await rollout
    assert system.kubelet.two_down == []


@pytest.mark.timeout(1800)
async def test_in_twenty_races_between_a_rollout_and_a_drain_never_are_two_servers_down(lab):
    """There is no disruption budget, so the guard alone keeps them apart."""
    system, chance = await with_guard(lab), random.Random(1)
    ledger = await ledger_of(system)

    async def after(seconds, work):
        await asyncio.sleep(seconds)
        await work

    async with ledger.under_load():
        for race in range(20):
            await system.until_asked()
            victim, head_start = chance.choice(["nats-0", "nats-1"]), chance.uniform(-0.3, 0.3)
            await asyncio.gather(
                after(max(0, head_start), system.roll_out()), after(max(0, -head_start), system.drain(victim))
            )
            await system.kubelet.until_all_ready()
            assert system.kubelet.two_down == [], f"in race {race}"
        await ledger.until_all_work()

    assert await ledger.lost() == []
    assert len(system.kubelet.stops) >= 20 * 3
    decisions = [await copy.webhook.decisions() for copy in system.copies]
    print(decisions, len(system.kubelet.stops))
    assert all(own.get("allowed") and own.get("turn_taken") for own in decisions)

    # Without the guard, the same race does stop two.
    await system.kubectl("delete", "validatingwebhookconfiguration", f"{GUARD}.{NAMESPACE}")

    async def is_unguarded():
        return not (await system.evict("nats-0", dry_run=True)).stderr

    await eventually(is_unguarded, "the API server to drop the webhook")
    await asyncio.gather(system.kubectl("rollout", "restart", "statefulset/nats"), system.evict("nats-0"))

    async def two_down():
        return system.kubelet.two_down

    await eventually(two_down, "two servers to be down")


async def test_two_copies_share_the_turn_across_a_restart_and_an_upgrade_until_it_expires(lab):
    system = await with_guard(lab, config={"guard": {"turn_timeout": "20s"}})
    first, second = (copy.webhook for copy in system.copies)
    certificate = system.secret(f"{GUARD}-tls")

    answers = await asyncio.gather(first.ask(eviction("nats-0")), second.ask(deletion("nats-1")))
    assert sorted(answer.allowed for answer in answers) == [False, True]
    holder = "nats-0" if answers[0].allowed else "nats-1"

    for copy in list(system.copies):
        await system.stop_copy(copy)
    system.values["commonLabels"] = {"team": "messaging"}
    await system.helm("upgrade")
    again = (await system.start_copy()).webhook

    assert system.secret(f"{GUARD}-tls") == certificate
    assert f"{holder} has the turn" in (await again.ask(eviction("nats-2"))).reason
    await again.until(eviction("nats-2"))
    assert system.kubernetes.get("lease", GUARD)["spec"]["holderIdentity"] == "nats-2"

    await system.kubectl("delete", "lease", GUARD)
    assert "cannot read the Lease" in (await again.ask(eviction("nats-2"))).reason


async def test_an_annotated_pod_and_one_that_is_down_go_and_one_deleted_by_hand_holds_the_rest(lab):
    system = await with_guard(lab, copies=1)
    damage.freeze(system.cluster[0])
    await system.kubectl("delete", "pod", "nats-0", "--wait=false")
    assert (await system.evict("nats-1")).returncode
    damage.thaw(system.cluster[0])
    await system.until_asked()

    system.kubelet.kept_down.add("nats-0")
    system.cluster[0].kill()
    await system.drain("nats-0", "--pod-selector=statefulset.kubernetes.io/pod-name=nats-0")
    refusal = (await system.evict("nats-1")).stderr
    assert "TooManyRequests" in refusal

    await asyncio.to_thread(system.kubernetes.shell, refusal.partition("regardless: ")[2])
    assert (await system.evict("nats-1")).returncode == 0


@pytest.mark.parametrize("policy", ["Ignore", "Fail"])
async def test_while_the_guard_is_down_its_policy_decides_and_only_about_nats_pods(lab, policy):
    system = await with_guard(lab, copies=1, failurePolicy=policy)
    template = system.manifests.guard_pod
    for name in (f"{GUARD}-7c9d-1", "nats-box-1"):
        pod = template | {"apiVersion": "v1", "kind": "Pod"}
        pod["metadata"] = template["metadata"] | {"name": name}
        system.kubernetes.kubectl("create", "--filename=-", input=yaml.safe_dump(pod))
    await system.stop_copy(system.copies[0])

    assert (await system.evict(f"{GUARD}-7c9d-1")).returncode == 0
    assert (await system.evict("nats-box-1")).returncode == 0
    assert ((await system.evict("nats-0")).returncode == 0) == (policy == "Ignore")
    await system.kubectl("delete", "pod", "nats-0", "--ignore-not-found")

    def may(*what):
        account = f"--as=system:serviceaccount:{NAMESPACE}:{GUARD}"
        return system.kubernetes.attempt("auth", "can-i", account, *what).returncode == 0

    assert may("get", "pod/nats-1")
    forbidden = ["get pod/nats-box-1", "list pods", "patch pod/nats-1", "delete pod/nats-1", "create leases"]
    assert [what for what in [*forbidden, "get secrets"] if may(*what.split())] == []


async def test_the_api_server_is_known_by_its_client_certificate(lab):
    authority, own = trustme.CA(), lab.folder / "client.pem"
    authority.issue_cert(
        "unrelated.example", common_name="kube-apiserver"
    ).private_key_and_cert_chain_pem.write_to_path(own)
    user = {"name": "*", "user": {"client-certificate": str(own), "client-key": str(own)}}
    (lab.folder / "users.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "users": [user]})
    )
    webhooks = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": str(lab.folder / "users.json"),
    }
    admission = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ValidatingAdmissionWebhook", "configuration": webhooks}],
    }
    (lab.folder / "admission.json").write_text(json.dumps(admission))
    system = await Guarded.start(
        lab,
        api_server_flags=[f"--admission-control-config-file={lab.folder / 'admission.json'}"],
        clientCertificate={"existingSecret": "api-server", "names": ["kube-apiserver"]},
    )
    literal = f"--from-literal=ca.crt={authority.cert_pem.bytes().decode()}"
    await system.kubectl("create", "secret", "generic", "api-server", literal)
    stranger = (await system.start_copy()).webhook

    await system.until_asked()
    assert (await stranger.request("POST", "/admit", json=eviction("nats-1")))[0] == 403
    assert (await system.evict("nats-0")).returncode == 0
    assert (await stranger.decisions())["allowed"] == 1


async def test_after_a_scale_down_the_turn_ends_with_the_retirement_although_the_pod_lingers(lab):
    system = await with_guard(lab, copies=1, size=4)
    await system.kubectl(
        "patch", "pod", "nats-3", '--patch={"metadata": {"finalizers": ["example.com/stuck"]}}'
    )
    await system.kubectl("scale", "statefulset/nats", "--replicas=3")
    guard = system.copies[0].webhook
    await guard.until(eviction("nats-0", dryRun=True), "nats-3 has the turn. nats-3 does not answer")

    await (await lab.client(system.cluster[:3], "sys")).insist("SERVER.REMOVE", {"peer": "nats-3"})

    await guard.until(eviction("nats-0", dryRun=True))
