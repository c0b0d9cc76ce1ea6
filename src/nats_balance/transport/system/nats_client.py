"""Opens one NATS connection with freshly read credentials, or names the cause of the failure."""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import nats.errors
import nkeys
from nats.aio.client import Client, RawCredentials

from nats_balance.common.cancellation import keeping_cancellation
from nats_balance.config.access import AccountLogin, NatsLogin, read_secret, reveal
from nats_balance.config.targets import Target
from nats_balance.config.values import Address, ConfigError
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError, connection_lost, from_os_error

T = TypeVar("T")
_REFUSALS_REMEMBERED = 100
_LOOK_FOR_REFUSALS_SECONDS = 0.05

OnRawMessage = Callable[[bytes, bytes, bytes | None, bytes], None]
"""Gets the subject, the reply subject, the headers and the payload."""


class Connection(Client):
    """A client that notices what its user may not do. The server only says so apart from any request."""

    def __init__(self, inbox_prefix: str) -> None:
        super().__init__()
        self.inbox_prefix = inbox_prefix
        self.refusals: deque[str] = deque(maxlen=_REFUSALS_REMEMBERED)
        """In the server's words, in lower case."""
        self._raw_handlers: dict[int, OnRawMessage] = {}

    @property
    def server_id(self) -> str:
        return str(self._server_info.get("server_id", ""))

    @property
    def other_servers(self) -> list[Address]:
        """Those that the server has advertised."""
        return [
            Address(url.hostname, url.port) for url in self.discovered_servers if url.hostname and url.port
        ]

    def may_not_subscribe(self, start_of_subject: str) -> bool:
        return any(f'subscription to "{start_of_subject.lower()}' in refusal for refusal in self.refusals)

    async def ask(self, subject: str, body: bytes, timeout: float, pattern: str = "") -> bytes:
        """Return the reply, or raise ReadError. `pattern` is the subject as permissions would name it."""
        request = asyncio.create_task(self.request(subject, body, timeout))
        try:
            while not (await asyncio.wait([request], timeout=_LOOK_FOR_REFUSALS_SECONDS))[0]:
                self._require_usable(subject, pattern)
            return request.result().data
        except (TimeoutError, nats.errors.NoRespondersError):
            raise ReadError("timeout", f"there is no answer on {subject}") from None
        except (nats.errors.Error, OSError):
            raise connection_lost() from None
        finally:
            request.cancel()

    async def send(self, subject: str, body: bytes, reply: str, pattern: str) -> None:
        """Publish a request. Raises ReadError, also if an earlier one to that subject was refused."""
        self._require_usable(subject, pattern)
        try:
            await self.publish(subject, body, reply)
        except (nats.errors.Error, OSError):
            raise connection_lost() from None

    @contextlib.asynccontextmanager
    async def raw_subscription(self, subject: str, handler: OnRawMessage) -> AsyncIterator[None]:
        """Hand over messages as they came. The library would merge repeated headers, and fail on bad text."""
        try:
            subscription = await self.subscribe(subject)
        except (nats.errors.Error, OSError):
            raise connection_lost() from None
        self._raw_handlers[subscription._id] = handler
        try:
            yield
        finally:
            del self._raw_handlers[subscription._id]
            with contextlib.suppress(nats.errors.Error, OSError):
                await subscription.unsubscribe()

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if handler := self._raw_handlers.get(sid):
            handler(subject, reply, headers, data)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)

    def _require_usable(self, subject: str, pattern: str) -> None:
        if any(f'publish to "{subject.lower()}"' in refusal for refusal in self.refusals):
            raise ReadError("permission", f"allow its user to publish to {pattern or subject}")
        if self.may_not_subscribe(f"{self.inbox_prefix}."):
            raise ReadError("permission", f"allow its user to subscribe to {self.inbox_prefix}.>")
        if not self.is_connected:
            raise connection_lost()


async def connect(
    target: Target,
    login: NatsLogin,
    timeout: float,
    *,
    name: str = "nats-balance",
    via: Address | None = None,
    on_error: Callable[[Exception], None] | None = None,
    on_close: Callable[[], Awaitable[None]] | None = None,
) -> Connection:
    """The client never reconnects: it would reuse old certificates.

    `via` is another server of the target's system.
    """
    client = Connection(login.inbox_prefix)
    connecting = True

    async def report(error: Exception) -> None:
        if connecting:
            # Raising is the only way out of the client's own retry loop.
            raise error
        if "permissions violation" in str(error).lower():
            client.refusals.append(str(error).lower())
        if on_error:
            on_error(error)

    options = _credentials(target, login)
    secure = target.scheme == "tls" or login.tls_first or login.tls != type(login.tls)()
    try:
        options["tls"] = login.tls.context() if secure else None
    except ConfigError as error:
        raise ReadError("tls", str(error)) from None
    try:
        async with asyncio.timeout(timeout):
            with keeping_cancellation():
                await client.connect(
                    f"{'tls' if secure else 'nats'}://{via or Address(target.host, target.port)}",
                    name=name,
                    inbox_prefix=login.inbox_prefix,
                    allow_reconnect=False,
                    connect_timeout=int(timeout) + 1,
                    ping_interval=5,
                    tls_hostname=login.tls.server_name or target.host,
                    tls_handshake_first=login.tls_first,
                    error_cb=report,
                    closed_cb=on_close,
                    **options,
                )
        if not client.is_connected:
            raise ConnectionResetError
    except BaseException as error:
        connecting = False
        await close(client)
        if isinstance(error, Exception):
            raise _explain(error, secure) from None
        raise
    connecting = False
    return client


