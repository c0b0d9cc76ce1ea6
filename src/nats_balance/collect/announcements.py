"""Finds what runs have announced, among the connections that the servers have closed lately."""

from nats_balance.collect.poller import Poller
from nats_balance.collect.unread import why_unread
from nats_balance.common.clock import Clock
from nats_balance.model.announcement import HeardAnnouncement, HeardAnnouncements, announcement_in
from nats_balance.model.snapshot import Unread
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

_FIRST_PAGE, _PAGE = 50, 250
"""Connections. A reply above max_payload would cut a leaf link."""
_REMEMBERED_BY_A_SERVER = 10_000


async def read_announcements(
    poller: Poller, since: float, timeout: float, clock: Clock
) -> HeardAnnouncements:
    heard: list[HeardAnnouncement] = []
    problems: list[Unread] = []

    async def read(server: str, endpoint: Endpoint) -> None:
        offset, limit = 0, _FIRST_PAGE
        while offset < _REMEMBERED_BY_A_SERVER:
            reply = await read_page(endpoint, pages.CLOSED_CONNECTIONS.narrowed(offset=offset, limit=limit))
            now, newest_first = clock.now(), reply.connections or []
            for closed in newest_first:
                at = now - (reply.now - closed.stop).total_seconds()
                if at < since:
                    return
                if announcement := announcement_in(closed.name):
                    heard.append(HeardAnnouncement(announcement, (server, closed.stop), at))
            if len(newest_first) < limit:
                return
            offset, limit = offset + limit, _PAGE
        problems.append(Unread(f"{server} closes more connections than it remembers", refused=False))

    async def read_in_time(server: str, endpoint: Endpoint) -> None:
        try:
            await within(timeout, read(server, endpoint))
        except ReadError as error:
            problems.append(why_unread(error, pages.CLOSED_CONNECTIONS))

    await poller.ask_each_server(read_in_time)
    worst = max(
        problems, key=lambda problem: (problem.refused, problem.why), default=Unread("", refused=False)
    )
    return HeardAnnouncements(sorted(heard, key=lambda each: each.at), worst.why, worst.refused)
