"""Families that say what losing one server or one zone would stop."""

from collections.abc import Callable, Iterable, Iterator

from nats_balance.analysis.outage import Outage, count_groups
from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.metrics.servers import SERVER, labels_of
from nats_balance.model.snapshot import ASSET_KINDS


def _pair(
    suffix: str, more: tuple[str, ...], help: str, samples: Callable[[Outage], Iterable[Sample]]
) -> tuple[Family, Family]:
    def of_servers(inputs: MetricInputs) -> Iterator[Sample]:
        for loss in inputs.assessment.losses:
            if loss.server and loss.outage:
                yield from (
                    ((*labels_of(loss.server), *labels), value) for labels, value in samples(loss.outage)
                )

    def of_zones(inputs: MetricInputs) -> Iterator[Sample]:
        for loss in inputs.assessment.losses:
            if not loss.server and loss.outage:
                yield from (
                    ((loss.domain, loss.name, *labels), value) for labels, value in samples(loss.outage)
                )

    return (
        Family(f"server_loss_{suffix}", SERVER + more, help.format("server"), of_servers),
        Family(f"zone_loss_{suffix}", ("domain", "server_zone", *more), help.format("zone"), of_zones),
    )


FAMILIES = (
    *_pair(
        "groups_without_quorum",
        ("kind",),
        "Replicated groups that would have no quorum if this {} were lost.",
        lambda outage: [((kind,), count_groups(outage.without_quorum, kind)) for kind in ASSET_KINDS],
    ),
    *_pair(
        "unreplicated_assets",
        ("kind",),
        "R1 streams and consumers that would go away if this {} were lost.",
        lambda outage: [((kind,), count_groups(outage.unreplicated, kind)) for kind in ASSET_KINDS],
    ),
    *_pair(
        "meta_has_quorum",
        (),
        "1 if the meta group would keep its quorum if this {} were lost.",
        lambda outage: [((), outage.meta_has_quorum)],
    ),
)
