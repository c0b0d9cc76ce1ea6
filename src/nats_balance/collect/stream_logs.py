"""Gathers from a stream's members what says whether a new copy could come out different."""

from collections.abc import Sequence

from nats_balance.model.snapshot import Group, ServerName, StreamLog
from nats_balance.reconcile.server_view import ServerView

_NO_TIME = ("0001-", "1970-")
"""How the time starts that a server gives where it has none."""


def stream_logs(views: Sequence[ServerView]) -> tuple[StreamLog, ...]:
    by_name = {view.server.full_name: view for view in views}

    def oldest_entry_age(stream: Group) -> float | None:
        # Any member may lead by the time that a new one asks for the log.
        members = [by_name.get(ServerName(stream.asset.domain, name)) for name in stream.members]
        ages = [view.log_ages.get(stream.raft_group) if view else None for view in members]
        return None if None in ages else max(age or 0 for age in ages)

    return tuple(
        StreamLog(
            stream.asset,
            view.subjects[stream.asset],
            _age(view, view.times[stream.asset].first),
            _age(view, view.times[stream.asset].last),
            oldest_entry_age(stream),
        )
        for view in views
        for stream in view.led_streams
    )


def _age(view: ServerView, moment: str) -> float | None:
    return None if moment.startswith(_NO_TIME) else view.age_of(moment)
