"""TLS and basic auth for our port."""

import asyncio
import base64
import contextlib
import hashlib
import ssl
import time
from pathlib import Path

import bcrypt
from aiohttp import web

from nats_balance.config.values import ConfigError
from nats_balance.config.web import load_web_config

_REREAD_SECONDS = 1


class Guard:
    """Like the exporter-toolkit, it picks up new certificates and users without a restart."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self.config = load_web_config(file)
        self._context = self.tls = self.config.tls_server_config.context()
        self._stamps, self._looked_at = self._file_stamps(), time.monotonic()
        self._verified: set[bytes] = set()
        self._one_hash_at_a_time = asyncio.Lock()
        if self.tls:
            self.tls.sni_callback = self._use_current_certificate

    def allows_certificate(self, request: web.Request) -> bool:
        allowed = self.config.tls_server_config.client_allowed_sans
        certificate = request.get_extra_info("peercert") or {}
        return not allowed or any(name in allowed for _, name in certificate.get("subjectAltName", ()))

    async def allows_user(self, request: web.Request) -> bool:
        self._refresh()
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
        self._refresh()
        if self._context:
            connection.context = self._context

    def _refresh(self) -> None:
        if not self._file or time.monotonic() - self._looked_at < _REREAD_SECONDS:
            return
        self._looked_at = time.monotonic()
        if (stamps := self._file_stamps()) != self._stamps:
            # A file caught half written is empty or broken, and must not open the port.
            with contextlib.suppress(ConfigError):
                config = load_web_config(self._file)
                context = config.tls_server_config.context()
                if bool(context) == bool(self.tls) and (
                    config.basic_auth_users or not self.config.basic_auth_users
                ):
                    self.config, self._context, self._stamps = config, context, stamps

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
