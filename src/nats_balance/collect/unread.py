"""Why an optional page was not read."""

from typing import Any

from nats_balance.model.snapshot import Unread
from nats_balance.transport.errors import NoSuchPageError, ReadError
from nats_balance.transport.pages import Page

_REFUSALS = ("auth", "permission", "http_status")
NOT_YET = Unread("it is still to be read", refused=False)


def why_unread(error: ReadError, page: Page[Any]) -> Unread:
    if not isinstance(error, NoSuchPageError) and error.reason not in _REFUSALS:
        return Unread(str(error), refused=False)
    if error.reason == "permission":
        return Unread(str(error), refused=True)
    return Unread(
        f"the server, or a proxy in front of it, does not give /{page.name}; allow that page", refused=True
    )
