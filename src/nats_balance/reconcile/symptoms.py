"""Finds assets that do not run, stopped mirrors, consumers beyond their stream and queued API requests."""

from collections.abc import Iterator, Mapping

from nats_balance.common.text import span
from nats_balance.model.snapshot import Asset, Group, Symptom, SymptomKind
from nats_balance.reconcile.copy_differences import figures_of
from nats_balance.reconcile.inspection import ClusterCondition, Inspection, Stage
from nats_balance.reconcile.server_view import Origin

Groups = Mapping[Asset, Group]


class NotRunning(ClusterCondition, frozen=True):
    """/healthz names the asset, and /jsz does not list it."""


class HealthzStoppedEarly(ClusterCondition, frozen=True, kw_only=True):
    server_id: str


class ApiQueueLong(ClusterCondition, frozen=True, kw_only=True):
    server_id: str


class OnlyOwnerLists(ClusterCondition, frozen=True):
    """No server that answers has the stream."""


class ConsumerBeyondEnd(ClusterCondition, frozen=True):
    """It has delivered sequences that its stream has not reached."""


class OriginSilent(ClusterCondition, frozen=True, kw_only=True):
    origin: str


class MirrorBeyondOrigin(ClusterCondition, frozen=True):
    """It holds sequences that its origin has not reached."""


class MirrorStuck(ClusterCondition, frozen=True, kw_only=True):
    at_sequence: int


def _symptom(
    kind: SymptomKind, asset: Asset, stage: Stage, server: str = "", detail: str = ""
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
                yield from _symptom("not_running", asset, stage, name, error)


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
            yield from _symptom("api_backlog", condition.asset, stage, name)


def unlisted(owned: Mapping[str, frozenset[str]], inspection: Inspection) -> Iterator[Symptom]:
    """Find the streams that an account's owner lists in `owned`, and no server does."""
    if not owned:
        return
    running = {stream.asset for view in inspection.views.values() for stream in view.streams}
    for account, streams in owned.items():
        for stream in sorted(streams):
            asset = Asset(inspection.domain, account, stream)
            if asset not in running:
                stage = inspection.observe(OnlyOwnerLists(asset), previously_ok=False)
                yield from _symptom("unlisted", asset, stage)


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
            stage = _observe_shortfall(ConsumerBeyondEnd(asset), end, group, inspection)
            detail = f"has delivered up to sequence {group.last_seq}, and the stream ends at {end}"
            yield from _symptom("beyond_end", asset, stage, group.leader or "", detail)


def _was_clear(group: Group, inspection: Inspection) -> bool:
    """Whether the previous poll could have shown a symptom of the group."""
    return (
        inspection.was_watched(group.leader or "") and group.asset not in inspection.previous.carried_forward
    )


def _observe_shortfall(condition: ClusterCondition, end: int, reader: Group, inspection: Inspection) -> Stage:
    """Observe that a stream's `end` is short of the sequence that a consumer or a mirror has read.

    The stream may have been read first, so the condition ends when it reaches the sequence first seen.
    """
    goal = inspection.previous.sequences_to_reach.get(condition, 0)
    is_new = end >= goal
    if is_new:
        inspection.debouncer.restart(condition)
    inspection.remembered.sequences_to_reach[condition] = reader.last_seq if is_new else goal
    return inspection.observe(condition, previously_ok=_was_clear(reader, inspection), is_routine=is_new)


def stalled_mirrors(
    groups: Groups, inspection: Inspection, silence: float, sees_all: bool
) -> Iterator[Symptom]:
    """Find the mirrors and sources that have stopped. With `sees_all`, an origin that is unlisted is gone."""
    for name, view in inspection.views.items():
        for asset, origins in view.origins.items():
            if asset not in groups or groups[asset].leader != name:
                continue
            for origin in origins:
                role = f"its {'origin' if origin.is_mirror else 'source'} {origin.stream}"
                followed = (
                    None if origin.external else groups.get(Asset(asset.domain, asset.account, origin.stream))
                )
                if cause := _why_silent(origin, sees_all and not origin.external and not followed, silence):
                    stage = inspection.observe(
                        OriginSilent(asset, origin=origin.stream),
                        previously_ok=_was_clear(groups[asset], inspection),
                    )
                    yield from _symptom("mirror_stalled", asset, stage, name, f"{role} {cause}")
                elif origin.is_mirror and followed and followed.reported_by_leader:
                    yield from _out_of_step(groups[asset], followed, role, silence, inspection)


def _why_silent(origin: Origin, missing: bool, silence: float) -> str:
    if missing:
        return "runs on no server"
    if origin.error:
        return f"cannot be followed: {origin.error}"
    if origin.silent_for is None:
        return "has not been reached"
    return f"has been silent for {span(origin.silent_for)}" if origin.silent_for >= silence else ""


def _out_of_step(
    mirror: Group, origin: Group, role: str, silence: float, inspection: Inspection
) -> Iterator[Symptom]:
    """Find a mirror that is beyond its origin or stuck short of it, although it reports no lag."""
    config, server = inspection.stream_configs.get(mirror.asset), mirror.leader or ""
    detail = f"{role} ends at sequence {origin.last_seq}, and the mirror at {mirror.last_seq}"
    if mirror.messages and origin.last_seq < mirror.last_seq:
        stage = _observe_shortfall(MirrorBeyondOrigin(mirror.asset), origin.last_seq, mirror, inspection)
        yield from _symptom(
            "mirror_stalled",
            mirror.asset,
            stage,
            server,
            f"{detail}, so the origin has lost messages or was made again",
        )
    # With holes in the origin, its newest messages may have been deleted before they could be mirrored.
    elif (
        config
        and config.full_mirror
        and origin.messages
        and not figures_of(origin).holes
        and mirror.last_seq < origin.last_seq
    ):
        # On 2.10 a healthy mirror pauses for up to 20 s, so only a running exporter can confirm this.
        streak = inspection.debouncer.observe(
            MirrorStuck(mirror.asset, at_sequence=mirror.last_seq),
            previously_ok=mirror.asset not in inspection.previous.carried_forward,
            at_least=silence,
        )
        if streak.confirmed or not streak.previously_ok:
            yield Symptom("mirror_stalled", mirror.asset, streak.confirmed, server, detail)
