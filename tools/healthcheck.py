"""The image's health check: exits 0 if the exporter at NATS_BALANCE_LISTEN says that it is alive."""

import http.client
import os
import ssl
import sys

_TIMEOUT = 4


def is_alive(listen: str) -> bool:
    host, _, port = listen.strip().rpartition(":")
    host = host.strip("[]")
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    # The port may speak TLS, with a certificate that does not name the loopback address.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    for connection in (
        http.client.HTTPConnection(host, int(port), timeout=_TIMEOUT),
        http.client.HTTPSConnection(host, int(port), timeout=_TIMEOUT, context=unverified),
    ):
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException) as error:
            print(f"{host}:{port}: {error}")
    return False


if __name__ == "__main__":
    sys.exit(0 if is_alive(os.environ.get("NATS_BALANCE_LISTEN") or ":7778") else 1)
