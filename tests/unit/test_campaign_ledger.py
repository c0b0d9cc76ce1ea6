"""What the campaign counts as lost, and so as a false answer."""

import base64
import json
from types import SimpleNamespace

import pytest

from tests.campaign.world import World


class Copy:
    """Stands in for a client of a stream's leader."""

    def __init__(self):
        self.client = SimpleNamespace(request=self._store)
        self.bodies = []

    async def _store(self, _subject, body, timeout):
        self.bodies.append(body)
        return SimpleNamespace(data=json.dumps({"seq": len(self.bodies)}))

    async def request(self, _subject, query):
        if query["seq"] > len(self.bodies):
            return {"error": {"err_code": 10037}}
        return {"message": {"data": base64.b64encode(self.bodies[query["seq"] - 1])}}


@pytest.fixture
def world():
    return World(SimpleNamespace(servers=lambda _: []), size=3, widest=3)


async def written(world, messages):
    copy = Copy()
    for _ in range(messages):
        await world.publish(copy, "BUSY")
    return copy


@pytest.mark.parametrize(("before_the_answer", "lost"), [(True, []), (False, [3])])
async def test_a_sequence_given_out_twice_is_excused_only_once_the_copies_are_equally_long(
    world, before_the_answer, lost
):
    ahead, elected = await written(world, 2), Copy()
    world.note_answer()
    elected.bodies = list(ahead.bodies)
    await world.publish(ahead, "BUSY")
    await world.publish(elected, "BUSY")
    if before_the_answer:
        world.note_answer()

    assert await world.lost_messages(ahead, "BUSY") == lost
    assert world.given_out_twice == ({("BUSY", 3)} if before_the_answer else set())


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda bodies: bodies[:3], [4]),
        (lambda bodies: [bodies[0], *bodies[2:]], [2, 3, 4]),
        (lambda bodies: [bodies[0], b"never sent", *bodies[2:]], [2]),
    ],
    ids=["short", "under the wrong sequences", "foreign"],
)
async def test_any_other_difference_is_a_loss(world, damage, lost):
    copy = await written(world, 4)
    world.note_answer()
    copy.bodies = damage(copy.bodies)

    assert await world.lost_messages(copy, "BUSY") == lost


@pytest.mark.parametrize(("newest", "lost"), [(2, []), (0, [1])])
async def test_a_key_is_lost_unless_it_holds_a_later_write(world, newest, lost):
    world.ledger["KV_state"][1] = b"7"

    async def request(_subject, query):
        is_found = newest and query.get("last_by_subj") == "KV_state.2"
        return {"message": {"seq": newest}} if is_found else {"error": {"err_code": 10037}}

    assert await world.lost_messages(SimpleNamespace(request=request), "KV_state") == lost
