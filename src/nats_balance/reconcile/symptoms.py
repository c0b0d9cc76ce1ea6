"""Finds assets that do not run or listen, expired accounts, consumers beyond their stream and API queues."""

from collections.abc import Iterator, Mapping

from nats_balance.model.snapshot import Asset, Group, Symptom, SymptomKind
from nats_balance.reconcile.inspection import ClusterCondition, Inspection, Stage

Groups = Mapping[Asset, Group]


class NotRunning(ClusterCondition, frozen=True):
    """/healthz names the asset, and /jsz does not list it."""


class HealthzStoppedEarly(ClusterCondition, frozen=True, kw_only=True):
    server_id: str


class ApiQueueLong(ClusterCondition, frozen=True, kw_only=True):
    server_id: str


class NotListening(ClusterCondition, frozen=True):
    """The server leads the stream, and has no subscription to its subject."""


class ConsumerBeyondEnd(ClusterCondition, frozen=True):
    """It has delivered sequences that its stream has not reached."""


def symptom_at(
    stage: Stage, kind: SymptomKind, asset: Asset, server: str = "", detail: str = ""
) -> Iterator[Symptom]:
    if stage != "transient":
        yield Symptom(kind, asset, stage == "confirmed", server, detail)


def not_running(inspection: Inspection) -> Iterator[Symptom]:
    """Find the assets that /healthz calls assigned. In /jsz they are absent, like deleted ones."""
    for name, view in inspection.views.items():
        if not (view.health and view.health.errors):
            continue
        # A server also complains of an account that has expired, whose streams still run.
        accounts = {Asset(stream.asset.domain, stream.asset.account) for stream in view.streams}
        for asset, error in view.health.errors.items():
            if asset not in view.groups and asset not in accounts:
                # One that ran at the poll before, or may have before a restart, must not pass for deleted.
                may_have_run = view.server.just_started or asset in inspection.previous.groups
                is_new = inspection.was_read("healthz", name) and (bool(asset.consumer) or not may_have_run)
                stage = inspection.observe(NotRunning(asset, name), previously_ok=is_new, is_routine=True)
                yield from symptom_at(stage, "not_running", asset, name, error)


def incomplete_healthz(inspection: Inspection) -> dict[str, str]:
    """Return the servers whose /healthz stops short of their assets, each with its reason."""
    found = {}
    for name, view in inspection.views.items():
        if view.health and view.health.stopped_early:
            condition = HealthzStoppedEarly(Asset(inspection.domain), name, server_id=view.server.id)
            if inspection.observe(condition, previously_ok=view.health.ever_complete) != "transient":
                found[name] = view.health.stopped_early
    return found


def queued_requests(inspection: Inspection, most: int) -> Iterator[Symptom]:
    """Find the servers with over `most` API requests in their queue."""
    for name, view in inspection.views.items():
        if (view.server.api_pending or 0) > most:
            condition = ApiQueueLong(Asset(inspection.domain), name, server_id=view.server.id)
            stage = inspection.observe(condition, previously_ok=inspection.was_watched(name))
            yield from symptom_at(stage, "api_backlog", condition.asset, name)


def expired_accounts(inspection: Inspection) -> Iterator[Symptom]:
    """A server declares it, so it need not last."""
    for account in sorted(
        {account for view in inspection.views.values() for account in view.expired_accounts}
    ):
        yield Symptom("account_expired", Asset(inspection.domain, account), confirmed=True)


def not_listening(groups: Groups, inspection: Inspection) -> Iterator[Symptom]:
    """Find the leaders without a subscription. One that has just been elected or deleted has none either."""
    for name, view in inspection.views.items():
        for asset in view.not_listening:
            if (
                asset in groups
                and groups[asset].leader == name
                and asset.account not in view.expired_accounts
            ):
                previously_ok = inspection.was_read("subsz", name)
                stage = inspection.observe(
                    NotListening(asset, name), previously_ok=previously_ok, is_routine=True
                )
                yield from symptom_at(stage, "not_listening", asset, name)


def beyond_end(groups: Groups, inspection: Inspection) -> Iterator[Symptom]:
    """Find the consumers that have delivered more than their stream holds."""
    ends = {
        (asset.account, asset.stream): group.last_seq
        for asset, group in groups.items()
        if not asset.consumer and group.reported_by_leader
    }
    for asset, group in groups.items():
        # One that has delivered nothing may have been made to start in the future.
        if not (asset.consumer and group.messages and group.reported_by_leader):
            continue
        end = ends.get((asset.account, asset.stream))
        if end is not None and end < group.last_seq:
            stage = observe_shortfall(ConsumerBeyondEnd(asset), end, group, inspection)
            detail = f"has delivered up to sequence {group.last_seq}, and the stream ends at {end}"
            yield from symptom_at(stage, "beyond_end", asset, group.leader or "", detail)


def was_clear(group: Group, inspection: Inspection) -> bool:
    """Whether the previous poll could have shown a symptom of the group."""
    return (
        inspection.was_watched(group.leader or "") and group.asset not in inspection.previous.carried_forward
    )


def observe_shortfall(condition: ClusterCondition, end: int, reader: Group, inspection: Inspection) -> Stage:
    """Observe that a stream's `end` is short of the sequence that a consumer or a mirror has read.

    The stream may have been read first, so the condition ends when it reaches the sequence first seen.
    """
    goal = inspection.previous.sequences_to_reach.get(condition, 0)
    is_new = end >= goal
    if is_new:
        inspection.debouncer.restart(condition)
    inspection.remembered.sequences_to_reach[condition] = reader.last_seq if is_new else goal
    return inspection.observe(condition, previously_ok=was_clear(reader, inspection), is_routine=is_new)
