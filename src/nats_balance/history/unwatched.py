"""The members that are down, and that may hold streams which were never seen."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nats_balance.config.schema import Filters
from nats_balance.model.snapshot import Server, ServerName


@dataclass
class UnwatchedMembers:
    why: dict[ServerName, str] = field(default_factory=dict)
    """Each continues a sentence that starts with "the R1 streams on" that member."""
    filters: Filters = field(default_factory=Filters)

    def note_absence(self, members: Iterable[Server], last_poll: str) -> None:
        """The exporter has been away since a poll with these members."""
        ready = (server.full_name for server in members if server.state == "ready")
        self.why = (
            dict.fromkeys(ready, f"are known only as of {last_poll}, before the exporter was away") | self.why
        )

    def update(self, not_ready: Collection[ServerName], filters: Filters) -> dict[ServerName, str]:
        if filters.may_admit_more_than(self.filters):
            self.why = dict.fromkeys(not_ready, "were last seen through narrower filters")
        self.why = {name: why for name, why in self.why.items() if name in not_ready}
        self.filters = filters
        return self.why
