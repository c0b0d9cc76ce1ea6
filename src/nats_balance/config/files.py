"""Checks, ahead of their use, the files that a config names."""

from nats_balance.config.access import NatsLogin, read_secret
from nats_balance.config.schema import Config
from nats_balance.config.web import load_web_config


def check_files(config: Config) -> None:
    """Raises ConfigError.

    The accounts' files are left to `apply`, which may run where they alone are mounted.
    """
    for login in (config.http, config.nats):
        secrets = [login.password_file, login.token_file]
        if isinstance(login, NatsLogin):
            secrets += [login.nkey_file, login.creds_file]
        for file in filter(None, secrets):
            read_secret(file)
        if login.tls.files:
            login.tls.context()
    load_web_config(config.web_config_file).tls_server_config.context()
