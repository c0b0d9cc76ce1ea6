import codecs
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nats_balance.config.document import Node
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config
from nats_balance.config.targets import parse_target
from nats_balance.config.values import Address, ConfigError, Secret
from tests.support.exporter import run_here
from tests.support.mutation import mutate
from tests.support.programs import ROOT

SAMPLE = ROOT / "tests" / "samples" / "config-1.yaml"
CLEAN = SAMPLE.read_text()


@pytest.fixture
def load(tmp_path):
    def load(content, **environment):
        file = tmp_path / "config.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ConfigInputs(file, environment).load()

    return load


def test_the_first_format_opens_whole(load):
    config = load(CLEAN)
    assert [(t.scheme, t.host, t.port) for t in config.targets] == [
        ("http", "nats-0", 8222),
        ("http", "nats-1", 8222),
    ]
    assert (config.listen, config.interval, config.timeout) == (Address("127.0.0.1", 9000), 90, 5)
    assert (config.checks.storage_skew.min_bytes, config.checks.storage_pressure.warning) == (2**31, 0.8)
    assert (config.checks.meta_size_even.enabled, config.checks.meta_size_decreased.expected_peers) == (
        False,
        10,
    )
    assert (config.filters.exclude_streams, config.zones) == (
        ("KV_*", "OBJ_*"),
        {"nats-0": "no", "nats-1": "010"},
    )
    assert (config.nats.user, config.nats.password) == ("monitor", Secret("1:30"))
    assert config.accounts["SHOP"].url.port == 4222


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", " \t\n"),
        "---\n" + CLEAN + "http:\nlimits: {}\nlog_level:\n",
        CLEAN.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
        CLEAN.replace("90s", "90"),
        CLEAN.replace("90s", '"90"'),
        CLEAN.replace("90s", "1m30s"),
        CLEAN.replace("90s", "1.5 min"),
        CLEAN.replace("2GiB", "2 gib"),
        CLEAN.replace("2GiB", "2048Mi"),
        CLEAN.replace("2GiB", "2.147483648e+09"),
        CLEAN.replace("0.8", "80%"),
        CLEAN.replace("0.8", "'80 %'"),
        CLEAN.replace("false", "Off"),
        CLEAN.replace("peers: 10", "peers: 010"),
        CLEAN.replace('["KV_*", "OBJ_*"]', "KV_*, OBJ_*"),
        CLEAN.replace("\n  - http://nats-0:8222\n  - ", " http://nats-0:8222, "),
    ],
    ids=range(21),
)
def test_as_people_type_it(load, saved):
    assert saved != CLEAN
    assert load(saved) == load(CLEAN)


def test_an_empty_file_one_string_and_decimal_sizes(load):
    assert load("") == load("# nothing\n") == load("checks:\n  replica_lag:\n") == Config()
    assert load("targets: nats-0").targets == (parse_target("nats-0"),)
    assert load("checks: {storage_skew: {min_bytes: 1 GB}}").checks.storage_skew.min_bytes == 10**9


