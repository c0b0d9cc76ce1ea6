"""The guard's routes."""

import re
from typing import Any

from aiohttp import web

from nats_balance.config.values import ConfigError
from nats_balance.guard import review
from nats_balance.guard.admission import Admission
from nats_balance.metrics.exposition import CONTENT_TYPE, render_samples
from nats_balance.metrics.guard import DECISIONS, HELD
from nats_balance.web.security import PortSecurity

_LARGEST_REVIEW = 3 * 2**20
"""The API server's own limit for an object."""
_API_SERVERS_TIMEOUT = 10


def make_app(admission: Admission, security: PortSecurity) -> web.Application:
    names, clock = admission.reader.config.guard.client_names, admission.reader.clock
    if names and not security.config.tls_server_config.client_ca_file:
        raise ConfigError("guard.client_names needs client_ca_file and client_auth_type in the web config")
    # Also if the file is found half written later on.
    needed_certificate = bool(security.config.tls_server_config.client_ca_file)

    async def admit(request: web.Request) -> web.Response:
        needs_certificate = needed_certificate or security.config.tls_server_config.client_ca_file
        if needs_certificate and not _has_certificate(request, names):
            admission.log.warning(
                "refused a review without the API server's certificate", peer=request.remote
            )
            return web.Response(text="only the API server may ask, with its client certificate\n", status=403)
        try:
            asked = review.decode(await request.read())
        except ValueError as error:
            return web.Response(text=f"{error}\n", status=400)
        decision = await admission.answer(asked, _timeout_of(request) / 2)
        body = review.encode(asked, is_allowed=decision.is_allowed, reason=decision.reason)
        return web.Response(body=body, content_type="application/json")

    async def metrics(_: web.Request) -> web.Response:
        server_of, now = admission.names.server_of, clock.now()
        body = render_samples(
            {
                DECISIONS: [((kind,), number) for kind, number in admission.decisions.items()],
                HELD: [((server_of(pod),), now - held.since) for pod, held in admission.held.items()],
            }
        )
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if admission.readings.has_read:
            return web.Response(text="ok\n")
        return web.Response(text="the first reading has not ended\n", status=503)

    def note_failure(part: str, error: Exception) -> None:
        admission.log.error("internal error", part=part, exc_info=error)

    app = web.Application(middlewares=[security.middleware(note_failure)], client_max_size=_LARGEST_REVIEW)
    app.router.add_post("/admit", admit)
    for path, handler in {"/metrics": metrics, "/healthz": healthz, "/readyz": readyz}.items():
        app.router.add_get(path, handler)
    return app


def _has_certificate(request: web.Request, names: tuple[str, ...]) -> bool:
    """The handshake has verified any that was given."""
    certificate: dict[str, Any] = request.get_extra_info("peercert") or {}
    subject = (pair for part in certificate.get("subject", ()) for pair in part)
    own = {value for key, value in subject if key == "commonName"}
    own |= {value for _, value in certificate.get("subjectAltName", ())}
    return bool(certificate) and (not names or not own.isdisjoint(names))


def _timeout_of(request: web.Request) -> int:
    """The API server gives its own in the query."""
    given = re.fullmatch(r"([1-9][0-9]?)s", request.query.get("timeout", ""))
    return min(int(given[1]), 30) if given else _API_SERVERS_TIMEOUT
