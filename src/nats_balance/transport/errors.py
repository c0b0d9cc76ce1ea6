"""Why a server could not be read."""

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Awaitable, Iterator
from typing import Literal, TypeVar, get_args

from nats_balance.common.failures import Failures

T = TypeVar("T")
Reason = Literal[
    "dns",
    "connect",
    "timeout",
    "tls",
    "auth",
    "permission",
    "http_status",
    "bad_reply",
    "too_large",
    "internal",
]
REASONS: tuple[Reason, ...] = get_args(Reason)


class ReadError(Exception):
    """The message names the cause and the remedy. It never quotes a reply, which could echo a secret."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    @property
    def is_costly(self) -> bool:
        """Trying again at once would cost as much."""
        return self.reason in ("timeout", "too_large")


class NoSuchPageError(ReadError):
    """The server is there but lacks this page, as older ones lack /raftz."""


@contextlib.contextmanager
def bugs_as_read_errors(failures: Failures, part: str) -> Iterator[None]:
    """So that a bug of ours costs what a bad reply would, and no more."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        failures.note(part, error)
        raise ReadError("internal", "reading it failed inside nats-balance; see the log") from None


async def within(seconds: float, work: Awaitable[T], spent: float = 0) -> T:
    try:
        async with asyncio.timeout(seconds - spent):
            return await work
    except TimeoutError:
        raise ReadError(
            "timeout",
            f"no full answer within {seconds:g} s; it may be frozen or overloaded, or the timeout too short",
        ) from None


def connection_lost() -> ReadError:
    return ReadError("connect", "the connection was lost")


def reconnecting() -> ReadError:
    return ReadError("connect", "the connection was lost; reconnecting")


def too_large(limit: int) -> ReadError:
    return ReadError(
        "too_large", f"the reply is over {limit:,} bytes; if that is genuine, see limits.reply_bytes"
    )


def too_large_to_hold(limit: int) -> ReadError:
    return ReadError(
        "too_large",
        f"the reply has over {limit:,} bytes in one piece; if that is genuine, see limits.reply_bytes",
    )


def from_os_error(error: OSError, section: str) -> ReadError:
    """`section` is the config section that holds the TLS settings of this connection."""
    if isinstance(error, ssl.SSLCertVerificationError):
        wrong_name = "mismatch" in error.verify_message.lower()
        remedy = (
            f"set {section}.tls.server_name to a name in it"
            if wrong_name
            else f"for an unknown CA, set {section}.tls.ca_file"
        )
        return ReadError("tls", f"the server's certificate is not trusted ({error.verify_message}); {remedy}")
    if isinstance(error, ssl.SSLError):
        if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return ReadError("tls", "this port does not start with TLS; check the scheme and the port")
        cause = str(error.reason or "handshake").lower().replace("_", " ")
        return ReadError(
            "tls", f"TLS failed ({cause}); the server may want a client certificate: {section}.tls.cert_file"
        )
    if isinstance(error, socket.gaierror):
        return ReadError(
            "dns",
            f"the name does not resolve ({error.strerror}); check its spelling, or wait for the Service",
        )
    cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "connection failed"
    return ReadError("connect", f"{cause}; check that the server runs and listens on this port")
