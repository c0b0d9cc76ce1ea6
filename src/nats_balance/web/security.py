"""TLS and basic auth for our port."""

import asyncio
import base64
import hashlib
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bcrypt
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nats_balance.config.values import ConfigError
from nats_balance.config.web import load_web_config

_PROBES = ("/healthz", "/readyz")


class PortSecurity:
    """Like the exporter-toolkit, it picks up new certificates, users and TLS settings without a restart."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self.config = load_web_config(file)
        self._context = self.tls = self.config.tls_server_config.context()
        self._stamps: list[int] | None = self._file_stamps()
        self._verified: set[bytes] = set()
        self._one_hash_at_a_time = asyncio.Lock()
        if self.tls:
            self.tls.sni_callback = self._use_current_certificate
            # A resumed session would skip the check of a client's certificate, whose CA may have changed.
            self.tls.options |= ssl.OP_NO_TICKET
            self.tls.num_tickets = 0

    def middleware(self, note_failure: Callable[[str, Exception], None]) -> Middleware:
        @web.middleware
        async def protect(request: web.Request, handler: Handler) -> web.StreamResponse:
            # The probes tell nothing about NATS, and a kubelet has no password.
            if request.path not in _PROBES:
                if not self._allows_connection(request):
                    refusal = web.Response(
                        text="this connection's certificate or TLS version is not allowed\n", status=403
                    )
                    refusal.force_close()
                    return refusal
                if not await self._allows_user(request):
                    raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="nats-balance"'})
            try:
                response = await handler(request)
            except web.HTTPException:
                raise
            except Exception as error:
                note_failure("route", error)
                response = web.Response(text="this failed inside the exporter; see its log\n", status=500)
            if self._is_outdated(request):
                response.force_close()
            response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
            response.headers.update(self.config.http_server_config.headers)
            return response

        return protect

    def _allows_connection(self, request: web.Request) -> bool:
        """The handshake has checked most of this, but perhaps under the settings before a change."""
        connection: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        if connection is None or self._context is None:
            return self._context is None
        certificate: dict[str, Any] = request.get_extra_info("peercert") or {}
        if self._context.verify_mode == ssl.CERT_REQUIRED and not certificate:
            return False
        if self._context.minimum_version == ssl.TLSVersion.TLSv1_3 and connection.version() != "TLSv1.3":
            return False
        allowed = self.config.tls_server_config.client_allowed_sans
        return not allowed or any(name in allowed for _, name in certificate.get("subjectAltName", ()))

    def _is_outdated(self, request: web.Request) -> bool:
        """Its handshake was made with earlier certificates."""
        connection = request.get_extra_info("ssl_object")
        return connection is not None and connection.context is not self._context

    async def _allows_user(self, request: web.Request) -> bool:
        users = self.config.basic_auth_users
        if not users:
            return True
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        try:
            user, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != "basic":
            return False
        known = users.get(user.decode(errors="replace"))
        # An unknown user costs a hash too, so that timing does not tell which users exist.
        hashed = (known or next(iter(users.values()))).value.encode()
        proof = hashlib.sha256(hashed + password).digest()
        if not (known and proof in self._verified):
            async with self._one_hash_at_a_time:
                if not await asyncio.to_thread(bcrypt.checkpw, password[:72], hashed) or not known:
                    return False
            self._verified.add(proof)
        return True

    def _use_current_certificate(
        self, connection: ssl.SSLObject, _name: str | None, _context: ssl.SSLContext
    ) -> None:
        if self._context:
            connection.context = self._context

    def refresh(self) -> bool:
        """True if it has applied a change. Raises ConfigError while the files cannot be used."""
        stamps = self._file_stamps()
        if stamps == self._stamps:
            return False
        # Unknown from here on, so that files which are put back as they were count as a change too.
        self._stamps = None
        config = load_web_config(self._file)
        context = config.tls_server_config.context()
        # A file caught half written is empty or short, and must not open the port.
        if bool(context) != bool(self.tls):
            raise ConfigError(f"{self._file}: turning TLS on or off needs a restart")
        if self.config.basic_auth_users and not config.basic_auth_users:
            raise ConfigError(f"{self._file}: removing the last user needs a restart")
        if self.tls and context:
            # A connection takes these from the listening context, before the certificate is chosen.
            self.tls.verify_mode = context.verify_mode
            self.tls.minimum_version, self.tls.maximum_version = (
                context.minimum_version,
                context.maximum_version,
            )
        self.config, self._context, self._stamps = config, context, stamps
        return True

    def _file_stamps(self) -> list[int]:
        tls = self.config.tls_server_config
        try:
            return [
                file.stat().st_mtime_ns
                for file in (self._file, tls.cert_file, tls.key_file, tls.client_ca_file)
                if file
            ]
        except OSError:
            return []
