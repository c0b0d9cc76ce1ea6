"""A few seeds of `make campaign`."""

import pytest

from tests.campaign.episode import Episode, Tally
from tests.campaign.reading import ReadingEpisode
from tests.support.programs import server_program


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "seed", "moves", "upgrade"),
    [
        ("2.10", 1, False, "newest"),
        ("2.10", 22, True, ""),
        ("newest", 4, False, ""),
        ("newest", 23, True, ""),
    ],
)
async def test_no_false_answer_no_dead_end_and_no_needless_refusal(lab, seed, moves, upgrade):
    tally = Tally()

    await Episode(lab, seed, tally, moves=moves, upgrade=upgrade and server_program(upgrade)).run(rounds=2)

    assert (tally.false_answers, tally.dead_ends, tally.needless_refusals) == ([], [], [])
    # The first round always runs, and asks twice: three questions each time, or one about a removal.
    assert tally.counts["questions"] >= (2 if moves else 6)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("version", "seed"), [("2.10", 3), ("newest", 6)])
async def test_what_verify_calls_identical_is_so_and_what_it_blames_is_repaired(lab, seed):
    tally = Tally()

    await ReadingEpisode(lab, seed, tally).run(rounds=2)

    assert (tally.false_answers, tally.dead_ends, tally.needless_refusals) == ([], [], [])
    assert tally.counts["tested: identical"] >= 1
    assert tally.counts["tested: repaired"] >= 1
