"""Reads monitoring ports."""

import asyncio
import socket
import ssl
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from nats_balance import __version__
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address, ConfigError
from nats_balance.transport.endpoint import Endpoint, Traffic
from nats_balance.transport.errors import ReadError, from_os_error, too_large
from nats_balance.transport.http.discovery import Discovery
from nats_balance.transport.http.errors import from_client_error, from_response, not_json
from nats_balance.transport.large_replies import LargeReplies, Wrapping
from nats_balance.transport.pages import Page

T = TypeVar("T")
_SMALL_PAGE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class HttpEndpoint:
    source: "HttpSource"
    host: str
    guessed: bool = False

    @property
    def address(self) -> str:
        return str(Address(self.host, self.source.target.port))

    def get(self, page: Page[T]) -> AsyncGenerator[T]:
        return self.source.get(self.host, page)

    async def neighbours(self) -> Sequence[Endpoint]:
        if not self.source.discovery:
            return []
        hosts = await self.source.discovery.ask(self.host, self)
        return [HttpEndpoint(self.source, host, guessed=True) for host in hosts]


class HttpSource:
    def __init__(self, target: Target, config: Config, traffic: Traffic, large_replies: LargeReplies) -> None:
        self.target = target
        self.discovery = Discovery() if config.discover else None
        self._config, self._traffic = config, traffic
        self._large_replies = large_replies
        self._scheme = target.scheme.removeprefix("dns+")
        self._headers: dict[str, str] = {}
        self._tls: ssl.SSLContext | bool = True
        self._tls_files_seen: list[int] | None = None
        self._session = aiohttp.ClientSession(
            # The poller bounds requests and time. A DNS cache would hide a moved pod.
            connector=aiohttp.TCPConnector(limit=0, use_dns_cache=False, keepalive_timeout=60),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**17,
        )

    async def endpoints(self) -> Sequence[Endpoint]:
        self._load_credentials()
        hosts = await self._resolve() if self.target.resolves_each_poll else [self.target.host]
        found = self.discovery.next_round() if self.discovery else ()
        return [
            HttpEndpoint(self, host, guessed=host not in hosts) for host in dict.fromkeys([*hosts, *found])
        ]

    def known_addresses(self) -> list[str]:
        return self.discovery.hosts if self.discovery else []

    def recall(self, addresses: Sequence[str]) -> None:
        if self.discovery:
            self.discovery.recall(addresses)

    def recalled_endpoints(self) -> Sequence[Endpoint]:
        hosts = self.discovery.recalled if self.discovery else ()
        return [HttpEndpoint(self, host, guessed=True) for host in hosts]

    def hears_advisories(self) -> bool:
        return False

    def take_side_errors(self) -> list[ReadError]:
        return []

    async def close(self) -> None:
        await self._session.close()

    async def get(self, host: str, page: Page[T]) -> AsyncGenerator[T]:
        limit = self._config.limits.reply_bytes
        if not page.grows:
            limit = min(limit, _SMALL_PAGE_BYTES)
        async with (
            aclosing(self._body(host, page, limit)) as pieces,
            aclosing(self._large_replies.decode(pieces, page, Wrapping(), limit)) as parts,
        ):
            async for part in parts:
                yield part

    async def _body(self, host: str, page: Page[Any], limit: int) -> AsyncGenerator[bytes]:
        size = 0
        self._traffic.requests += 1
        try:
            async with self._request(host, page) as response:
                if response.status not in page.statuses:
                    raise await from_response(response, page.name)
                if (response.content_length or 0) > limit:
                    raise too_large(limit)
                async for received in response.content.iter_any():
                    if not size and received.lstrip()[:1] not in (b"{", b""):
                        if response.status != 200:
                            break
                        raise not_json(received, page.name)
                    size += len(received)
                    self._traffic.bytes += len(received)
                    if size > limit:
                        raise too_large(limit)
                    yield received
                # The status came from a proxy, not with a server's reply.
                if not size and response.status != 200:
                    raise await from_response(response, page.name)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise from_client_error(error, secure=self._scheme == "https") from None

    def _request(self, host: str, page: Page[Any]) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        target = self.target
        return self._session.get(
            _url(self._scheme, host, target.port, f"{target.base_path}/{page.name}"),
            params={key: "true" if value is True else str(value) for key, value in page.query.items()},
            headers=self._headers,
            # Credentials must not travel to wherever a redirect points.
            allow_redirects=False,
            ssl=self._tls,
            # A pod's certificate names the Service, seldom the pod's address.
            server_hostname=(self._config.http.tls.server_name or target.host)
            if self._scheme == "https"
            else None,
        )

    async def _resolve(self) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                self.target.host, None, type=socket.SOCK_STREAM
            )
        except OSError as error:
            raise from_os_error(error, "http") from None
        return sorted({str(address[0]) for *_, address in found})

    def _load_credentials(self) -> None:
        try:
            authorization = self._config.http.authorization(self.target)
        except ConfigError as error:
            raise ReadError("auth", str(error)) from None
        self._headers = {"User-Agent": f"nats-balance/{__version__}", "Accept-Encoding": "gzip"}
        if authorization:
            self._headers["Authorization"] = authorization
        if self._scheme == "https":
            self._load_certificates()

    def _load_certificates(self) -> None:
        tls = self._config.http.tls
        try:
            seen = [file.stat().st_mtime_ns for file in tls.files]
            if seen != self._tls_files_seen:
                self._tls, self._tls_files_seen = tls.context(), seen
        except OSError as error:
            raise ReadError("tls", f"cannot read {error.filename}: {error.strerror}") from None
        except ConfigError as error:
            raise ReadError("tls", str(error)) from None


@lru_cache(maxsize=4096)
def _url(scheme: str, host: str, port: int, path: str) -> URL:
    """A URL remembers what aiohttp works out from it, and the timing asks for the same ones every second."""
    return URL.build(scheme=scheme, host=host, port=port).with_path(path, encoded=True)
