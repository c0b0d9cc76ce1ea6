"""The top-level settings and their defaults."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from nats_balance.config.access import AccountLogin, Login, NatsLogin
from nats_balance.config.checks import Checks
from nats_balance.config.fields import named, section, setting, several
from nats_balance.config.guard import Guard
from nats_balance.config.targets import Target, parse_targets
from nats_balance.config.values import (
    Address,
    address,
    byte_size,
    duration,
    one_of,
    path,
    stream_names,
    switch,
    whole,
    word,
    words,
)
from nats_balance.config.verify import Verify

FORMAT_VERSION = 1
LOG_LEVELS = ("debug", "info", "warning", "error")
LOG_FORMATS = ("auto", "json", "console")


def matches_stream(patterns: tuple[str, ...], account: str, stream: str) -> bool:
    return any(
        fnmatchcase(f"{account}/{stream}" if "/" in pattern else stream, pattern) for pattern in patterns
    )


@dataclass(frozen=True)
class Filters:
    include_accounts: tuple[str, ...] = several("", words, "Only these account ids; * and ? match.")
    exclude_accounts: tuple[str, ...] = several("", words, "Never these account ids.")
    include_streams: tuple[str, ...] = several(
        "", words, "Only these streams: STREAM or ACCOUNT/STREAM patterns."
    )
    exclude_streams: tuple[str, ...] = several("", words, "Never these streams.")

    @property
    def active(self) -> bool:
        return self != Filters()

    def may_admit_more_than(self, other: "Filters") -> bool:
        def excludes_less(own: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
            return not set(own) >= set(theirs)

        def includes_more(own: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
            return bool(theirs) and not (own and set(own) <= set(theirs))

        return (
            excludes_less(self.exclude_accounts, other.exclude_accounts)
            or excludes_less(self.exclude_streams, other.exclude_streams)
            or includes_more(self.include_accounts, other.include_accounts)
            or includes_more(self.include_streams, other.include_streams)
        )

    def admits_account(self, account: str) -> bool:
        if self.include_accounts and not any(fnmatchcase(account, name) for name in self.include_accounts):
            return False
        return not any(fnmatchcase(account, name) for name in self.exclude_accounts)

    def admits(self, account: str, stream: str) -> bool:
        return (
            self.admits_account(account)
            and (not self.include_streams or matches_stream(self.include_streams, account, stream))
            and not matches_stream(self.exclude_streams, account, stream)
        )


@dataclass(frozen=True)
class Limits:
    requests_in_flight: int = setting(
        "8", whole(1, 1000), "Servers that a poll reads at once, apart from any that hang."
    )
    term_accounts_per_poll: int = setting(
        "10", whole(1), "Accounts whose terms one poll reads; more if a round would pass 2 minutes."
    )
    reply_bytes: int = setting("512MiB", byte_size(1024), "Largest reply, also after gzip.")
    targets: int = setting("1000", whole(1), "Most targets, and most servers behind one target.")
    groups: int = setting("1000000", whole(1), "Most streams and consumers on one server.")
    state_age: float = setting("14d", duration(60, 3650 * 86400), "How long the state file keeps an event.")
    state_bytes: int = setting("256MiB", byte_size(2**20), "Largest size of the state file.")


def _format_version(text: str) -> int:
    version = whole(1)(text)
    if version > FORMAT_VERSION:
        raise ValueError(f"format {version} is newer than this release reads; upgrade nats-balance")
    return version


@dataclass(frozen=True)
class Config:
    version: int = setting(str(FORMAT_VERSION), _format_version, "Format of this file.")
    targets: tuple[Target, ...] = several(
        "http://127.0.0.1:8222", parse_targets, "Where to read the servers."
    )
    context: str | None = setting(
        "",
        word,
        "A context of the nats CLI for the system account, in place of targets and nats. "
        "`current` is the one that the CLI would use.",
    )
    discover: bool = setting(
        "false", switch, "Find the other servers from a monitoring URL; they must share its port."
    )
    listen: Address = setting(":7778", address, "Where to serve. Without a host, on every interface.")
    web_config_file: Path | None = setting(
        "", path, "TLS and basic auth for that port, in the exporter-toolkit format."
    )
    state_dir: Path | None = setting(
        "", path, "A folder in which to remember across restarts. Without one, nothing is written."
    )
    interval: float = setting("15s", duration(0.1, 3600), "Time between polls.")
    timeout: float = setting("10s", duration(0.1, 3600), "How long one server may take to answer.")
    confirm_after: float = setting(
        "5s", duration(1, 3600), "How long a difference between servers must last to count."
    )
    quiet_polls: str = setting(
        "auto",
        one_of("auto", "always", "never"),
        "Whether `serve` may leave the consumers out of three polls in four while the cluster is calm: "
        "always, never, or auto for 1,000 consumers and more.",
    )
    log_level: str = setting("info", one_of(*LOG_LEVELS, warn="warning"), "debug, info, warning or error.")
    log_format: str = setting(
        "auto",
        one_of(*LOG_FORMATS, text="console"),
        "json, console, or auto: console at a terminal.",
    )
    http: Login = section(Login, "Access to monitoring ports, or to a proxy in front of them.")
    nats: NatsLogin = section(NatsLogin, "Access to the system account, for nats:// and tls:// targets.")
    exporter: Login = section(Login, "Access to a running exporter, for commands with --exporter.")
    filters: Filters = section(
        Filters, "Streams to leave out, with their consumers. A server's storage still counts them."
    )
    zones: dict[str, str] = named(word, "Zone by server name. It wins over the server's tags.")
    maintenance: tuple[str, ...] = several(
        "",
        words,
        "Servers that are being worked on. Balance is judged without them, no plan gives them a leader or a "
        "stream, and the elections that they lose raise no warning.",
    )
    accept: tuple[str, ...] = several(
        "",
        stream_names,
        "Streams that block no restart and no plan, with their consumers, each as ACCOUNT/STREAM.",
    )
    full_healthz: str = setting(
        "once",
        one_of("once", "always", "never"),
        "How often a server before NATS 2.11.5 is asked about all its assets: once, always or never.",
    )
    forget_after: float = setting(
        "1d",
        duration(1, 365 * 86400),
        "How long a whole domain may be silent, while another answers, before it counts as retired.",
    )
    accounts: dict[str, AccountLogin] = named(
        AccountLogin,
        "By account id: url and the keys of the nats section, or context; also fallback_urls and api_prefix. "
        "For apply, roll, verify and repair, and to compare what is assigned with what runs.",
    )
    verify: Verify = section(Verify, "Reading and comparing the messages of each copy.")
    guard: Guard = section(Guard, "For `nats-balance guard`, the Kubernetes webhook.")
    limits: Limits = section(Limits, "Bounds on the load we cause and the input we accept.")
    checks: Checks = section(Checks, "Thresholds.")

    def __post_init__(self) -> None:
        if not self.targets:
            raise ValueError("targets is empty: name at least one server")
        if len(self.targets) > self.limits.targets:
            raise ValueError(
                f"{len(self.targets)} targets are more than limits.targets ({self.limits.targets})"
            )
