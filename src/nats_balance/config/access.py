"""Credentials and certificates. Files are read at each use, so that rotation needs no restart."""

import base64
import ssl
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nats_balance.config import subjects
from nats_balance.config.fields import section, setting, several, specs
from nats_balance.config.targets import Target, parse_client_url, parse_client_urls
from nats_balance.config.values import ConfigError, Secret, path, switch, word


def read_secret(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").strip("\r\n")
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"cannot read {file}: it is not UTF-8 text") from None


def reveal(inline: Secret | None, file: Path | None = None) -> str | None:
    if inline:
        return inline.value
    return read_secret(file) if file else None


def _at_most_one(settings: object, *names: str) -> None:
    given = [name for name in names if getattr(settings, name)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} exclude each other")


@dataclass(frozen=True)
class ClientTls:
    ca_file: Path | None = setting("", path, "PEM file of the CAs to trust, in place of the system's.")
    cert_file: Path | None = setting("", path, "Client certificate, for mutual TLS.")
    key_file: Path | None = setting("", path, "Its key, unless cert_file holds it.")
    server_name: str | None = setting("", word, "Name to expect in the server's certificate.")
    insecure_skip_verify: bool = setting("false", switch, "Accept any certificate.")

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")

    @property
    def files(self) -> list[Path]:
        return [file for file in (self.ca_file, self.cert_file, self.key_file) if file]

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise ConfigError(f"cannot load the CA file {self.ca_file}: {error.strerror}") from None
        if self.cert_file:
            load_certificate(context, self.cert_file, self.key_file)
        if self.insecure_skip_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


def load_certificate(context: ssl.SSLContext, cert_file: Path, key_file: Path | None) -> None:
    try:
        # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        key = key_file or cert_file
        raise ConfigError(
            f"cannot load the certificate {cert_file} with the key {key}: {error.strerror}"
        ) from None


@dataclass(frozen=True)
class Login:
    user: str | None = setting("", word, "User name. Credentials in a target's URL win.")
    password: Secret | None = setting("", Secret, "Its password.")
    password_file: Path | None = setting("", path, "File that holds the password.")
    token: Secret | None = setting("", Secret, "Token, in place of a user; over HTTP, a bearer token.")
    token_file: Path | None = setting("", path, "File that holds the token.")
    tls: ClientTls = section(ClientTls, "Certificates.")

    def __post_init__(self) -> None:
        _at_most_one(self, "password", "password_file")
        _at_most_one(self, "user", "token", "token_file")

    def user_and_password(self, target: Target) -> tuple[str | None, str | None]:
        user = reveal(target.user) or self.user
        return user, reveal(target.password or self.password, self.password_file)

    def authorization(self, target: Target) -> str | None:
        """The value of that HTTP header."""
        user, password = self.user_and_password(target)
        if user:
            return "Basic " + base64.b64encode(f"{user}:{password or ''}".encode()).decode()
        token = (reveal(self.token, self.token_file) or "").strip()
        if not token.isprintable():
            raise ConfigError("the bearer token holds a line break or a control character")
        return f"Bearer {token}" if token else None


@dataclass(frozen=True)
class NatsLogin(Login):
    nkey_file: Path | None = setting("", path, "File that holds an nkey seed.")
    creds_file: Path | None = setting("", path, "Credentials file, for operator mode.")
    inbox_prefix: str = setting(
        "_INBOX", subjects.inbox_prefix, "Where replies arrive, for a user who may not subscribe to _INBOX.>."
    )
    tls_first: bool = setting("false", switch, "Start TLS before the greeting, for handshake_first servers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _at_most_one(self, "user", "token", "token_file", "nkey_file", "creds_file")


@dataclass(frozen=True)
class AccountLogin(NatsLogin):
    url: Target | None = setting("", parse_client_url, "Where to connect: nats:// or tls://.")
    fallback_urls: tuple[Target, ...] = several(
        "", parse_client_urls, "Tried in turn if url does not answer."
    )
    context: str | None = setting(
        "", word, "A context of the nats CLI, in place of the URL and the credentials."
    )
    api_prefix: str | None = setting(
        "", subjects.api_prefix, "Where the user has imported this account's $JS.API, such as JS.SHOP.API."
    )

    @property
    def urls(self) -> tuple[Target, ...]:
        return (self.url, *self.fallback_urls) if self.url else ()

    @property
    def credentials(self) -> NatsLogin:
        return NatsLogin(**{name: getattr(self, name) for name in specs(NatsLogin)})

    def with_credentials(self, login: NatsLogin) -> Self:
        return replace(self, **{name: getattr(login, name) for name in specs(NatsLogin)})

    def api(self, domain: str) -> str:
        """The start of the subjects of the account's JetStream API."""
        return self.api_prefix or (f"$JS.{domain}.API" if domain else "$JS.API")
