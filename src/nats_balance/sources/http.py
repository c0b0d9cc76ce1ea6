"""Reads monitoring ports."""

import asyncio
import base64
import socket
import ssl
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

import aiohttp
from yarl import URL

from nats_balance import __version__
from nats_balance.config.access import reveal
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address, ConfigError
from nats_balance.sources.discovery import Discovery
from nats_balance.sources.endpoint import SMALL_PAGE_BYTES, Document, Endpoint, Query, Traffic
from nats_balance.sources.errors import ReadError, from_os_error, too_large
from nats_balance.sources.http_errors import from_client_error, from_response, not_json
from nats_balance.sources.pieces import JszCutter, cut_whole


@dataclass(frozen=True)
class HttpEndpoint:
    source: "HttpSource"
    host: str
    guessed: bool = False

    @property
    def address(self) -> str:
        return str(Address(self.host, self.source.target.port))

    def get(self, page: str, query: Query) -> AsyncGenerator[Document]:
        return self.source.get(self.host, page, query)

    async def neighbours(self) -> Sequence[Endpoint]:
        discovery = self.source.discovery
        hosts = await discovery.ask(self.host, self.get) if discovery else ()
        return [HttpEndpoint(self.source, host, guessed=True) for host in hosts]


class HttpSource:
    def __init__(self, target: Target, config: Config, traffic: Traffic) -> None:
        self.target = target
        self.discovery = Discovery() if config.discover else None
        self._config, self._traffic = config, traffic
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

    async def close(self) -> None:
        await self._session.close()

    async def get(self, host: str, page: str, query: Query) -> AsyncGenerator[Document]:
        limit = self._config.limits.reply_bytes
        limit = limit if page in ("jsz", "raftz") else min(limit, SMALL_PAGE_BYTES)
        cutter, received = JszCutter() if page == "jsz" else JszCutter(limit + 1), 0
        self._traffic.requests += 1
        try:
            async with self._request(host, page, query) as response:
                if response.status != 200:
                    raise await from_response(response, page)
                if (response.content_length or 0) > limit:
                    raise too_large(limit)
                async for chunk in response.content.iter_any():
                    if not received and chunk.lstrip()[:1] not in (b"{", b""):
                        raise not_json(chunk, page)
                    received += len(chunk)
                    self._traffic.bytes += len(chunk)
                    if received > limit:
                        raise too_large(limit)
                    if piece := cutter.feed(chunk):
                        yield piece
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise from_client_error(error, secure=self._scheme == "https") from None
        for rest in cut_whole(cutter.rest()) if page == "jsz" else [cutter.rest()]:
            yield rest

    def _request(self, host: str, page: str, query: Query) -> "aiohttp.client._RequestContextManager":
        target = self.target
        url = URL.build(scheme=self._scheme, host=host, port=target.port).with_path(
            f"{target.base_path}/{page}", encoded=True
        )
        return self._session.get(
            url,
            params={key: "true" if value is True else str(value) for key, value in query.items()},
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
        login = self._config.http
        try:
            user, password = login.user_and_password(self.target)
            token = reveal(login.token, login.token_file)
        except ConfigError as error:
            raise ReadError("auth", str(error)) from None
        self._headers = {"User-Agent": f"nats-balance/{__version__}", "Accept-Encoding": "gzip"}
        if user:
            self._headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{user}:{password or ''}".encode()).decode()
            )
        elif token:
            if not token.strip().isprintable():
                raise ReadError("auth", "the bearer token holds a line break or a control character")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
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
