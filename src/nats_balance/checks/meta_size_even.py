"""The meta group has an even size, which adds a server that can fail but no tolerance."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict

REMEDY = (
    "Add or remove one server. If this size is meant, set checks.meta_size_decreased.expected_peers to it."
)
TWO_CLUSTERS = (
    "Losing either cluster costs the meta group its quorum. To survive the loss of either, add a server in "
    "a third place: one more in one of the two would protect only against losing the other. If "
    "this size is meant, set checks.meta_size_decreased.expected_peers to it."
)


def judge(context: Context) -> Verdict:
    meta = context.domain.meta
    if not meta:
        return Verdict(unknown=NO_META)
    if context.domain.expects_strangers and not meta.size % 2:
        return Verdict(unknown="without a leader, the meta group's size may be a guess from the route list")
    if meta.size % 2 or meta.size == context.settings.meta_size_decreased.expected_peers:
        return Verdict()
    message = (
        f"The meta group has {meta.size} members, and survives no more losses than {meta.size - 1} would."
    )
    sizes = [len(cluster.members) for cluster in context.domain.clusters]
    remedy = TWO_CLUSTERS if sizes == [meta.size // 2] * 2 else REMEDY
    return Verdict([Finding(severity="warning", message=message, remedy=remedy, value=meta.size)])


CHECK = Check(
    "meta_size_even",
    title="The meta group has an even size",
    fires_when="Warning, unless the size is `expected_peers`",
    value_is="Members",
    topic="meta",
    rank=75,
    per_domain=judge,
)
