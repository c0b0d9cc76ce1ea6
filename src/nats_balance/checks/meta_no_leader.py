"""The meta group has no leader."""

from nats_balance.analysis.absence import has_lost_quorum, what_is_gone
from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import quorum

REMEDY = (
    "An election takes seconds. If this lasts, bring back enough servers "
    "for a quorum, and check the routes between them."
)
BRING_BACK = (
    "Start the missing servers under their own names, with their disks. Wipe no store and remove no peer: "
    "that loses messages."
)
_EFFECT = "no stream or consumer can be created, changed or deleted"
ROUTE_LIST = (
    "Unless servers are down, look at the route list: until the first election each entry counts as a "
    "member, so no server may be listed twice. Otherwise the group has stale peers."
)
RENAMED = (
    "A server that starts under a new name deletes the streams on its disk. Stop them, restore each disk "
    "from a backup if there is one, and start each with its old server_name."
)


def judge(context: Context) -> Verdict:
    domain, meta = context.domain, context.domain.meta
    if not meta:
        return Verdict(unknown=NO_META)
    if meta.healthy is not None:
        return Verdict()
    if meta.leader:
        return Verdict(unknown=f"the others name {meta.leader} as the meta leader, and it does not answer")
    ready = len(domain.members) - len(domain.not_ready)
    sentences = [f"The meta group has no leader, so {_EFFECT}."]
    remedy = REMEDY
    if has_lost_quorum(domain):
        sentences = [f"The meta group has lost its quorum, because {_who_is_down(domain)}."]
        sentences.append(f"It has no leader, so {_EFFECT}.")
        remedy = BRING_BACK
    if domain.outsiders and domain.not_ready:
        answering = listing(server.name for server in domain.outsiders)
        sentences.append(
            f"The servers that answer are not the members that Raft expects: it expects "
            f"{listing(domain.not_ready)}, and does not count {answering}."
        )
        remedy = RENAMED
    else:
        sentences.append(f"{ready} of {meta.size} members answer, and quorum is {quorum(meta.size)}.")
    if gone := what_is_gone(domain):
        sentences.append(gone)
    elif domain.expects_strangers:
        sentences.append("Every connected server answers, and none knows of the others.")
        remedy = ROUTE_LIST
    return Verdict([Finding(severity="critical", message=" ".join(sentences), remedy=remedy, value=ready)])


def _who_is_down(domain: DomainFacts) -> str:
    names = [name for name, server in domain.members.items() if not server.answered]
    verb = "is" if len(names) + domain.unnamed == 1 else "are"
    if domain.unnamed:
        names.append(count(domain.unnamed, "more server" if names else "server"))
    return f"{listing(names)} {verb} down or cut off"


CHECK = Check(
    "meta_no_leader",
    title="The meta group has no leader",
    fires_when="Critical. Unknown while the others name a leader that does not answer",
    value_is="Members that answer",
    topic="meta",
    rank=10,
    per_domain=judge,
)
