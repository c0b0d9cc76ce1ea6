"""Families about message rates."""

from collections.abc import Iterator

from nats_balance.analysis.load import ServerLoad
from nats_balance.metrics.family import Family, MetricInputs
from nats_balance.metrics.servers import SERVER, labels_of


def _loads(inputs: MetricInputs) -> Iterator[tuple[tuple[str | None, ...], ServerLoad]]:
    for cluster in inputs.assessment.clusters:
        for server in cluster.ready:
            if load := inputs.assessment.loads.get(server.full_name):
                yield labels_of(server), load


FAMILIES = (
    Family(
        "server_led_message_rate",
        (*SERVER, "kind"),
        "Messages a second stored by the streams, or delivered by the consumers, that it leads; R1 included.",
        lambda inputs: (
            ((*labels, kind), rate) for labels, load in _loads(inputs) for kind, rate in load.led.items()
        ),
    ),
    Family(
        "server_stored_message_rate",
        SERVER,
        "Messages a second written to all its copies of streams.",
        lambda inputs: ((labels, load.stored) for labels, load in _loads(inputs)),
    ),
    Family(
        "server_top_stream_message_rate",
        (*SERVER, "account", "stream"),
        "Messages a second of each of the ten busiest streams that it holds. Idle ones are left out.",
        lambda inputs: (
            ((*labels, asset.account, asset.stream), rate)
            for labels, load in _loads(inputs)
            for asset, rate in load.busiest_streams
        ),
    ),
)
