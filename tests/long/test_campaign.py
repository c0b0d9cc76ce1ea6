"""A few seeds of `make campaign`."""

import pytest

from tests.campaign.episode import Episode, Tally


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "seed", "moves"),
    [("2.10", 1, False), ("2.10", 22, True), ("newest", 4, False), ("newest", 23, True)],
)
async def test_no_false_answer_and_no_needless_refusal(lab, seed, moves):
    tally = Tally()

    await Episode(lab, seed, tally, moves=moves).run(rounds=2)

    assert (tally.false_answers, tally.needless_refusals) == ([], [])
    # The first round always runs, and asks twice: three questions each time, or one about a removal.
    assert tally.counts["questions"] >= (2 if moves else 6)
