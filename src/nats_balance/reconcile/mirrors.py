"""Finds the mirrors and sources that have stopped, whatever lag they report."""

from collections.abc import Iterator, Mapping

from nats_balance.common.text import count, span
from nats_balance.model.snapshot import Asset, Group, Symptom
from nats_balance.reconcile.copy_differences import figures_of
from nats_balance.reconcile.inspection import ClusterCondition, Inspection
from nats_balance.reconcile.server_view import Origin
from nats_balance.reconcile.symptoms import observe_shortfall, symptom_at, was_clear

_HEARTBEATS_SECONDS = 3
"""An origin sends a heartbeat every second."""


class OriginSilent(ClusterCondition, frozen=True, kw_only=True):
    origin: str


class MirrorBeyondOrigin(ClusterCondition, frozen=True):
    """It holds sequences that its origin has not reached."""


class ShortOfOrigin(ClusterCondition, frozen=True, kw_only=True):
    origin: Asset
    at_sequence: int


class HearsOriginInVain(ShortOfOrigin, frozen=True):
    """It gets the origin's heartbeats, and none of the messages that it lacks."""


def stalled_mirrors(
    groups: Mapping[Asset, Group], inspection: Inspection, silence: float, sees_all: bool
) -> Iterator[Symptom]:
    """With `sees_all`, an origin in the same account that no server lists is gone."""
    for name, view in inspection.views.items():
        for asset, origins in view.origins.items():
            stream = groups.get(asset)
            if stream is None or stream.leader != name:
                continue
            for origin in origins:
                followed = groups.get(Asset(asset.domain, origin.account, origin.stream))
                if cause := _why_silent(origin, sees_all and not origin.api and not followed, silence):
                    condition = OriginSilent(asset, origin=origin.stream)
                    stage = inspection.observe(condition, previously_ok=was_clear(stream, inspection))
                    yield from symptom_at(stage, "mirror_stalled", asset, name, f"{_role(origin)} {cause}")
                elif followed and followed.reported_by_leader:
                    yield from _out_of_step(stream, origin, followed, silence, inspection)


def _role(origin: Origin) -> str:
    name = f"{origin.account}/{origin.stream}" if origin.api and origin.account else origin.stream
    return f"its {'origin' if origin.is_mirror else 'source'} {name}"


def _why_silent(origin: Origin, missing: bool, silence: float) -> str:
    if missing:
        return "runs on no server"
    if origin.error:
        return f"cannot be followed: {origin.error}"
    if origin.silent_for is None:
        return "has not been reached"
    return f"has been silent for {span(origin.silent_for)}" if origin.silent_for >= silence else ""


def _out_of_step(
    stream: Group, origin: Origin, followed: Group, silence: float, inspection: Inspection
) -> Iterator[Symptom]:
    asset, server = stream.asset, stream.leader or ""
    if origin.is_mirror and stream.messages and followed.last_seq < stream.last_seq:
        stage = observe_shortfall(MirrorBeyondOrigin(asset), followed.last_seq, stream, inspection)
        detail = f"{_both_ends(stream, origin, followed)}, so the origin has lost messages or was recreated"
        yield from symptom_at(stage, "mirror_stalled", asset, server, detail)
        return
    detail = _why_short(stream, origin, followed, silence, inspection)
    if not detail:
        return
    previously_ok = asset not in inspection.previous.carried_forward
    # On 2.10 a healthy mirror can lose touch for up to 20 s, and then catches up.
    condition = ShortOfOrigin(asset, origin=followed.asset, at_sequence=stream.last_seq)
    is_stuck = inspection.debouncer.observe(condition, at_least=silence).confirmed
    if is_stuck or (origin.silent_for or 0) >= _HEARTBEATS_SECONDS:
        # A command does not wait that long. So it cannot tell, unless a young message shows a short pause.
        age = _age_of_newest(stream, inspection) if stream.messages else None
        may_have_lasted = age is None or age >= silence
        if is_stuck or (inspection.confirmation_poll and may_have_lasted) or not previously_ok:
            yield Symptom("mirror_stalled", asset, is_stuck, server, detail)
        return
    in_vain = HearsOriginInVain(asset, origin=followed.asset, at_sequence=stream.last_seq)
    stage = inspection.observe(in_vain, previously_ok=previously_ok, is_routine=True)
    yield from symptom_at(stage, "mirror_stalled", asset, server, detail)


def _why_short(stream: Group, origin: Origin, followed: Group, silence: float, inspection: Inspection) -> str:
    """Say what shows that the origin holds messages which the stream should fetch. Empty if nothing does."""
    config = inspection.stream_configs.get(stream.asset)
    # With holes in the origin, its newest messages may have been deleted before they could be fetched.
    if config is None or not followed.messages or figures_of(followed).holes:
        return ""
    if origin.is_mirror:
        is_short = config.full_mirror and stream.last_seq < followed.last_seq
        return _both_ends(stream, origin, followed) if is_short else ""
    if (origin.api, origin.stream) not in config.full_sources:
        return ""
    # A source numbers its messages anew, so only their count and their age can be compared.
    if stream.last_seq < followed.messages:
        held = count(followed.messages, "message")
        return f"{_role(origin)} holds {held}, and this stream has received {stream.last_seq:,}"
    own_age, origins_age = (_age_of_newest(group, inspection) for group in (stream, followed))
    if (
        stream.messages
        and own_age is not None
        and origins_age is not None
        and own_age - origins_age >= silence
    ):
        return f"the newest message of {_role(origin)} is {span(own_age - origins_age)} newer than its own"
    return ""


def _age_of_newest(stream: Group, inspection: Inspection) -> float | None:
    leader = inspection.views.get(stream.leader or "")
    return leader.age_of(stream.last_ts) if leader else None


def _both_ends(mirror: Group, origin: Origin, followed: Group) -> str:
    return f"{_role(origin)} ends at sequence {followed.last_seq}, and the mirror at {mirror.last_seq}"
