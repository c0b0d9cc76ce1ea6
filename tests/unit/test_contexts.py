"""Contexts of the nats CLI, and which of a context and targets wins."""

from pathlib import Path

import pytest

from bench.fleet import Fleet
from nats_balance.config.document import Node
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.values import ConfigError, Secret
from tests.support.contexts import save_context
from tests.support.exporter import run_cli, run_here


@pytest.fixture
def load(tmp_path):
    save_context(tmp_path, "prod", url="nats://p1:4222, p2,tls://p3:1", user="sys", password=" a$b ")
    save_context(tmp_path, "dev", url="dev", creds="~/$KEYS/${WHO}.creds", tls_first=True, inbox_prefix="_I")

    def load(file="", accounts=(), env=None, **flags):
        (tmp_path / "config.yaml").write_text(file)
        nodes = {key: Node(value, key) for key, value in flags.items()}
        environment = {"XDG_CONFIG_HOME": str(tmp_path), "KEYS": "keys", "WHO": "me"} | (env or {})
        return ConfigInputs(tmp_path / "config.yaml", environment, nodes, accounts).load()

    return load


def hosts(config):
    return [target.host for target in config.targets]


def test_a_context_gives_the_targets_and_the_login(load):
    prod = load(context="prod")
    assert [target.label for target in prod.targets] == ["nats://p1:4222", "nats://p2", "tls://p3:1"]
    assert (prod.nats.user, prod.nats.password) == ("sys", Secret(" a$b "))
    dev = load("context: dev").nats
    assert (dev.creds_file, dev.tls_first, dev.inbox_prefix) == (Path.home() / "keys/me.creds", True, "_I")


def test_the_clis_variables_and_its_selection_change_nothing_unless_asked_for(load, tmp_path):
    (tmp_path / "nats" / "context.txt").write_text("prod")
    env = {"NATS_CONTEXT": "dev", "NATS_URL": "nats://other", "NATS_CREDS": "/other.creds"}
    assert load(env=env) == load()
    assert hosts(load()) == ["127.0.0.1"]

    assert hosts(load(context="current")) == ["p1", "p2", "p3"]
    assert hosts(load(context="current", env={"NATS_CONTEXT": "dev"})) == ["dev"]
    asked = load(env=env | {"NATS_BALANCE_CONTEXT": "current"})
    assert (hosts(asked), asked.nats.creds_file, asked.nats.tls_first) == (
        ["other"],
        Path("/other.creds"),
        True,
    )
    assert load(accounts=["A=context:prod"], env=env).accounts["A"].url.host == "p1"


def test_the_variables_alone_are_enough_and_nothing_at_all_is_refused(load):
    alone = load(context="current", env={"NATS_URL": "h", "NATS_USER": "a-token"})
    assert (hosts(alone), alone.nats.user, alone.nats.token) == (["h"], None, Secret("a-token"))
    with pytest.raises(ConfigError, match="no context is selected"):
        load(context="current")


def test_the_later_of_targets_and_a_context_wins_and_no_login_crosses_over(load):
    own = "targets: nats://mine\nnats: {user: me, password: mine}"
    assert load(own, context="dev").nats.user is None
    assert hosts(load(own, context="dev")) == ["dev"]
    typed = load("context: prod", targets="nats://elsewhere")
    assert (hosts(typed), typed.nats.user) == (["elsewhere"], None)
    for both in ({"file": "targets: a\ncontext: prod"}, {"targets": "a", "context": "prod"}):
        with pytest.raises(ConfigError, match="either targets or a context"):
            load(**both)


def test_a_file_and_references_to_secrets(load, tmp_path):
    (tmp_path / "secret").write_text("from a file\n")
    file = save_context(tmp_path / "elsewhere", "x", user="u", password=f"file://{tmp_path}/secret")
    assert load(context=str(file)).nats.password == Secret("from a file")
    save_context(tmp_path, "env", token="env://WHO")
    assert (load(context="env").nats.token, hosts(load(context="env"))) == (Secret("me"), ["127.0.0.1"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"socks_proxy": "socks5://u:hunter2@proxy"}, "cannot use its socks_proxy"),
        ({"nsc": "nsc://op/acc/user"}, "cannot use its nsc"),
        ({"user_jwt": "ey", "user_seed": "hunter2"}, "cannot use its user_jwt"),
        ({"creds": "data:;base64,hunter2"}, "from data:"),
        ({"user": "u", "password": "op://vault/hunter2"}, "from op://"),
        ({"token": "env://UNSET"}, "UNSET is not set"),
        ({"token": "hunter2", "creds": "c"}, "exclude each other"),
        ({"url": "wss://u:hunter2@host"}, "wss://"),
        ({"tls_first": "hunter2"}, r"not a context.*tls_first"),
    ],
)
def test_what_cannot_be_used_is_named_without_its_secret(load, tmp_path, fields, cause):
    save_context(tmp_path, "odd", **fields)
    with pytest.raises(ConfigError, match=cause) as raised:
        load(context="odd")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["prud", "../context/prod", "x" * 5000])
def test_an_unknown_context_lists_the_known_ones(load, name):
    with pytest.raises(ConfigError, match="it holds dev and prod"):
        load(context=name)


def test_an_account_with_only_a_prefix_borrows_the_system_login(load):
    file = "accounts:\n  A: {api_prefix: JS.A.API.>}\n  B: {url: b}\n  C: {api_prefix: C, url: 'c:c@c'}"
    accounts = load(file, context="prod").accounts
    assert [url.host for url in accounts["A"].urls] == ["p1", "p2", "p3"]
    assert [login.user for login in accounts.values()] == ["sys", None, None]
    assert [login.api("hub") for login in accounts.values()] == ["JS.A.API", "$JS.hub.API", "C"]


async def test_a_variable_that_redirects_a_named_context_is_pointed_out(tmp_path):
    save_context(tmp_path, "prod", url="prod", user="u", password="hunter2")
    env = {"XDG_CONFIG_HOME": str(tmp_path), "NATS_URL": "nats://dev"}
    result = await run_here("check-config", "--context", "prod", "--web.listen-address", ":9", env=env)
    assert result.code == 0
    assert "overridden by NATS_URL" in result.err
    assert {"targets: nats://dev:4222", "listen: :9"} <= set(result.out.splitlines())
    assert "hunter2" not in result.out


@pytest.mark.parametrize("variable", ["NATS_JWT", "NATS_SEED", "NATS_SOCKS_PROXY"])
async def test_a_variable_of_the_nats_cli_that_is_not_obeyed_is_pointed_out(tmp_path, variable):
    save_context(tmp_path, "prod", url="prod")
    env = {"XDG_CONFIG_HOME": str(tmp_path), variable: "hunter2"}
    result = await run_here("check-config", "--context", "prod", env=env)
    assert (result.code, f"ignores {variable}" in result.err, "hunter2" in result.err) == (0, True, False)
    assert (await run_here("check-config", env=env)).err == ""


async def test_a_config_from_a_pipe_still_counts_beside_an_account_flag(simulate):
    simulation = await simulate(Fleet.of(3))
    config = f"targets: [{', '.join(simulation.urls.values())}]"
    account = "APP=nats://127.0.0.1:1"
    result = await run_cli("check", "--json", "--config", "/dev/stdin", "--account", account, stdin=config)
    assert [server["name"] for server in result.json["servers"]] == list(simulation.urls)
