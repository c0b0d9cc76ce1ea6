"""Names the cause of a failed HTTP request."""

import ssl
from http import HTTPStatus

import aiohttp

from nats_balance.transport.errors import NoSuchPageError, ReadError, from_os_error

_CLIENT_PORT = (
    "this is a NATS client or route port; use the monitoring port (usually "
    "8222), or a nats:// URL for the system account"
)


async def from_response(response: aiohttp.ClientResponse, page: str) -> ReadError:
    status = response.status
    answer = f"/{page} answered HTTP {status}"
    if status == HTTPStatus.BAD_REQUEST and b"HTTPS" in await response.content.read(1024):
        return ReadError("tls", "this port speaks TLS; use https:// in the target")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return ReadError(
            "auth",
            f"{answer}: credentials are missing or wrong; set http.user and http.password, or http.token",
        )
    if status == HTTPStatus.NOT_FOUND:
        return NoSuchPageError(
            "http_status", f"{answer}; if the server sets http_base_path, add that path to the target"
        )
    if 300 <= status < 400:
        return ReadError(
            "http_status", f"{answer}, a redirect, which is never followed; use the final URL as the target"
        )
    return ReadError("http_status", f"{answer}; if a proxy is in the way, check that it reaches the server")


def not_json(start: bytes, page: str) -> ReadError:
    what = "HTML, not JSON" if start.lstrip().startswith(b"<") else "something that is not a JSON object"
    return ReadError("bad_reply", f"/{page} answered {what}; check that the target is a NATS monitoring port")


def from_client_error(error: Exception, secure: bool) -> ReadError:
    if "INFO {" in str(error):
        return ReadError("bad_reply", _CLIENT_PORT)
    if isinstance(error, aiohttp.ClientConnectorCertificateError) and isinstance(
        error.certificate_error, OSError
    ):
        return from_os_error(error.certificate_error, "http")
    if isinstance(error, aiohttp.ClientConnectorError):
        return from_os_error(error.os_error, "http")
    if isinstance(error.__cause__, ssl.SSLError):
        return from_os_error(error.__cause__, "http")
    if isinstance(error, aiohttp.ClientPayloadError):
        return ReadError("bad_reply", "the reply was cut off or damaged on the way")
    if isinstance(error, aiohttp.ClientConnectionError | OSError):
        hint = (
            "it may want a client certificate: http.tls.cert_file"
            if secure
            else "if the port speaks TLS, use https://"
        )
        return ReadError("connect", f"the server closed the connection; {hint}")
    return ReadError("bad_reply", "the answer is not HTTP; check that the target is a NATS monitoring port")
