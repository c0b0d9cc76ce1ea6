"""Reads a context of the `nats` CLI into a login."""

import os.path
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nats_balance.common.text import listing
from nats_balance.config.access import AccountLogin, ClientTls, read_secret
from nats_balance.config.subjects import api_prefix, inbox_prefix
from nats_balance.config.targets import Target, parse_client_url
from nats_balance.config.values import ConfigError, Secret, path

CURRENT = "current"
"""It stands for what the CLI would use, unless a context has that name."""
_DEFAULT_URL = "nats://127.0.0.1:4222"
_FIELDS_BY_VARIABLE = {
    "NATS_URL": "url",
    "NATS_CREDS": "creds",
    "NATS_NKEY": "nkey",
    "NATS_USER": "user",
    "NATS_PASSWORD": "password",
    "NATS_TOKEN": "token",
    "NATS_CA": "ca",
    "NATS_CERT": "cert",
    "NATS_KEY": "key",
}
_UNSUPPORTED_VARIABLES = ("NATS_JWT", "NATS_SEED", "NATS_SOCKS_PROXY")
_UNSUPPORTED_FIELDS = ("socks_proxy", "nsc", "windows_cert_store")
_UNSUPPORTED_SOURCES = ("op://", "nsc://", "data:", "env://")


class _Context(msgspec.Struct):
    url: str = ""
    user: str = ""
    password: str = ""
    token: str = ""
    creds: str = ""
    nkey: str = ""
    user_jwt: str = ""
    ca: str = ""
    cert: str = ""
    key: str = ""
    tls_first: bool = False
    inbox_prefix: str = ""
    jetstream_domain: str = ""
    jetstream_api_prefix: str = ""
    socks_proxy: str = ""
    nsc: str = ""
    windows_cert_store: str = ""


def overriding_variables(environment: Mapping[str, str]) -> list[str]:
    return [name for name in _FIELDS_BY_VARIABLE if environment.get(name)]


def ignored_variables(environment: Mapping[str, str]) -> list[str]:
    """Those that the CLI would obey, and we cannot."""
    return [name for name in _UNSUPPORTED_VARIABLES if environment.get(name)]


def system_login(name: str, environment: Mapping[str, str]) -> AccountLogin:
    """As in the CLI, its variables beat what the context holds."""
    overrides = {_FIELDS_BY_VARIABLE[name]: environment[name] for name in overriding_variables(environment)}
    if "user" in overrides and "password" not in overrides:
        overrides["token"] = overrides.pop("user")
    if name == CURRENT and not _file_of(name, environment).exists():
        name = environment.get("NATS_CONTEXT") or _selected(environment)
        if not name and not overrides:
            raise ConfigError(
                "no context is selected, and neither NATS_CONTEXT nor NATS_URL is set; name a context"
            )
    context = _read(name, environment) if name else _Context()
    return _login(name or CURRENT, replace(context, **overrides), environment)


def account_login(name: str, environment: Mapping[str, str]) -> AccountLogin:
    """Without the CLI's variables, which would give every account the same login."""
    return _login(name, _read(name, environment), environment)


def _folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "nats"  # noqa: PTH111


def _selected(environment: Mapping[str, str]) -> str:
    file = _folder(environment) / "context.txt"
    return read_secret(file).strip() if file.exists() else ""


def _file_of(name: str, environment: Mapping[str, str]) -> Path:
    return _folder(environment) / "context" / f"{name}.json"


def _read(name: str, environment: Mapping[str, str]) -> _Context:
    is_path = name.endswith(".json") and (os.path.isfile(name) or "/" in name)  # noqa: PTH113
    file = Path(name) if is_path else _file_of(name, environment)
    if not is_path:
        known = sorted(saved.stem for saved in (_folder(environment) / "context").glob("*.json"))
        if name not in known:
            others = f"it holds {listing(known, 10)}" if known else "`nats context add` makes one"
            raise ConfigError(f"there is no context {name!r} in {_folder(environment) / 'context'}; {others}")
    try:
        return msgspec.json.decode(read_secret(file), type=_Context)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{file} is not a context of the nats CLI: {error}") from None


def _login(name: str, context: _Context, environment: Mapping[str, str]) -> AccountLogin:
    try:
        _require_support(context)
        first, *others = _urls(context.url)
        # The CLI takes the first of user, creds and nkey that is set.
        creds = "" if context.user else context.creds
        nkey = "" if context.user or creds else context.nkey
        has_certificate = context.cert and context.key
        prefix = "" if context.jetstream_domain else context.jetstream_api_prefix
        return AccountLogin(
            context=name,
            url=first,
            fallback_urls=tuple(others),
            user=context.user or None,
            password=_secret(context.password, environment) if context.user else None,
            token=_secret(context.token, environment) if context.token else None,
            creds_file=_file(creds, environment),
            nkey_file=_file(nkey, environment),
            tls=ClientTls(
                ca_file=_file(context.ca, environment),
                cert_file=_file(context.cert, environment) if has_certificate else None,
                key_file=_file(context.key, environment) if has_certificate else None,
            ),
            tls_first=context.tls_first,
            inbox_prefix=inbox_prefix(context.inbox_prefix or "_INBOX"),
            api_prefix=api_prefix(prefix) if prefix else None,
        )
    except ValueError as error:
        raise ConfigError(f"context {name}: {error}") from None


def _require_support(context: _Context) -> None:
    unsupported = [field for field in _UNSUPPORTED_FIELDS if getattr(context, field)]
    if context.user_jwt and not (context.user or context.creds or context.nkey):
        unsupported.append("user_jwt")
    if unsupported:
        raise ValueError(
            f"nats-balance cannot use its {listing(unsupported)}; give it a URL that can be reached "
            "directly, and a password, a token, or files for creds, nkey and certificates"
        )


def _urls(text: str) -> list[Target]:
    return [parse_client_url(url.strip()) for url in text.split(",") if url.strip()] or _urls(_DEFAULT_URL)


def _secret(text: str, environment: Mapping[str, str]) -> Secret:
    if text.startswith("env://"):
        variable = text.removeprefix("env://")
        if not environment.get(variable):
            raise ValueError(f"the environment variable {variable} is not set")
        return Secret(environment[variable])
    if text.startswith("file://") and (file := _file(text, environment)):
        return Secret(read_secret(file))
    _require_a_known_source(text)
    return Secret(text)


def _file(text: str, environment: Mapping[str, str]) -> Path | None:
    _require_a_known_source(text)
    filled = re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda name: environment.get(name[1] or name[2], ""), text)
    return path(filled.removeprefix("file://")) if text else None


def _require_a_known_source(text: str) -> None:
    for source in _UNSUPPORTED_SOURCES:
        if text.startswith(source):
            raise ValueError(f"nats-balance cannot read credentials from {source} here; save them to a file")
