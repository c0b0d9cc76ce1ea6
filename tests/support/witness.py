"""The truth about elections: every advisory that a client on any server hears."""

import json


async def announced_elections(lab, cluster):
    """By id. With a witness on every server, no fault hides an advisory from all of them."""
    announced = {}

    async def note(message):
        if "LEADER_ELECTED" in message.subject:
            advisory = json.loads(message.data)
            announced[advisory["id"]] = advisory

    for server in cluster:
        witness = (await lab.client([server], "sys")).client
        await witness.subscribe("$JS.EVENT.ADVISORY.>", cb=note)
    return announced
