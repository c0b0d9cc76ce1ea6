"""Completes each account's login, from `--account`, a context, or the system account's login."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nats_balance.config import contexts
from nats_balance.config.access import AccountLogin, NatsLogin
from nats_balance.config.schema import Config
from nats_balance.config.targets import parse_client_url
from nats_balance.config.values import ConfigError

_CONTEXT = "context:"


def with_accounts(config: Config, flags: Sequence[str], environment: Mapping[str, str]) -> Config:
    """A flag with a URL keeps the rest of what the config says about that account."""
    logins = dict(config.accounts)
    for flag in flags:
        account, _, where = flag.partition("=")
        try:
            if not account or not where.removeprefix(_CONTEXT) or "://" in account:
                raise ValueError("expected ID=URL or ID=context:NAME")
            logins[account] = _with_flag(logins.get(account, AccountLogin()), where)
        except ValueError as error:
            raise ConfigError(f"--account: {error}") from None
    complete = {account: _completed(account, login, config, environment) for account, login in logins.items()}
    return replace(config, accounts=complete)


def require_urls(logins: Mapping[str, AccountLogin]) -> None:
    for account, login in logins.items():
        if not login.url:
            cause = ", and no target is a nats:// URL" if login.api_prefix else ""
            raise ConfigError(f"accounts.{account}: url is missing{cause}")


def system_logins(config: Config, system_account: str) -> list[AccountLogin]:
    """Return the ways into the system account: its own entry, and then the nats:// targets."""
    urls = [url for url in config.targets if url.is_system_account]
    targets = [AccountLogin(url=url).with_credentials(config.nats) for url in urls]
    if config.context:
        # Its URLs are ways into one cluster, and any of them may be down.
        targets = [replace(targets[0], fallback_urls=tuple(urls[1:]))]
    own = config.accounts.get(system_account)
    return [own, *targets] if own and own.url else targets


def _with_flag(login: AccountLogin, where: str) -> AccountLogin:
    if where.startswith(_CONTEXT) and "@" not in where:
        return AccountLogin(context=where.removeprefix(_CONTEXT), api_prefix=login.api_prefix)
    return replace(login, url=parse_client_url(where), fallback_urls=(), context=None)


def _completed(
    account: str, login: AccountLogin, config: Config, environment: Mapping[str, str]
) -> AccountLogin:
    if login.context:
        if login != AccountLogin(context=login.context, api_prefix=login.api_prefix):
            raise ConfigError(f"accounts.{account}: context takes the place of url and of the credentials")
        saved = contexts.account_login(login.context, environment)
        return replace(saved, api_prefix=login.api_prefix or saved.api_prefix)
    if not login.api_prefix:
        return login
    if login.credentials == NatsLogin() and not (login.url and login.url.user):
        login = login.with_credentials(config.nats)
    system = [target for target in config.targets if target.is_system_account]
    if login.url or not system:
        return login
    return replace(login, url=system[0], fallback_urls=tuple(system[1:]))
