"""The web config file, in the format of Prometheus's exporter-toolkit."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from nats_balance.config.access import load_certificate
from nats_balance.config.binding import Binder
from nats_balance.config.document import read_document
from nats_balance.config.fields import named, section, setting, several
from nats_balance.config.values import ConfigError, Secret, one_of, path, switch, words

_VERSIONS = {"tls12": ssl.TLSVersion.TLSv1_2, "tls13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "noclientcert": ssl.CERT_NONE,
    "verifyclientcertifgiven": ssl.CERT_OPTIONAL,
    "requireandverifyclientcert": ssl.CERT_REQUIRED,
}


def _unsupported(_: str) -> tuple[()]:
    # Ignoring a security setting would leave the port more open than its owner thinks.
    raise ValueError("this key of the exporter-toolkit is not supported; remove it")


def _bcrypt_hash(text: str) -> Secret:
    if not re.fullmatch(r"\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}", text.strip()):
        raise ValueError('not a bcrypt hash; make one with: htpasswd -nBC 10 ""')
    return Secret(text.strip())


def _header(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a header cannot hold a line break")
    return text


@dataclass(frozen=True)
class ServerTls:
    cert_file: Path | None = setting("", path, "The server's certificate.")
    key_file: Path | None = setting("", path, "Its key.")
    client_auth_type: str | None = setting("", one_of(*_CLIENT_AUTH), "Whether clients need a certificate.")
    client_ca_file: Path | None = setting("", path, "CAs of client certificates.")
    client_allowed_sans: tuple[str, ...] = several(
        "", words, "Names of which a client certificate needs one."
    )
    min_version: str = setting("TLS12", one_of(*_VERSIONS), "Lowest TLS version.")
    max_version: str = setting("TLS13", one_of(*_VERSIONS), "Highest TLS version.")
    prefer_server_cipher_suites: bool = setting("true", switch, "Has no effect, as in the toolkit.")
    cipher_suites: tuple[()] = several("", lambda text: _unsupported(text) if text else (), "")
    curve_preferences: tuple[()] = several("", lambda text: _unsupported(text) if text else (), "")
    cert: None = setting("", _unsupported, "")
    key: None = setting("", _unsupported, "")
    client_ca: None = setting("", _unsupported, "")

    def __post_init__(self) -> None:
        verifies = _CLIENT_AUTH[self.client_auth_type or "noclientcert"] != ssl.CERT_NONE
        if bool(self.cert_file) != bool(self.key_file) or (verifies and not self.cert_file):
            raise ValueError("TLS needs both cert_file and key_file")
        if verifies != bool(self.client_ca_file) or (self.client_allowed_sans and not verifies):
            raise ValueError(
                "client certificates need both client_ca_file and a client_auth_type that verifies"
            )
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version")

    def context(self) -> ssl.SSLContext | None:
        if not self.cert_file:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version, context.maximum_version = (
            _VERSIONS[self.min_version],
            _VERSIONS[self.max_version],
        )
        load_certificate(context, self.cert_file, self.key_file)
        if self.client_ca_file:
            context.verify_mode = _CLIENT_AUTH[self.client_auth_type or "noclientcert"]
            try:
                context.load_verify_locations(self.client_ca_file)
            except OSError as error:
                raise ConfigError(
                    f"cannot load the CA file {self.client_ca_file}: {error.strerror}"
                ) from None
        return context


@dataclass(frozen=True)
class HttpServer:
    http2: bool = setting("false", switch, "Has no effect: only HTTP/1.1 is served.")
    headers: dict[str, str] = named(_header, "Added to every response.")


@dataclass(frozen=True)
class WebConfig:
    tls_server_config: ServerTls = section(ServerTls, "TLS.")
    http_server_config: HttpServer = section(HttpServer, "HTTP.")
    basic_auth_users: dict[str, Secret] = named(_bcrypt_hash, "A bcrypt hash by user name.")


def load_web_config(file: Path | None) -> WebConfig:
    return Binder(WebConfig).section(WebConfig, read_document(file)) if file else WebConfig()
