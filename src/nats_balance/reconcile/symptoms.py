"""Finds assets that do not run, stopped mirrors, consumers beyond their stream and queued API requests."""

from collections.abc import Hashable, Iterator, Mapping

from nats_balance.common.text import span
from nats_balance.model.snapshot import Asset, Group, Symptom, SymptomKind
from nats_balance.reconcile.carry_forward import was_undecided
from nats_balance.reconcile.copy_differences import figures_of
from nats_balance.reconcile.inspection import Inspection
from nats_balance.reconcile.server_view import Origin
from nats_balance.reconcile.suspicions import Standing

Groups = Mapping[Asset, Group]


def _symptom(
    kind: SymptomKind, asset: Asset, standing: Standing, server: str = "", detail: str = ""
) -> Iterator[Symptom]:
    if standing != "passing":
        yield Symptom(kind, asset, standing == "lasting", server, detail)


def not_running(inspection: Inspection) -> Iterator[Symptom]:
    """Such an asset is absent from /jsz, like a deleted one. Only /healthz knows that it is assigned."""
    for name, view in inspection.views.items():
        if not (view.health and view.health.errors):
            continue
        # A server also complains of an account that has expired, whose streams still run.
        accounts = {Asset(stream.asset.domain, stream.asset.account) for stream in view.streams}
        for asset, error in view.health.errors.items():
            if asset not in view.groups and asset not in accounts:
                # One that ran at the poll before, or may have before a restart, must not pass for deleted.
                may_have_run = view.server.just_started or asset in inspection.groups_before
                is_news = inspection.was_read("healthz", name) and (bool(asset.consumer) or not may_have_run)
                suspicion = inspection.suspicions.weigh(("assigned", asset, name), is_news)
                yield from _symptom("not_running", asset, suspicion.standing, name, error)


def stopped_early(inspection: Inspection) -> dict[str, str]:
    """The servers whose /healthz stops short of their assets, with its reason."""
    found = {}
    for name, view in inspection.views.items():
        if view.health and view.health.stopped_early:
            suspicion = inspection.suspicions.weigh(("untold", view.server.id), view.health.ever_complete)
            if suspicion.standing != "passing":
                found[name] = view.health.stopped_early
    return found


def queued_requests(inspection: Inspection, most: int) -> Iterator[Symptom]:
    for name, view in inspection.views.items():
        if (view.server.api_pending or 0) > most:
            suspicion = inspection.suspicions.weigh(("api", view.server.id), inspection.was_watched(name))
            yield from _symptom("api_backlog", Asset(inspection.domain), suspicion.standing, name)


def unlisted(owned: Mapping[str, frozenset[str]], inspection: Inspection) -> Iterator[Symptom]:
    """`owned` has the streams that each account's owner lists."""
    if not owned:
        return
    running = {stream.asset for view in inspection.views.values() for stream in view.streams}
    for account, streams in owned.items():
        for stream in sorted(streams):
            asset = Asset(inspection.domain, account, stream)
            if asset not in running:
                suspicion = inspection.suspicions.weigh(("unlisted", asset), previously_ok=False)
                yield from _symptom("unlisted", asset, suspicion.standing)


def beyond_end(groups: Groups, inspection: Inspection) -> Iterator[Symptom]:
    ends = {
        (asset.account, asset.stream): group.last_seq
        for asset, group in groups.items()
        if not asset.consumer and group.reported_by_leader
    }
    for asset, group in groups.items():
        # One that has delivered nothing may have been told to start in the future.
        if not (asset.consumer and group.messages and group.reported_by_leader):
            continue
        end = ends.get((asset.account, asset.stream))
        if end is not None and end < group.last_seq:
            standing = _until_reached(("beyond", asset), end, group.last_seq, group, inspection)
            detail = f"has delivered up to sequence {group.last_seq}, and the stream ends at {end}"
            yield from _symptom("beyond_end", asset, standing, group.leader or "", detail)


def _was_clear(group: Group, inspection: Inspection) -> bool:
    """The poll before could have shown its symptom."""
    return inspection.was_watched(group.leader or "") and not was_undecided(group.asset, inspection)


def _until_reached(key: Hashable, reached: int, goal: int, group: Group, inspection: Inspection) -> Standing:
    """For a figure that is short of another: it is well if it reaches what the other was when first seen."""
    suspicions, previously_ok = inspection.suspicions, _was_clear(group, inspection)
    earlier = suspicions.earlier(key)
    if earlier and reached < earlier.notes:
        goal = earlier.notes
    elif earlier:
        suspicions.clear(key)
    suspicion = suspicions.weigh(key, previously_ok)
    suspicion.notes = goal
    return suspicion.standing


def stalled_mirrors(
    groups: Groups, inspection: Inspection, silence: float, sees_all: bool
) -> Iterator[Symptom]:
    """`sees_all` says that a stream which no server lists does not run."""
    for name, view in inspection.views.items():
        for asset, origins in view.origins.items():
            if asset not in groups or groups[asset].leader != name:
                continue
            for origin in origins:
                role = f"its {'origin' if origin.is_mirror else 'source'} {origin.stream}"
                followed = (
                    None if origin.external else groups.get(Asset(asset.domain, asset.account, origin.stream))
                )
                key = "mirror", asset, origin.stream
                if cause := _why_silent(origin, sees_all and not origin.external and not followed, silence):
                    standing = inspection.suspicions.weigh(
                        key, _was_clear(groups[asset], inspection)
                    ).standing
                    yield from _symptom("mirror_stalled", asset, standing, name, f"{role} {cause}")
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
    """In both cases the mirror hears its origin, and reports no lag."""
    config, server = inspection.stream_configs.get(mirror.asset), mirror.leader or ""
    detail = f"{role} ends at sequence {origin.last_seq}, and the mirror at {mirror.last_seq}"
    if mirror.messages and origin.last_seq < mirror.last_seq:
        standing = _until_reached(
            ("ahead", mirror.asset), origin.last_seq, mirror.last_seq, mirror, inspection
        )
        yield from _symptom(
            "mirror_stalled",
            mirror.asset,
            standing,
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
        key = "stuck", mirror.asset, mirror.last_seq
        previously_ok = not was_undecided(mirror.asset, inspection)
        standing = inspection.suspicions.weigh(key, previously_ok, at_least=silence).standing
        yield from _symptom("mirror_stalled", mirror.asset, standing, server, detail)
