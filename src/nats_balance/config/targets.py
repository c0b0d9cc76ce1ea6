"""Target URLs: what each form means."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from nats_balance.config.values import Secret, words

_DEFAULT_PORTS = {"http": 80, "https": 443, "dns+http": 8222, "dns+https": 8222, "nats": 4222, "tls": 4222}
_MONITORING_PORT = 8222
_HOST = r"(?:[\w.-]+|\[[\w:%]+\])"
_PASTED_PAGE = re.compile(r"/(?:jsz|varz|healthz|routez|raftz|connz|gatewayz|leafz|subsz|accountz)$")


@dataclass(frozen=True)
class Target:
    label: str
    """As configured, without credentials."""
    scheme: str
    host: str
    port: int
    base_path: str = ""
    user: Secret | None = None
    """Secret too, because a NATS token stands where the user would."""
    password: Secret | None = None

    @property
    def is_system_account(self) -> bool:
        return self.scheme in ("nats", "tls")

    @property
    def resolves_each_poll(self) -> bool:
        return self.scheme.startswith("dns+")


def parse_target(text: str) -> Target:
    # Split by hand: urlsplit would cut a password at "/" or "#" and leave the rest in the host.
    match = re.fullmatch(r"(?:([a-z+]+)://)?(?:(.*)@)?([^?#]*).*", text.strip(), re.IGNORECASE | re.DOTALL)
    assert match
    typed_scheme, credentials, location = match.groups()
    label = f"{typed_scheme}://{location}" if typed_scheme else location
    scheme = (typed_scheme or "http").lower()
    if scheme not in _DEFAULT_PORTS:
        raise ValueError(f"the scheme {scheme}:// is not one of {', '.join(_DEFAULT_PORTS)}")
    try:
        parts = urlsplit(f"//{location}")
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        host, port = "", None
    if not re.fullmatch(r"[\w.:%-]+", host) or port == 0 or not location.isprintable():
        # Not echoed: a mistyped URL can have its password anywhere.
        raise ValueError("a target is not of the form [scheme://][user:password@]host[:port][/path]")
    user, colon, password = (credentials or "").partition(":")
    return Target(
        label=label,
        scheme=scheme,
        host=host,
        port=port or (_DEFAULT_PORTS[scheme] if typed_scheme else _MONITORING_PORT),
        base_path=_PASTED_PAGE.sub("", parts.path.rstrip("/")).rstrip("/"),
        user=Secret(unquote(user)) if user else None,
        password=Secret(unquote(password)) if colon else None,
    )


def parse_targets(text: str) -> tuple[Target, ...]:
    """One target, or several separated by commas or spaces."""
    # A password may hold a comma, so next to credentials only a scheme starts a new target.
    pieces = re.split(r"(?i)[,\s]+(?=[a-z+]+://)", text.strip()) if "@" in text else [text]
    targets: list[Target] = []
    for piece in pieces:
        credentials, at, rest = piece.rpartition("@")
        if _holds_another_target(credentials):
            raise ValueError(
                "targets with credentials that share one string must each start with a scheme, such as "
                "http://; in a password, write @ as %40"
            )
        if not at and not words(rest):
            continue
        first, *others = words(rest) or [""]
        targets.append(parse_target(credentials + at + first))
        for location in others:
            _require_a_clear_scheme(location, targets[-1])
            targets.append(parse_target(location))
    return tuple(targets)


def parse_client_url(text: str) -> Target:
    return _for_a_client(parse_target(text if "://" in text else f"nats://{text.strip()}"))


def parse_client_urls(text: str) -> tuple[Target, ...]:
    return tuple(map(_for_a_client, parse_targets(text)))


def _for_a_client(target: Target) -> Target:
    if not target.is_system_account:
        raise ValueError("a client's URL starts with nats:// or tls://")
    return target


def _holds_another_target(credentials: str) -> bool:
    """Read as one user and password, it would send one server's password to another."""
    credentials = re.sub(r"(?i)^[a-z+]+://", "", credentials)
    if re.match(rf"{_HOST}:\d{{2,5}}[,\s]", credentials) or re.search(
        rf"@{_HOST}:\d+(/\S*)?[,\s]", credentials
    ):
        return True
    is_token = ":" not in credentials
    return bool(re.search(rf"@{_HOST}[,\s]" + ("" if is_token else r"[^@]*\w:\S"), credentials))


def _require_a_clear_scheme(location: str, before: Target) -> None:
    """In `nats://h1:4222,h2:4222` the second is not meant as a monitoring port."""
    if "://" in location or before.scheme in ("http", "dns+http"):
        return
    has_port = re.search(r":\d+(/|$)", location)
    if not has_port or parse_target(location).port == before.port:
        raise ValueError(
            f"{location} follows a {before.scheme}:// target and has no scheme; write "
            f"{before.scheme}://{location} or http://{location}"
        )
