"""The system account, with each kind of credential and the least permissions."""

import json

import nkeys
import pytest

from tests.support.credentials import Authority, Key, Operator, claims_of, documented_permissions, write_creds
from tests.support.exporter import run_cli


def url(server, scheme="nats"):
    return f"{scheme}://127.0.0.1:{server.client_port}"


def system_user(server, **user):
    server.settings["accounts"]["SYS"]["users"].append(user)


async def assert_reads(watcher):
    scrape = await watcher.until(lambda scrape: scrape.value("target_up"))
    assert watcher.report["problems"] == []
    assert set(scrape.by_server("server_storage_limit_bytes", storage="file").values()) == {2**30}


async def problem(lab, target, **settings):
    watcher = lab.watch([target], **settings)
    scrape = await watcher.poll()
    assert scrape.value("target_up") == 0
    (reason,) = [reason for reason, errors in scrape.by("reason", "poll_errors_total").items() if errors]
    return reason, " ".join(watcher.report["problems"])


@pytest.mark.parametrize("version", ["2.9", "2.10", "newest"])
async def test_the_documented_permissions_are_enough(lab):
    cluster = lab.servers(3)
    for server in cluster:
        system_user(server, user="least", password="least", permissions=documented_permissions())
    await lab.start(cluster)
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    watcher = lab.watch([cluster[0].client_url("least")])
    await watcher.until_healthy()

    await shop.step_down("S")
    await shop.step_down("S", "c")

    scrape = await watcher.until(lambda scrape: scrape.elections == {"meta": 0, "stream": 1, "consumer": 1})
    assert set(scrape.by("method", "election_method_info")) == {"advisories"}
    assert not any(scrape.by("reason", "poll_errors_total").values())
    assert not any("Violation" in (server.folder / "log").read_text() for server in cluster)


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_with_the_first_releases_permissions_nothing_turns_unknown(lab):
    cluster = lab.servers(3)
    for server in cluster:
        system_user(server, user="old", password="old", permissions=documented_permissions(optional=False))
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S")
    watcher = lab.watch([cluster[0].client_url("old")])
    scrape = await watcher.until_healthy()

    assert (set(scrape.statuses.values()), watcher.report["problems"]) == ({"ok"}, [])
    assert not any(scrape.by("reason", "poll_errors_total").values())
    *left_out, runs, lone_target = watcher.report["notices"]
    pages = {"asset_not_running": "HEALTHZ", "route_missing": "ROUTEZ", "stream_not_listening": "SUBSZ"}
    assert left_out == [
        f"Left out {check}: permission denied: allow this user to publish to $SYS.REQ.SERVER.*.{page}."
        for check, page in pages.items()
    ]
    assert "publish to $SYS.REQ.SERVER.*.CONNZ" in runs
    assert "is the only target" in lone_target
    for command in (["check"], ["can-restart", "--server", "n1"], ["plan"]):
        assert (await run_cli(*command, cluster[0].client_url("old"))).code == 0


async def test_each_documented_permission_is_needed_and_named_when_denied(lab):
    cluster = lab.servers(3)
    full = documented_permissions()
    subjects = [*documented_permissions(optional=False)["publish"], *full["subscribe"]]
    for server in cluster:
        for number, subject in enumerate(subjects):
            fewer = {
                action: [other for other in allowed if other != subject] for action, allowed in full.items()
            }
            system_user(server, user=f"u{number}", password=f"u{number}", permissions=fewer)
    await lab.start(cluster)

    for number, subject in enumerate(subjects):
        watcher = lab.watch([cluster[0].client_url(f"u{number}")])
        assert (await watcher.poll()).value("poll_errors_total", reason="permission") > 0, subject
        problems = " ".join(watcher.report["problems"])
        assert "permission denied" in problems
        assert subject.removeprefix("$SYS.REQ.SERVER.*") in problems


