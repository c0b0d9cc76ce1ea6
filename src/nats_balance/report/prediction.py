"""The answer of `what-if`, as JSON and as text."""

from rich.console import Console

from nats_balance.analysis.what_if import Prediction
from nats_balance.common.text import listing
from nats_balance.planner.replacement import Replacement
from nats_balance.report.answer_parts import Moment, group_rows, print_doubts, print_groups, print_moment
from nats_balance.report.answers import WhatIfAnswer
from nats_balance.report.terminal import STYLES, say


def prediction_json(prediction: Prediction, room: Replacement, moment: Moment) -> WhatIfAnswer:
    return WhatIfAnswer(
        lost_servers=[server.name for server in prediction.lost],
        meta_has_quorum=prediction.meta_has_quorum,
        groups_without_quorum=group_rows(prediction.without_quorum),
        unreplicated_lost=group_rows(prediction.unreplicated),
        unknown=prediction.doubts,
        has_room=room.has_room,
        without_room=group_rows(room.without_room),
        taken_at=moment.taken_at,
        saved=moment.saved,
    )


def print_prediction(prediction: Prediction, room: Replacement, moment: Moment, out: Console) -> None:
    print_moment(moment, out)
    say(out, f"Without {listing((server.name for server in prediction.lost), 20)}:", "bold")
    if prediction.meta_has_quorum is False:
        say(
            out,
            "The meta group loses its quorum: nothing can be created, changed or deleted.",
            STYLES["critical"],
        )
    print_groups("would have no quorum", prediction.without_quorum, STYLES["critical"], out)
    print_groups("would go away, being R1", prediction.unreplicated, STYLES["warning"], out)
    print_doubts(prediction.doubts, out)
    if (
        prediction.stops_something
        and prediction.meta_has_quorum
        and any(server.cluster for server in prediction.lost)
    ):
        say(out, "The meta group keeps its quorum.")
    if not prediction.stops_something and not prediction.doubts:
        say(out, "Nothing stops: every group keeps a quorum of healthy members.", STYLES["ok"])
    if room.has_room:
        say(out, "The servers that remain have room to replace every replica that is lost.")
    elif room.without_room:
        fate = (
            "would have no place for a new replica"
            if room.is_certain
            else "may have no place for a new replica"
        )
        print_groups(fate, room.without_room, STYLES["warning"], out)
    else:
        say(out, "Whether the servers that remain have room for what is lost is unknown just now.")
