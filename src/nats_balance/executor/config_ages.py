"""For how long a run has seen each stream's config as it is. No page says how old one is."""

from nats_balance.common.clock import Clock
from nats_balance.model.snapshot import Asset, StreamConfig
from nats_balance.reader.cluster_state import ClusterState


class ConfigAges:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: dict[StreamConfig, float] = {}

    def at(self, state: ClusterState) -> dict[Asset, float]:
        """Return for how long each stream had had its config when this state's Raft logs were read."""
        now, configs = self._clock.now(), state.snapshot.stream_configs
        self._since = {config: self._since.get(config, now) for config in configs}
        return {config.asset: state.began - since for config, since in self._since.items()}