async def test_password_in_the_url_the_config_or_a_file(lab):
    server = lab.server("n0")
    password = "p@ss/w#rd,:?"
    system_user(server, user="monitor", password=password)
    await lab.start([server])
    (lab.folder / "password").write_text(password + "\r\n")

    await assert_reads(lab.watch([f"nats://monitor:{password}@127.0.0.1:{server.client_port}"]))
    await assert_reads(lab.watch([url(server)], nats={"user": "monitor", "password": password}))
    await assert_reads(
        lab.watch([url(server)], nats={"user": "monitor", "password_file": lab.folder / "password"})
    )

    reason, message = await problem(lab, url(server), nats={"user": "monitor", "password": "wrong"})
    assert (reason, "refused the credentials" in message) == ("auth", True)
    reason, message = await problem(lab, server.client_url("shop"))
    assert (reason, "not in the system account" in message) == ("permission", True)


async def test_a_user_of_the_default_account_is_told_so(lab):
    server = lab.server("n0")
    del server.settings["accounts"], server.settings["system_account"]
    await lab.start([server])

    reason, message = await problem(lab, url(server))

    assert (reason, "not in the system account" in message) == ("permission", True)


async def test_nkey(lab):
    server, key = lab.server("n0"), Key(nkeys.PREFIX_BYTE_USER)
    system_user(server, nkey=key.public)
    await lab.start([server])
    file = lab.folder / "seed"
    file.write_text("not a seed")
    assert "no valid user nkey seed" in (await problem(lab, url(server), nats={"nkey_file": file}))[1]

    file.write_text(key.seed + "\n")
    await assert_reads(lab.watch([url(server)], nats={"nkey_file": file}))


async def test_token_through_an_auth_callout(lab):
    """A callout is how a token can lead into the system account of a server with JetStream."""
    server, issuer = lab.server("n0"), Key(nkeys.PREFIX_BYTE_ACCOUNT)
    server.settings["accounts"]["AUTH"] = {"users": [{"user": "auth", "password": "auth"}]}
    server.settings["authorization"] = {
        "auth_callout": {"issuer": issuer.public, "account": "AUTH", "auth_users": ["auth"]}
    }
    await lab.start([server])

    async def authorise(message):
        request = claims_of(message.data)["nats"]
        user = request["user_nkey"]
        answer = {"error": "wrong token"}
        if request["connect_opts"].get("auth_token") == "s3cret-token":
            answer = {
                "jwt": issuer.issue(
                    user, "monitor", audience="SYS", type="user", subs=-1, data=-1, payload=-1
                )
            }
        await message.respond(
            issuer.issue(
                user, "answer", audience=request["server_id"]["id"], type="authorization_response", **answer
            ).encode()
        )

    callout = (await lab.client([server], "auth")).client
    await callout.subscribe("$SYS.REQ.USER.AUTH", cb=authorise)
    await callout.flush()
    (lab.folder / "token").write_text("s3cret-token\n")

    await assert_reads(lab.watch([url(server)], nats={"token_file": lab.folder / "token"}))
    await assert_reads(lab.watch([f"nats://s3cret-token@127.0.0.1:{server.client_port}"]))
    assert (await problem(lab, url(server), nats={"token": "other"}))[0] == "auth"


async def test_operator_mode_keeps_accounts_apart_by_id_and_rereads_creds(lab):
    operator, cluster = Operator(), lab.servers(3)
    accounts = [operator.account("same-label"), operator.account("same-label")]
    for server in cluster:
        operator.govern(server)
    await lab.start(cluster)
    for account in accounts:
        client = await lab.client_by_creds(cluster, write_creds(lab.folder / "user.creds", account))
        await client.add_stream("S")
    file = write_creds(lab.folder / "sys.creds", Operator().system)
    watchers = lab.watch([url(cluster[0])], nats={"creds_file": file}), lab.watch(cluster.urls)
    assert (await watchers[0].poll()).value("poll_errors_total", reason="auth") == 1

    least = documented_permissions()
    write_creds(file, operator.system, pub={"allow": least["publish"]}, sub={"allow": least["subscribe"]})
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

    for watcher in watchers:
        scrape = await watcher.until_healthy()
        assert set(scrape.by("account", "server_top_stream_bytes")) == {
            account.public for account in accounts
        }
    await client.step_down("S")
    await client.step_down("S")
    for watcher in watchers:
        await watcher.until(lambda scrape: scrape.elections["stream"] == 2)