async def at_any_url(
    login: AccountLogin, ask: Callable[[Target, NatsLogin, float], Awaitable[T]], timeout: float
) -> T:
    """Asks at the first of an account's URLs that answers. They share the timeout."""
    *earlier, last = login.urls
    share = timeout / len(login.urls)
    for url in earlier:
        try:
            return await ask(url, login, share)
        except ReadError as error:
            if error.reason not in ("dns", "connect", "timeout"):
                raise
    return await ask(last, login, share)


async def server_id_at(target: Target, login: NatsLogin, timeout: float) -> str:
    """From the server's greeting, which the client library does not show."""
    try:
        tls = login.tls.context() if login.tls_first else None
    except ConfigError as error:
        raise ReadError("tls", str(error)) from None
    tls_name = (login.tls.server_name or target.host) if tls else None
    try:
        async with asyncio.timeout(timeout):
            reader, writer = await asyncio.open_connection(
                target.host, target.port, ssl=tls, server_hostname=tls_name
            )
            with contextlib.closing(writer):
                greeting = await reader.readline()
    except (OSError, ValueError) as error:
        raise _explain(error, secure=login.tls_first) from None
    return wire.decode(greeting.removeprefix(b"INFO"), wire.Greeting, "the greeting").server_id


async def close(client: Client) -> None:
    # A half-open or frozen connection can fail or hang in any way, and we are done with it.
    with contextlib.suppress(Exception):
        async with asyncio.timeout(1):
            await asyncio.shield(client.close())


def _credentials(target: Target, login: NatsLogin) -> dict[str, Any]:
    try:
        user, password = login.user_and_password(target)
        if user and password is not None:
            return {"user": user, "password": password}
        if target.user:
            return {"token": user}
        if user:
            raise ConfigError("a user is set but no password: set password or password_file")
        if login.creds_file:
            text = "\n".join(read_secret(login.creds_file).splitlines()) + "\n"
            if "BEGIN NATS USER JWT" not in text or "BEGIN USER NKEY SEED" not in text:
                raise ConfigError(f"{login.creds_file} is not a NATS credentials file")
            _seed(text, login.creds_file)
            return {"user_credentials": RawCredentials(text)}
        if login.nkey_file:
            return {"nkeys_seed_str": _seed(read_secret(login.nkey_file), login.nkey_file)}
        return {"token": reveal(login.token, login.token_file)}
    except ConfigError as error:
        raise ReadError("auth", str(error)) from None


def _seed(text: str, file: Path) -> str:
    if match := re.search(r"\bSU[A-Z2-7]{56}\b", text):
        with contextlib.suppress(nkeys.NkeysError):
            nkeys.from_seed(bytearray(match[0].encode()))
            return match[0]
    raise ConfigError(f"{file} holds no valid user nkey seed")


def _explain(error: Exception, secure: bool) -> ReadError:
    text = str(error).lower()
    if isinstance(error, TimeoutError):
        return ReadError(
            "timeout",
            "no NATS greeting in time; check that this is the client port, and whether it needs tls_first",
        )
    if "authorization" in text or "authentication" in text:
        return ReadError(
            "auth",
            (
                "the server refused the credentials (authorization violation); check "
                "the user and password, token, nkey or creds file"
            ),
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return ReadError("tls", "the server offers no TLS; use nats:// and no tls settings")
    if secure and isinstance(error, ConnectionResetError | BrokenPipeError):
        return ReadError(
            "tls",
            (
                "the server closed the connection after TLS began; it may want "
                "a client certificate: nats.tls.cert_file"
            ),
        )
    if isinstance(error, OSError):
        return from_os_error(error, "nats")
    if "maximum connections" in text:
        return ReadError("connect", "the server or the account has reached its connection limit")
    return ReadError(
        "bad_reply",
        (
            "the answer is not the NATS protocol; check that this is the "
            "client port, and whether it needs tls_first"
        ),
    )
