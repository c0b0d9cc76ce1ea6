"""Keeps a symptom in doubt while a poll lacks the evidence for it, so that it does not seem to end."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Group, Symptom
from nats_balance.reconcile.inspection import Inspection


def carry_forward(
    found: Sequence[Symptom],
    groups: Mapping[Asset, Group],
    inspection: Inspection,
    all_answer: bool,
    unlisted_accounts: Collection[Asset],
) -> Iterator[Symptom]:
    """Yield, unconfirmed, the symptoms of the previous poll that this one can neither find nor rule out."""

    def is_out_of_sight(asset: Asset) -> bool:
        if asset in groups:
            return not groups[asset].reported_by_leader
        return not all_answer or any(asset in view.groups for view in inspection.views.values())

    found_again = {(symptom.kind, symptom.asset) for symptom in found}
    for symptom in inspection.previous.symptoms.get(inspection.domain, ()):
        if (symptom.kind, symptom.asset) in found_again:
            continue
        is_from_owner = symptom.kind in ("unlisted", "unsupported", "stray")
        if is_from_owner and Asset(symptom.asset.domain, symptom.asset.account) in unlisted_accounts:
            if symptom.kind == "stray" or symptom.asset not in groups:
                yield replace(symptom, confirmed=False)
        elif any(map(is_out_of_sight, _shown_by(symptom, groups, inspection))):
            inspection.remembered.carried_forward.add(symptom.asset)
            yield replace(symptom, confirmed=False)


def _shown_by(symptom: Symptom, groups: Mapping[Asset, Group], inspection: Inspection) -> list[Asset]:
    """Return the groups whose leaders must answer for the symptom to show."""
    asset = symptom.asset
    if symptom.kind == "beyond_end":
        return [asset, asset.parent]
    if symptom.kind == "not_listening":
        return [asset]
    if symptom.kind != "mirror_stalled":
        return []
    leader = inspection.views.get(groups[asset].leader or "") if asset in groups else None
    origins = leader.origins.get(asset, ()) if leader else ()
    followed = [Asset(asset.domain, origin.account, origin.stream) for origin in origins if origin.account]
    return [asset, *followed]
