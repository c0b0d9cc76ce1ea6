"""Why a server could not be read."""

import os
import socket
import ssl
from typing import Literal, get_args

Reason = Literal[
    "dns", "connect", "timeout", "tls", "auth", "permission", "http_status", "bad_reply", "too_large"
]
REASONS: tuple[Reason, ...] = get_args(Reason)


class ReadError(Exception):
    """The message names the cause and the remedy. It never quotes a reply, which could echo a secret."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NoSuchPageError(ReadError):
    """The server is there but lacks this page, as older ones lack /raftz."""


def too_large(limit: int) -> ReadError:
    return ReadError(
        "too_large", f"the reply is over {limit:,} bytes; if that is genuine, see limits.reply_bytes"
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