@pytest.mark.parametrize("tls_first", [False, True])
async def test_mutual_tls_and_rotated_certificates(lab, tls_first):
    server, ca = lab.server("n0"), Authority(lab.folder)

    def secure(ca):
        server.settings["tls"] = {
            **ca.issue("server", "nats.test"),
            "ca_file": ca.file,
            "verify_and_map": True,
            "handshake_first": tls_first,
            "timeout": 30,
        }
        return {"ca_file": ca.file, "server_name": "nats.test", **ca.issue("client", "monitor@nats.test")}

    system_user(server, user="monitor@nats.test")
    tls = secure(ca)
    await lab.start([server])
    target = url(server, "tls")
    watcher = lab.watch([target], nats={"tls": tls, "tls_first": tls_first})
    await assert_reads(watcher)

    for left_out, cause in (
        (["ca_file"], "unknown CA"),
        (["server_name"], "nats.tls.server_name"),
        (["cert_file", "key_file"], "client certificate"),
    ):
        fewer = {key: value for key, value in tls.items() if key not in left_out}
        reason, message = await problem(lab, target, nats={"tls": fewer, "tls_first": tls_first})
        assert (reason, cause in message) == ("tls", True), message
    if tls_first:
        assert "tls_first" in (await problem(lab, target, nats={"tls": tls}, timeout=2))[1]

    server.stop()
    await watcher.until(lambda scrape: scrape.value("target_up") == 0)
    secure(Authority(lab.folder))
    await lab.start([server])
    await assert_reads(watcher)


async def test_a_reply_above_max_pending_arrives_because_of_gzip(lab):
    server = lab.server("n0")
    server.settings |= {"max_payload": 16_384, "max_pending": 32_768}
    await lab.start([server])
    shop = await lab.client([server])
    await shop.add_stream("S", replicas=1, storage="memory")
    for number in range(200):
        await shop.add_consumer("S", f"consumer{number}")
    assert len(json.dumps(await server.get("jsz?consumers=true"), separators=",:")) > 32_768

    assert (await lab.watch([server.client_url("sys")]).poll()).value(
        "server_replicas", kind="consumer"
    ) == 200


async def test_secrets_show_nowhere(lab):
    server = lab.server("n0")
    system_user(server, user="monitor", password="PLANTED-right")
    await lab.start([server])
    dead = lab.ports.take()
    (lab.folder / "creds").write_text("PLANTED-creds")
    targets = [
        f"nats://monitor:PLANTED-right@127.0.0.1:{server.client_port}",
        f"nats://monitor:PLANTED-wrong@localhost:{server.client_port}",
        f"tls://PLANTED-token@127.0.0.1:{dead}",
        f"nats://127.0.0.1:{server.monitor_port}",
        f"http://user:PLANTED/basic@127.0.0.1:{server.client_port}/varz?key=PLANTED-query",
        f"http://127.0.0.1:{server.monitor_port}/nowhere",
        f"https://127.0.0.1:{server.monitor_port}",
    ]
    env = {
        "NATS_BALANCE_HTTP_TOKEN": "PLANTED-bearer",
        "NATS_BALANCE_NATS_CREDS_FILE": str(lab.folder / "creds"),
        "NATS_BALANCE_LOG_LEVEL": "debug",
        "NATS_BALANCE_TIMEOUT": "3",
    }
    exporter = lab.daemon(*targets, "--interval", "0.2", env=env)
    await exporter.until(lambda scrape: scrape.value("server_up"))
    outputs = [(await exporter.get(path))[1] for path in ("/", "/metrics", "/api/report")] + [exporter.log]
    bad = lab.folder / "bad.yaml"
    commands = [
        ("check", *targets),
        ("check", "--json", *targets),
        ("check-config", *targets),
        ("snapshot", "-o", "/dev/stdout", *targets),
    ]
    commands += [
        ("check", target)
        for target in ("nats://u:PLANTED@host:port", "nats://u:PLANTED", "ftp://u:PLANTED@host")
    ]
    for command in commands:
        result = await run_cli(*command, env=env)
        outputs.append(result.out + result.err)
    for text in (
        'nats: {password: "PLANTED',
        "nats:\n  password: *PLANTED",
        "nats:\n  user: u\n  password:PLANTED: x",
        "nats:\n  password: [PLANTED]",
    ):
        bad.write_text(text)
        result = await run_cli("check-config", "--config", bad)
        assert result.code == 3
        outputs.append(result.err)

    assert all(outputs)
    assert [output for output in outputs if "planted" in output.lower()] == []
