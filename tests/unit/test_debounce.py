"""The one way to ask whether something has lasted."""

from nats_balance.common.debounce import Condition, Debouncer


class Behind(Condition, frozen=True):
    server: str


class Silent(Condition, frozen=True):
    server: str


def confirmations(debouncer, polls):
    """Each poll is its time, and whether it observes the condition."""
    answers = []
    for time, is_observed in polls:
        debouncer.next_poll(time)
        answers.append(is_observed and debouncer.observe(Behind("a")).confirmed)
    return answers


def test_it_takes_both_the_polls_and_the_seconds():
    quick, slow = [(time, True) for time in (0, 1, 2, 5)], [(time, True) for time in (0, 60, 120)]
    assert confirmations(Debouncer(polls=3, seconds=5), quick) == [False, False, False, True]
    assert confirmations(Debouncer(polls=3, seconds=5), slow) == [False, False, True]


def test_one_poll_without_it_ends_the_streak():
    polls = [(0, True), (1, False), (2, True), (3, True)]
    assert confirmations(Debouncer(polls=2), polls) == [False, False, False, True]


def test_slow_polls_do_not_make_a_short_condition_last():
    debouncer = Debouncer(seconds=5)
    for began, ended in ((0, 10), (10, 20)):
        debouncer.next_poll(began, ended)
        assert not debouncer.observe(Behind("a")).confirmed


def test_kinds_with_the_same_fields_and_repeats_within_a_poll_do_not_add_up():
    debouncer = Debouncer(polls=2)
    debouncer.next_poll(0)
    assert not any(debouncer.observe(Behind("a")).confirmed for _ in range(2))
    debouncer.next_poll(1)
    assert (debouncer.observe(Silent("a")).confirmed, debouncer.observe(Behind("a")).confirmed) == (
        False,
        True,
    )


def test_a_poll_that_cannot_tell_neither_counts_nor_ends_it():
    debouncer = Debouncer(polls=2)
    debouncer.next_poll(0)
    debouncer.observe(Behind("a"))
    debouncer.next_poll(1)
    debouncer.keep(Behind("a"))
    debouncer.next_poll(2)
    assert debouncer.observe(Behind("a")).polls == 2