@pytest.mark.parametrize(
    ("text", "meaning", "label"),
    [
        ("nats-0", ("http", "nats-0", 8222, ""), "nats-0"),
        ("HTTP://NATS-0:8222//", ("http", "nats-0", 8222, ""), "HTTP://NATS-0:8222//"),
        ("https://proxy/nats/jsz?x=1", ("https", "proxy", 443, "/nats"), "https://proxy/nats/jsz"),
        ("[::1]:9000", ("http", "::1", 9000, ""), "[::1]:9000"),
        ("dns+https://nats-headless", ("dns+https", "nats-headless", 8222, ""), "dns+https://nats-headless"),
        ("nats://user:p@ss/w@host", ("nats", "host", 4222, ""), "nats://host"),
    ],
)
def test_targets(text, meaning, label):
    target = parse_target(text)
    assert ((target.scheme, target.host, target.port, target.base_path), target.label) == (meaning, label)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timeout: 1\nintervall: 5", "line 2: unknown key 'intervall'; did you mean 'interval'?"),
        (
            "checks:\n  storage-skew: {}",
            "line 2: checks: unknown key 'storage-skew'; did you mean 'storage_skew'?",
        ),
        ("expected_peers: 5", "did you mean 'checks.meta_size_decreased.expected_peers'?"),
        ("interval: 5\ninterval: 6", "line 2: the key 'interval' is repeated"),
        ("checks:\n\treplica_lag: {}", "line 2: a tab"),
        ("interval: 0", "line 1: interval: 0 is out of range"),
        ("interval: 1:30", "is not a duration"),
        ("interval: .nan", "is not a duration"),
        ("interval: [1]", "expected a single value"),
        ("checks: yes", "expected `key: value` lines"),
        (
            "checks: {storage_pressure: {warning: 90}}",
            "checks.storage_pressure.warning: 90 is out of range: write 90% or 0.9",
        ),
        ("checks: {storage_pressure: {warning: 99%}}", "warning (99%) is above critical (95%)"),
        ("checks:\n  storage_skew:\n    info: 1,5", "use a point for decimals"),
        ("targets: []", "targets is empty"),
        ("targets: ws://host", "the scheme ws://"),
        ("targets: [a, b]\nlimits: {targets: 1}", "more than limits.targets"),
        ("listen: localhost", "is not HOST:PORT"),
        ("nats: {password: a, password_file: b}", "password and password_file exclude each other"),
        ("nats: {password: '${NOT_SET}'}", "the environment variable NOT_SET is not set"),
        ("version: 2", "newer than this release reads"),
        ("a: 1\n---\nb: 2", "line 2: not valid YAML"),
        ("zones: &loop {a: *loop}", "aliases that expand without end"),
        ("targets: u:pw0@h0:8222,u:pw1@h1:8222", "must each start with a scheme"),
        ("targets: u:pw0@h0 u:pw1@h1", "must each start with a scheme"),
        ("targets: h0:8222,u:pw1@h1:8222", "must each start with a scheme"),
        ("targets: nats://token0@h0,token1@h1", "must each start with a scheme"),
        ("targets: nats://h1:4222,h2:4222", "write nats://h2:4222 or http://h2:4222"),
        ("targets: https://h1:8222, h2:8222", "write https://h2:8222 or"),
        ("nats: {inbox_prefix: 'a b'}", "an inbox prefix is a subject"),
        (f"zones: {{a: &x '{'name,' * 25_000}'}}\ntargets: [{'*x,' * 2000}]", "aliases that expand"),
        (f"maintenance: &x [{'name,' * 25_000}]\ntargets: [{'*x,' * 2000}]", "aliases that expand"),
        ("[" * 10_000, "nested deeper"),
        ("#" * 2**20 + "\n", "larger than the limit"),
        (b"zones: {a: caf\xe9}", "line 1: not UTF-8"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_a_mistake_is_named_with_its_file_and_place(load, text, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert "config.yaml" in str(raised.value)
    assert message in str(raised.value)


def test_lists_of_targets_that_leave_no_doubt_are_separate(load):
    def read(text):
        return [
            (t.scheme, t.host, t.password and t.password.value) for t in load(f"targets: '{text}'").targets
        ]

    assert read("http://u:pw0@h0:8222,http://u:pw1@h1:8222") == [("http", "h0", "pw0"), ("http", "h1", "pw1")]
    assert read("nats://u:p@ss,word@h0:4222,h1:8222") == [("nats", "h0", "p@ss,word"), ("http", "h1", None)]


@pytest.mark.parametrize(
    "url", ["nats://user:PLANTED@host:4222", "user:PLANTED@host:8222", "tls://PLANTED@host"]
)
@pytest.mark.parametrize(
    "arguments",
    [
        "{}",
        "demo {}",
        "check --config {}",
        "check --from {}",
        "check --timeout {}",
        "check --log-level {}",
        "serve --listen {}",
        "can-restart --server n0 --wait {}",
        "apply --pace {}",
        "check --json={}",
    ],
)
async def test_a_url_in_the_wrong_place_is_masked(arguments, url):
    result = await run_here(*arguments.format(url).split())
    assert (result.code, "planted" in (result.out + result.err).lower()) == (3, False)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(
        "interval: 1\ntimeout: 1\nlog_level: debug\nnats: {user: u, "
        "password: '${PW}$${x}', tls: {ca_file: ca.pem}}"
    )
    environment = {
        "NATS_BALANCE_CONFIG": str(file),
        "PW": "p",
        "NATS_BALANCE_INTERVAL": "2",
        "NATS_BALANCE_TIMEOUT": "2",
        "NATS_BALANCE_NATS_TLS_SERVER_NAME": "n",
    }

    config = ConfigInputs(None, environment, {"interval": Node("3", "--interval")}).load()

    assert (config.interval, config.timeout, config.log_level) == (3, 2, "debug")
    assert (config.nats.password, config.nats.tls.ca_file, config.nats.tls.server_name) == (
        Secret("p${x}"),
        tmp_path / "ca.pem",
        "n",
    )


def test_kubernetes_service_variables_are_harmless_and_typos_are_pointed_out():
    inputs = ConfigInputs(
        None,
        {
            "NATS_BALANCE_PORT": "tcp://10.0.0.1:7778",
            "NATS_BALANCE_SERVICE_HOST": "x",
            "NATS_BALANCE_TARGET": "y",
        },
    )
    assert inputs.load() == Config()
    assert inputs.misspelt_variables() == {"NATS_BALANCE_TARGET": "NATS_BALANCE_TARGETS"}


@pytest.mark.slow
@settings(max_examples=300)
@given(chance=st.randoms(use_true_random=True), noise=st.binary(max_size=3))
def test_a_damaged_config_loads_or_is_refused(tmp_path_factory, chance, noise):
    document = yaml.safe_load(CLEAN)
    mutate(document, chance, times=3)
    data = (yaml.safe_dump(document) if chance.random() < 0.7 else json.dumps(document)).encode()
    cut = chance.randrange(len(data))
    file = tmp_path_factory.getbasetemp() / "damaged.yaml"
    file.write_bytes(data[:cut] + noise + data[cut:] if chance.random() < 0.5 else data)
    try:
        outcome = ConfigInputs(file).load()
    except ConfigError as error:
        outcome = str(error)
    assert file.name in outcome if isinstance(outcome, str) else 0.1 <= outcome.interval <= 3600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "--no-such-flag"], "No such option"),
        (["chek"], "No such command"),
        (["can-restart"], "--server"),
        (["check", "--timeout", "soon"], "--timeout: timeout: 'soon' is not a duration"),
        (["serve", "--config", "absent.yaml"], "absent.yaml: No such file"),
        (["check-config", "--web.config.file", "absent.yaml"], "absent.yaml: No such file"),
        (["demo", "--nats-server", "absent"], "cannot find absent"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
async def test_bad_usage_exits_3(arguments, message):
    result = await run_here(*arguments)
    assert (result.code, result.out) == (3, "")
    assert message in result.err


async def test_check_config_shows_what_it_understood_and_checks_named_files():
    result = await run_here("check-config", "--config", SAMPLE)
    assert result.code == 0
    assert {"interval: 90", "nats.password: (hidden)", "accounts.SHOP.url: nats://(hidden)@nats:4222"} <= set(
        result.out.splitlines()
    )
    result = await run_here("check-config", env={"NATS_BALANCE_HTTP_TLS_CA_FILE": "absent.pem"})
    assert (result.code, "absent.pem" in result.err) == (3, True)
